"""What NCCL's own log says went wrong."""

from collections.abc import Iterator
from dataclasses import replace

from configcheck.logs.record import Fault, LogRecord, Topic, Weight
from configcheck.model.impact import Impact
from configcheck.model.observations import LOG
from configcheck.model.report import Finding, Status
from configcheck.parsers.base import Observer
from configcheck.rules.base import Rule
from configcheck.rules.inputs import Inputs
from configcheck.rules.network.base import NCCL_GUIDE

SURPRISE_FIX = (
    "Look for a setting that the program makes itself, and check that the log is from this run."
    " If neither explains it, it is a fault of configcheck's: please report it."
)
_SLOWS = (Weight.LOSES_NETWORK, Weight.MAY_HURT, Weight.SUSPECT)


class NcclLog(Rule):
    """NCCL's log names a failure, or shows ranks on TCP beside ranks on a fast network. It only warns of a job that
    spans nodes on TCP, of a fault that follows from another, of a warning that it does not know, and where NCCL did
    not do what we predicted. Ranks that never finished starting are `unknown`.
    """

    name = "ncclLog"
    since = 5
    needs = (LOG,)
    fix = "Run configcheck explain on the same logs."
    source = f"{NCCL_GUIDE}.rst"

    def check_workload(self, node: Inputs, workload: Inputs) -> Iterator[Finding]:
        if not workload.holds(LOG):
            return
        if why := Observer.why_unusable(fact := workload.peek(LOG)):
            yield self.fired(why, status=Status.UNKNOWN)
            return
        record = LogRecord.of(fact)
        yield from map(self._finding, record.faults)
        for surprise in record.surprises:
            yield self.fired(surprise, status=Status.WARN, fix=SURPRISE_FIX, impact=Impact.DIFFERS)
        if record.about(Topic.NETWORK) or record.has_started:
            yield self.held()

    def _finding(self, fault: Fault) -> Finding:
        status = Status.DRIFT if fault.is_certain else Status.WARN
        if fault.weight is Weight.UNFINISHED and not fault.is_earlier:
            status = Status.UNKNOWN
        reason = fault.sentence + (f': "{fault.quote}"' if fault.quote else "")
        finding = self.fired(reason, source=fault.source, status=status, fix=fault.fix)
        return replace(finding, rating=Impact.SLOWS if fault.weight in _SLOWS else Impact.BREAKS)
