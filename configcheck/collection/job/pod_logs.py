"""Streams the logs of a job's containers into the log reader."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple
from urllib.parse import urlencode

from configcheck.collection.scheduler import Job, run_jobs
from configcheck.kube.client import ApiError, Cluster
from configcheck.kube.pod_states import Json, container_statuses, has_ended
from configcheck.kube.workloads import Container
from configcheck.logs.reader import LogReader
from configcheck.model.snapshot import Note
from configcheck.text.display import listed

_PARALLEL = 16
_A_DAY = 86400
"""Each stream keeps its own time limit."""


class PodLog(NamedTuple):
    container: Container
    node: str
    """Empty for a container that is no rank, such as a launcher. Its log holds the lines of other pods."""
    previous: bool
    is_earlier: bool

    @property
    def origin(self) -> str:
        return f"{'previous ' if self.previous else ''}log of {self.container}"


def logs_of(pod: Json, name: str, *, is_rank: bool, is_replaced: bool) -> Iterator[PodLog]:
    container = Container(pod["metadata"]["namespace"], pod["metadata"]["name"], name)
    node, status = pod["spec"]["nodeName"] if is_rank else "", container_statuses(pod).get(name, {})
    # While a container waits to start again, its last run is the previous one.
    has_own = "waiting" not in status["state"] if "state" in status else has_ended(pod)
    if status.get("restartCount") or status.get("lastState", {}).get("terminated"):
        yield PodLog(container, node, previous=True, is_earlier=has_own or is_replaced)
    if has_own:
        yield PodLog(container, node, previous=False, is_earlier=is_replaced)


def read_logs(cluster: Cluster, logs: list[PodLog], reader: LogReader, parallel: int | None) -> list[Note]:
    """The notes say which could not be read."""
    refusals: list[ApiError] = []
    failed: dict[str, str] = {}

    def read(log: PodLog, _: float) -> Callable[[], None]:
        where = log.container
        query = urlencode({"container": where.name} | ({"previous": "true"} if log.previous else {}))
        try:
            if not refusals:
                chunks = cluster.stream(f"/api/v1/namespaces/{where.namespace}/pods/{where.pod}/log?{query}")
                reader.read(chunks, log.origin, log.node, str(where) if log.node else "", log.is_earlier)
        except ApiError as error:
            if error.status == 403:
                refusals.append(error)
            else:
                failed[log.origin] = str(error)
        return lambda: None

    def give_up(log: PodLog, error: Exception) -> None:
        failed[log.origin] = str(error)

    jobs = [Job(log.origin, partial(read, log), partial(give_up, log)) for log in logs]
    run_jobs(jobs, parallel or _PARALLEL, _A_DAY, None)
    if refusals:
        fix = f'Ask for the right to get pods/log in the namespace "{logs[0].container.namespace}".'
        return [Note(f"The logs were not read: {refusals[0]}.", fix)]
    origins = [log.origin for log in logs if log.origin in failed]
    fix = "If you have a copy, give it to --from."
    return [Note(f"Could not read the {listed(origins, 3)}: {failed[origins[0]]}.", fix)] if origins else []
