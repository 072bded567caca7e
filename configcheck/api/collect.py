"""`collect`, as the command line and Python callers use it."""

from collections.abc import Sequence
from dataclasses import replace

from configcheck.api.policy import Files, goldens_at, wanted_by_issues
from configcheck.collection.declared import with_declarations
from configcheck.collection.fleet import Fleet
from configcheck.collection.scheduler import Progress
from configcheck.collection.targets import PathLike, Targets
from configcheck.compare.golden import wanted_by
from configcheck.compare.policy import entries_named
from configcheck.compare.selection import Selection
from configcheck.errors import ConfigcheckError
from configcheck.logs.facts import as_logged
from configcheck.model.facts import Fact
from configcheck.model.observations import is_observation
from configcheck.model.snapshot import NodeSnapshot, Snapshot
from configcheck.nccl.decide import with_choices
from configcheck.parsers.base import Scope
from configcheck.parsers.datapath.facts import NcclDataPath
from configcheck.parsers.registry import all_parsers, parsers_in, stable_facts, wanting


def collect(
    targets: Targets,
    *,
    golden: PathLike | None = None,
    declared: bool = False,
    known_issues: Files = None,
    only: Sequence[str] = (),
    skip: Sequence[str] = (),
    progress: Progress | None = None,
) -> Snapshot:
    """Reads the nodes' facts. Also the variables, modules, sysctls and MTUs that `golden` or `known_issues` name.

    With `declared`, the snapshot also holds what the cluster declares about each node.
    A node that cannot be read has its `error` set. Bad input and no access to the cluster raise ConfigcheckError.
    """
    selection = Selection(only, skip)
    with Fleet(targets) as fleet:
        wanted = wanted_by(goldens_at(fleet, golden).goldens if golden is not None else (), selection)
        wanted |= wanted_by_issues(fleet, known_issues)
        named = {name for name in selection.only if name in all_parsers()}
        facts = frozenset(filter(selection.reaches_into, stable_facts() | wanted.facts | named))
        if not facts:
            raise ConfigcheckError("--only and --skip leave no fact to collect")
        wanted = replace(wanted, facts=facts, named=wanted.named | named, needs_workloads=True)
        wanted |= wanting(entries_named(selection, wanted))
        selected = fleet.source.select()
        snapshot = fleet.source.observe(selected, wanted, progress)
        if declared:
            snapshot = with_declarations(fleet, selected, snapshot)
    snapshot = as_logged(with_choices(snapshot, keep_observations=True))
    if only or skip:  # A source may give more than was wanted.
        snapshot.nodes = [_narrowed(node, selection) for node in snapshot.nodes]
    if targets.workloads and not parsers_in(Scope.WORKLOAD, facts):
        snapshot.nodes = [replace(node, unsought=not node.workloads and not node.ignored) for node in snapshot.nodes]
    return snapshot


def _narrowed(node: NodeSnapshot, selection: Selection) -> NodeSnapshot:
    def kept(facts: dict[str, Fact], with_observations: bool) -> dict[str, Fact]:
        names = (
            name for name in facts if (with_observations if is_observation(name) else selection.reaches_into(name))
        )
        return {name: facts[name] for name in names}

    # A reader would work out again, from a workload's observations, the facts that were left out.
    has_all_choices = all(selection.includes(name) for name, parsers in all_parsers().items() if parsers[-1].made_from)
    workloads = [replace(workload, facts=kept(workload.facts, has_all_choices)) for workload in node.workloads]
    return replace(node, facts=kept(node.facts, selection.includes(NcclDataPath.name)), workloads=workloads)
