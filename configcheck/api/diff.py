"""`diff`, as the command line and Python callers use it."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from configcheck.api.policy import Files, load_policy
from configcheck.api.upcoming import Upcoming
from configcheck.collection.declared import with_declarations
from configcheck.collection.fleet import Fleet
from configcheck.collection.scheduler import Progress
from configcheck.collection.sources.base import Selected, Source
from configcheck.collection.targets import PathLike, Stored, Targets
from configcheck.compare.policy import Policy
from configcheck.evaluation import evaluate
from configcheck.gating.decision import without_facts_of_stand_ins
from configcheck.model.report import Report

log = logging.getLogger(__name__)


def diff(
    targets: Targets,
    *,
    golden: PathLike | None = None,
    declared: bool = False,
    peers: bool = False,
    group_by: Sequence[str] = (),
    against: Stored | None = None,
    rules_only: bool = False,
    only: Sequence[str] = (),
    skip: Sequence[str] = (),
    require_workload: bool = False,
    fail_on: str | None = None,
    known_issues: Files = None,
    manifest: PathLike | None = None,
    image: str | None = None,
    read_images: bool = False,
    progress: Progress | None = None,
    image_progress: Progress | None = None,
) -> Report:
    """Compares the nodes with a golden, what the cluster declares, their peers or a snapshot, and runs the rules.

    With none of these and no `rules_only`, each node's golden comes from the built-in catalogue.
    With `manifest`, it checks the nodes that the job could get, and the job's containers in place of running ones.
    With `image`, it checks that image on the nodes, or alone if `targets` names none.
    Drift is in the report. Bad input and no access to the cluster raise ConfigcheckError.
    """
    upcoming = Upcoming(targets, manifest, image, read_images, image_progress)
    with Fleet(upcoming.targets(require_workload=require_workload)) as fleet:
        policy = load_policy(
            fleet,
            golden=golden,
            declared=declared,
            peers=peers,
            group_by=group_by,
            against=against,
            rules_only=rules_only or (upcoming.is_image_alone and not (golden or peers or declared or against)),
            only=only,
            skip=skip,
            require_workload=require_workload,
            fail_on=fail_on,
            known_issues=known_issues,
        )
        policy = upcoming.with_rules(policy)
        source = upcoming.source(fleet.source)
        selected = select_nodes(source, policy)
        policy = for_selected_nodes(policy, selected)
        snapshot = source.observe(selected, policy.wanted(selected.nodes), progress)
        for note in snapshot.notes:
            log.warning("%s", note.text)
        if declared:
            snapshot = with_declarations(fleet, selected, snapshot, reread=manifest is not None)
    report = evaluate(snapshot, policy, None, datetime.now(UTC)).report
    return without_facts_of_stand_ins(report) if upcoming.is_image_alone else report


def select_nodes(source: Source, policy: Policy) -> Selected:
    """A node that only the earlier snapshot has may be named too: the report says that it is gone."""
    earlier = policy.earlier.nodes if policy.earlier else ()
    return source.select(frozenset(node.name for node in earlier))


def for_selected_nodes(policy: Policy, selected: Selected) -> Policy:
    """A node of the earlier snapshot that was not selected is not gone."""
    if not policy.earlier:
        return policy
    names = {node.name for node in selected.nodes}
    nodes = [node for node in policy.earlier.nodes if node.name in names or selected.covers(node)]
    return replace(policy, earlier=replace(policy.earlier, nodes=nodes))
