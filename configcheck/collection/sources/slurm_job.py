"""`--job ID`. A running job's nodes are read by steps of that job. Those of an ended one are read only with `--via`."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from configcheck.collection.request import Request
from configcheck.collection.scheduler import Progress
from configcheck.collection.sources.base import Selected
from configcheck.collection.sources.job import OfJob
from configcheck.errors import ConfigcheckError, NoNodesError
from configcheck.logs.joining import with_logs
from configcheck.logs.reader import LogReader
from configcheck.model.snapshot import NodeSnapshot, Note, Snapshot, timestamp
from configcheck.parsers.base import Wanted
from configcheck.text.display import one_line
from configcheck.text.files import chunks_of
from configcheck.transports.slurm_jobs import SlurmJobRecord, find_slurm_job

_GIVE_THE_FILE = "Give the files that hold the ranks' output to --from."
# JOB STATE CODES in https://slurm.schedmd.com/squeue.html
_ENDINGS = {
    "FAILED": Note("has failed", "Read the end of its output.", is_fault=True),
    "TIMEOUT": Note("reached its time limit", "Find out whether it hung, or needs more --time.", is_fault=True),
    "OUT_OF_MEMORY": Note("ran out of memory", "Ask for more with --mem.", is_fault=True, is_cause=True),
    "NODE_FAIL": Note("lost a node", "sinfo -R says why the node is down.", is_fault=True, is_cause=True),
    "PREEMPTED": Note("was preempted", "Submit it again.", is_fault=True, is_cause=True),
}


class SlurmJob(OfJob):
    @cached_property
    def _records(self) -> list[SlurmJobRecord]:
        job, targets = self.request.slurm_job, self.targets
        if targets.via not in ("auto", "srun", "ssh", "gcloud") or targets.container or targets.workloads_via == "exec":
            raise ConfigcheckError(
                f"--job {job} is a Slurm job, which has no containers and is read by --via srun, ssh or gcloud. "
                f"Name a Kubernetes job as NAMESPACE/{job}"
            )
        records = find_slurm_job(job, targets.timeout)
        if not any(each.nodes for each in records):
            reason = f" ({one_line(records[0].reason)})" if records[0].reason else ""
            raise NoNodesError(
                f"Slurm job {job} is {records[0].state}{reason}: it has no nodes, so there is nothing to read"
            )
        return records

    @cached_property
    def _job_on(self) -> dict[str, str]:
        return {node: each.part or each.id for each in self._records for node in each.nodes}

    @property
    def _runs(self) -> bool:
        return self._records[0].state == "RUNNING"

    @property
    def _names_a_way(self) -> bool:
        targets = self.targets
        return targets.via != "auto" or bool(targets.ssh_config or targets.project or targets.zone)

    def _request_for_nodes(self) -> Request:
        via = self.targets.via if self._names_a_way else "srun"
        targets = replace(self.targets, via=via, workloads_via="node", workloads=self.targets.workloads and self._runs)
        steps_of = self._job_on if self._runs else {}
        return replace(self.request, targets=targets, names=list(self._job_on), steps_of=steps_of)

    def observe(self, selected: Selected, wanted: Wanted, progress: Progress | None = None) -> Snapshot:
        reads_nodes = self._runs or self._names_a_way
        snapshot = (
            self._observe_nodes(selected, wanted, progress) if reads_nodes else Snapshot(selected.nodes, timestamp())
        )
        snapshot.notes = list(self._notes())
        if self.targets.workloads:
            own = {f"slurm/{each.id}" for each in self._records}
            for node in snapshot.nodes:
                node.workloads = [workload for workload in node.workloads if workload.job in own]
                node.ignored = node.ignored if self._runs else ""
            reader = LogReader()
            snapshot.notes += self._read_outputs(reader)
            snapshot = with_logs(snapshot, reader)
        return snapshot if reads_nodes else replace(snapshot, nodes=self._as_logs_show(snapshot.nodes))

    def _notes(self) -> Iterator[Note]:
        first = self._records[0]
        if not self._runs:
            note = _ENDINGS.get(first.state, Note("does not run"))
            text = (
                f"Slurm job {self.request.slurm_job} {note.text}: {one_line(first.state)}, exit code {first.exit_code}."
            )
            yield replace(note, text=text)

    def _read_outputs(self, reader: LogReader) -> Iterator[Note]:
        outputs = self._records[0].files()
        if not outputs:
            yield Note("Slurm knows no output file of the job, as with srun or salloc.", _GIVE_THE_FILE)
        for pattern in (pattern for pattern, paths in outputs.items() if not paths):
            path = one_line(os.path.join(self._records[0].folder, pattern))
            yield Note(f"The job's output {path} was not read: this machine shows no such file.", _GIVE_THE_FILE)
        for path in dict.fromkeys(path for paths in outputs.values() for path in paths):
            try:
                if not os.path.isfile(path):  # Opening a pipe could wait for ever.
                    raise ConfigcheckError(f"{path} is not a regular file")
                reader.read(chunks_of(path), path)
            except ConfigcheckError as error:
                yield Note(f"The job's output was not read: {one_line(str(error))}.", _GIVE_THE_FILE)

    def _as_logs_show(self, nodes: list[NodeSnapshot]) -> list[NodeSnapshot]:
        """A log names hosts. Slurm may have other names for them."""
        silent = [node for node in nodes if not node.workloads]
        if len(silent) <= sum(node.name not in self._job_on for node in nodes):
            return [node for node in nodes if node.workloads]
        for node in silent:
            node.error = (
                "the job has ended, and no log has a line of NCCL's from this node; --via ssh or srun reads the node"
            )
        return nodes
