"""The pure core. `diff`, `gate`, `audit` and the controller all judge through this one function."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

from configcheck.compare.judge import judge
from configcheck.compare.policy import Policy
from configcheck.gating.decision import decide
from configcheck.gating.demand import Demand
from configcheck.gating.result import GateResult
from configcheck.logs.facts import as_logged
from configcheck.model.report import Report
from configcheck.model.snapshot import Snapshot
from configcheck.nccl.decide import with_choices


@dataclass(frozen=True)
class Evaluation:
    report: Report
    decision: GateResult | None
    """None if there is no job."""


def evaluate(snapshot: Snapshot, policy: Policy, job: Demand | None, now: datetime) -> Evaluation:
    """It does no I/O. The same arguments give the same answer, unless a golden's regex runs out of time."""
    snapshot = as_logged(with_choices(snapshot))
    if policy.earlier:
        policy = replace(policy, earlier=as_logged(with_choices(policy.earlier)))
    report = judge(snapshot, policy, now.astimezone(UTC).date())
    decision = decide(report, snapshot, job) if job else None
    return Evaluation(report if decision is None else decision.report, decision)
