"""`--job`: the nodes and workloads of one job, read by another source, and what the job's logs say."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from configcheck.collection.connection import Connection
from configcheck.collection.request import Request
from configcheck.collection.scheduler import Progress
from configcheck.collection.sources.base import Selected, Source
from configcheck.collection.sources.files import Files
from configcheck.errors import ConfigcheckError, did_you_mean
from configcheck.model.pod_image import IMAGE_DIGEST
from configcheck.model.snapshot import Snapshot
from configcheck.parsers.base import Scope, Wanted
from configcheck.parsers.registry import parsers_in
from configcheck.parsers.workload.torch_version import TorchVersion

SourceFor = Callable[[Request, Connection], Source]
EARLIER_TRY = " (earlier try)"
"""It ends the job's name for a pod that was replaced, so that dead pods cannot outvote those that run."""


class OfJob(Source):
    """It looks for the job on first use, so that a mistake in the other options is named first."""

    def __init__(self, request: Request, connection: Connection, source_for: SourceFor) -> None:
        super().__init__(request, connection)
        self._source_for = source_for

    @abstractmethod
    def _request_for_nodes(self) -> Request: ...

    @cached_property
    def _of_nodes(self) -> Source:
        return self._source_for(self._request_for_nodes(), self.connection)

    def select(self, may_be_gone: frozenset[str] = frozenset()) -> Selected:
        return self._of_nodes.select(may_be_gone)

    def _observe_nodes(self, selected: Selected, wanted: Wanted, progress: Progress | None) -> Snapshot:
        """`explain` compares a job's ranks, so where workloads are read, so are their images and PyTorch."""
        if parsers_in(Scope.WORKLOAD, wanted.facts):
            wanted = replace(wanted, facts=wanted.facts | {IMAGE_DIGEST, TorchVersion.name})
        return self._of_nodes.observe(selected, wanted, progress)


class JobInFiles(OfJob):
    """With `--from`. A snapshot knows a job by the name that its workloads have for it."""

    is_live = False

    def _request_for_nodes(self) -> Request:
        return self.request

    def select(self, may_be_gone: frozenset[str] = frozenset()) -> Selected:
        selected, typed = super().select(may_be_gone), self.request.job
        known = {w.job.removesuffix(EARLIER_TRY) for node in selected.nodes for w in node.workloads} - {""}
        jobs = sorted(job for job in known if typed in (job, job.rpartition("/")[2]))
        if len(jobs) != 1:
            advice = did_you_mean(typed, known) or "; --from alone reads all that it holds"
            several = f'several jobs named "{typed}": {", ".join(jobs)}'
            raise ConfigcheckError(
                f"the snapshot has {several}" if jobs else f'the snapshot has no job "{typed}"{advice}'
            )
        own = (jobs[0], jobs[0] + EARLIER_TRY)
        nodes = [replace(node, workloads=[w for w in node.workloads if w.job in own]) for node in selected.nodes]
        return replace(selected, nodes=[node for node in nodes if node.workloads], covers=lambda node: False)

    def observe(self, selected: Selected, wanted: Wanted, progress: Progress | None = None) -> Snapshot:
        return self._of_nodes.observe(selected, wanted, progress)


def source_of_job(request: Request, connection: Connection, source_for: SourceFor) -> Source:
    if Files.is_asked_for(request):
        return JobInFiles(request, connection, source_for)
    if request.slurm_job:
        from configcheck.collection.sources.slurm_job import SlurmJob

        return SlurmJob(request, connection, source_for)
    from configcheck.collection.sources.kubernetes_job import KubernetesJob

    return KubernetesJob(request, connection, source_for)
