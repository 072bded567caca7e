"""`gate`, as the command line and Python callers use it."""

import logging
import math
import os
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from typing import Literal, TypedDict, Unpack

from configcheck.api.policy import Files, load_policy
from configcheck.api.upcoming import Upcoming, asks_for_workloads
from configcheck.collection.declared import with_declarations
from configcheck.collection.fleet import Fleet
from configcheck.collection.scheduler import Progress
from configcheck.collection.sources.base import Selected, Source
from configcheck.collection.sources.head_start import HeadStart
from configcheck.collection.sources.own_place import ViaLocal
from configcheck.collection.targets import TRUE_BY_DEFAULT, PathLike, Targets
from configcheck.compare.policy import Policy
from configcheck.defaults import IDLE_THRESHOLD
from configcheck.errors import ConfigcheckError, NoNodesError, NothingCheckedError
from configcheck.evaluation import evaluate
from configcheck.gating.demand import Demand
from configcheck.gating.result import GateClosed, GateResult
from configcheck.jobs.manifest import Manifest
from configcheck.model.fingerprint import SHARED_FACTS, fingerprint
from configcheck.model.settings import DEVICE_VARIABLES
from configcheck.model.snapshot import Snapshot
from configcheck.parsers.registry import wanting
from configcheck.rules.base import Rule
from configcheck.rules.gpu.gpu_idle import GpuIdle
from configcheck.rules.gpu.gpu_sharing import GpuSharing

log = logging.getLogger(__name__)

_OTHER_PODS_LEFT_OUT = "running pods were left out; to check them too, add --workloads, --pod or --require-workload"


class GateOptions(TypedDict, total=False):
    """Each is the option of `configcheck gate` with the same name."""

    golden: PathLike | None
    declared: bool
    rules_only: bool
    peers: bool
    only: Sequence[str]
    skip: Sequence[str]
    require_workload: bool
    fail_on: str | None
    known_issues: Files
    manifest: PathLike | Manifest | None
    image: str | None
    read_images: bool
    need: int | None
    on_unknown: Literal["block", "allow"]
    if_no_nodes: Literal["block", "allow"]
    uniform: bool
    wait: float
    idle: bool
    idle_threshold: int
    progress: Progress | None
    image_progress: Progress | None


def gate(targets: Targets | None = None, **options: Unpack[GateOptions]) -> GateResult:
    """Whether a job can start on these nodes now. With no targets, manifest or image, on this machine.

    It never exits, prints or changes global state. Bad input and no access to the cluster raise ConfigcheckError.
    """
    _check(options)
    manifest, image = options.get("manifest"), options.get("image")
    targets = targets or Targets(via="local" if manifest is None and image is None else "auto")
    upcoming = Upcoming(targets, manifest, image, options.get("read_images", False), options.get("image_progress"))
    if targets.job is not None:
        raise ConfigcheckError("--job is for a job that has started; use it with explain, diff or collect")
    require_workload, notes = options.get("require_workload", False), []
    targets = upcoming.targets(require_workload=require_workload)
    if upcoming.is_image_alone:
        if any(map(options.get, ("need", "uniform", "idle"))):
            raise ConfigcheckError("--need, --uniform and --idle are about nodes; name some, as with --all or --from")
        options["if_no_nodes"] = "allow"
        if not any(map(options.get, ("golden", "peers", "declared"))):
            options["rules_only"] = True
    if not upcoming and _leaves_out_other_pods(targets, require_workload):
        targets, notes = replace(targets, workloads=False), [_OTHER_PODS_LEFT_OUT]
    # With --idle, --via local has a meaning beside --from: the caller's variables name the job's GPUs.
    is_callers_snapshot = bool(options.get("idle")) and targets.snapshot is not None and targets.via == "local"
    if is_callers_snapshot:
        targets = replace(targets, via="auto")
    deadline = time.monotonic() + options.get("wait", 0)
    with Fleet(targets) as fleet, _started(fleet.source, options) as source:
        policy = load_policy(
            fleet,
            golden=options.get("golden"),
            declared=options.get("declared", False),
            peers=options.get("peers", False),
            rules_only=options.get("rules_only", False),
            only=options.get("only", ()),
            skip=options.get("skip", ()),
            require_workload=require_workload,
            fail_on=options.get("fail_on"),
            known_issues=options.get("known_issues"),
        )
        policy = replace(policy, requested_rules=_requested_rules(fleet.source, policy, options, is_callers_snapshot))
        policy = upcoming.with_rules(policy)
        pause = 1.0
        while True:
            try:
                result = _attempt(fleet, source, policy, upcoming, options)
                if result.passed or time.monotonic() >= deadline or not source.is_live:
                    return replace(result, notes=result.notes + notes)
                log.info("%s; waiting", result.message.partition("\n")[0].removeprefix("configcheck: "))
            except NothingCheckedError as error:
                raise NothingCheckedError("; ".join([str(error), *notes])) from None
            except ConfigcheckError as error:
                if not error.transient or not source.is_live or time.monotonic() >= deadline:
                    raise
                log.info("%s; waiting", error)
            time.sleep(max(0, min(pause, deadline - time.monotonic())))
            pause = min(pause * 1.5, 15)


def gate_or_raise(targets: Targets | None = None, **options: Unpack[GateOptions]) -> GateResult:
    """Like `gate`, and raises GateClosed unless the job may start."""
    result = gate(targets, **options)
    if not result.passed:
        raise GateClosed(result)
    return result


def _check(options: GateOptions) -> None:
    if unexpected := options.keys() - GateOptions.__annotations__.keys():
        raise TypeError(f"gate() got an unexpected keyword argument {min(unexpected)!r}")
    for name in ("on_unknown", "if_no_nodes"):
        if options.get(name, "block") not in ("block", "allow"):
            raise ConfigcheckError(f'{name} must be "block" or "allow"')
    if (need := options.get("need")) is not None and not 1 <= need < math.inf:
        raise ConfigcheckError("--need must be a number, and at least 1")
    if not math.isfinite(options.get("idle_threshold", IDLE_THRESHOLD)):
        raise ConfigcheckError("--idle-threshold must be a number of MiB")
    if not options.get("wait", 0) >= 0:
        raise ConfigcheckError("--wait must be a number of seconds")


def _leaves_out_other_pods(targets: Targets, require_workload: bool) -> bool:
    """An init container reads its node's agent, and another team's pod on that node must not hold it up."""
    by_agent = targets.via == "agent" and targets.snapshot is None
    return by_agent and targets.workloads is TRUE_BY_DEFAULT and not asks_for_workloads(targets, require_workload)


def _started(source: Source, options: GateOptions) -> AbstractContextManager[Source]:
    """Every job's start waits for the local gate, so its usual form does not wait for the golden before it probes."""
    is_usual = source.targets.workloads_via == "auto" and not any(map(options.get, ("only", "skip", "idle")))
    return closing(HeadStart(source)) if isinstance(source, ViaLocal) and is_usual else nullcontext(source)


def _requested_rules(source: Source, policy: Policy, options: GateOptions, is_callers_snapshot: bool) -> list[Rule]:
    rules: list[Rule] = []
    sharing = GpuSharing()
    if policy.selection.includes(sharing.finding_name) and source.tasks_share_a_node():
        rules.append(sharing)
    if options.get("idle"):
        is_here = isinstance(source, ViaLocal) or is_callers_snapshot
        own = (os.environ[name] for name in DEVICE_VARIABLES if name in os.environ and is_here)
        rules.append(GpuIdle(options.get("idle_threshold", IDLE_THRESHOLD), next(own, None)))
    return rules


def _attempt(fleet: Fleet, source: Source, policy: Policy, upcoming: Upcoming, options: GateOptions) -> GateResult:
    demand = Demand(
        need=options.get("need"),
        closed=source.closed_nodes() if options.get("need") else {},
        uniform=options.get("uniform", False),
        allow_unknown=options.get("on_unknown") == "allow",
        allow_no_nodes=options.get("if_no_nodes") == "allow",
    )
    stand_ins, of_nodes, manifest = [], source, upcoming.manifest
    if manifest:
        from configcheck.collection.sources.planned import Planned

        source = Planned(source, manifest, upcoming.images, with_stand_ins=demand.allow_no_nodes)
        plan, stand_ins = source.plan, [node for _, node in source.stand_ins]
        demand = replace(demand, job=plan.job, candidates=plan.candidates, without_nodes=plan.without_nodes)
    else:
        source = upcoming.source(source)
    try:
        selected = source.select()
    except NoNodesError as error:
        if not demand.allow_no_nodes:
            raise NoNodesError(f"{error}. If the pool scales from zero, add --if-no-nodes allow") from None
        selected = Selected([])

    wanted = policy.wanted([*selected.nodes, *stand_ins])
    if demand.uniform:
        wanted |= wanting(SHARED_FACTS)
    if manifest and not selected.kube_nodes:
        wanted |= wanting(["gpuCount"])
    if not asks_for_workloads(source.targets, policy.require_workload):
        # A gate by agent must still open while agents are older, and for a reader who may not list pods.
        wanted = replace(wanted, needs_workloads=False)
    snapshot = source.observe(selected, wanted, options.get("progress"))
    if policy.declared:
        snapshot = with_declarations(fleet, selected, snapshot, reread=manifest is not None)
    demand = replace(demand, kube_nodes=selected.kube_nodes)
    if demand.uniform and len({fingerprint(node) for node in snapshot.nodes} - {None}) > 1:
        demand = replace(demand, busy=_busy_nodes(of_nodes, selected, snapshot))
    decision = evaluate(snapshot, policy, demand, datetime.now(UTC)).decision
    assert decision is not None
    return decision


def _busy_nodes(source: Source, selected: Selected, snapshot: Snapshot) -> set[str]:
    """It is only a preference, so a gate that may not ask goes on without it."""
    busy = {node.name for node in snapshot.nodes if any(not workload.planned for workload in node.workloads)}
    try:
        return busy | source.busy_nodes(selected)
    except ConfigcheckError as error:
        log.warning("it is not known which nodes are free, so --uniform takes the largest set: %s", error)
        return busy
