"""`golden update`, and the file that `golden capture` writes over."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from configcheck.collection.fleet import Fleet
from configcheck.collection.scheduler import Progress
from configcheck.collection.targets import Targets
from configcheck.compare import taken
from configcheck.compare.captured_check import names_of
from configcheck.compare.contradictions import contradictions
from configcheck.compare.golden import wanted_by
from configcheck.compare.policy import Policy
from configcheck.compare.selection import Selection, is_under
from configcheck.compare.update import Outcome, Update, names_to_add
from configcheck.errors import ConfigcheckError
from configcheck.golden.declared.file import is_kubernetes_object
from configcheck.golden.differences import Difference, differences
from configcheck.golden.editing import edited
from configcheck.golden.google import is_google_file
from configcheck.golden.keeping import Earlier
from configcheck.golden.loader import load_goldens
from configcheck.golden.model import GoldenSet
from configcheck.golden.sources import MAX_GOLDEN_BYTES, is_built_in
from configcheck.logs.facts import as_logged
from configcheck.model.report import Verdict
from configcheck.model.snapshot import NodeSnapshot
from configcheck.nccl.decide import with_choices
from configcheck.parsers.registry import wanting
from configcheck.rules.registry import all_rules
from configcheck.text.files import Saved, decode, read_bytes, write_atomically
from configcheck.text.yaml_text import Document, read_as_text


@dataclass(frozen=True)
class Updated:
    changes: list[Difference]
    notes: list[str]
    verdict: Verdict
    """Drift if the nodes disagree on something, and unknown if something could not be read."""


def update(
    path: str,
    targets: Targets,
    *,
    only: Sequence[str] = (),
    skip: Sequence[str] = (),
    keep_old: bool = False,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> Updated:
    """Changes the checks of a golden file that the nodes fail, where all of them have the same value."""
    selection, outcome = Selection(only, skip), Outcome()
    data = read_bytes(_own_file(path), MAX_GOLDEN_BYTES)
    saved = Saved.of(data, path)
    typed = read_as_text(saved.text, path)
    documents, places = [document.data for document in typed], _places_of_goldens(typed)
    with Fleet(targets) as fleet:

        def load(text: str) -> GoldenSet:
            return load_goldens(path, fleet.cluster, all_rules(), targets.timeout, text=text)

        before = load(saved.text)
        _check_only(before, selection)
        selected = fleet.source.select()
        Policy(goldens=before).goldens_for(selected.nodes)  # It refuses nodes of which none has a golden.
        wanted = wanted_by(before.goldens, Selection())  # An entry of anyOf is judged whole, whatever --only says.
        if wanted.facts & taken.OF_ADAPTERS:
            wanted |= wanting(taken.READS)
        wanted |= replace(named := wanting(names_to_add(selection)), named=named.facts, needs_workloads=True)
        snapshot = as_logged(with_choices(fleet.source.observe(selected, wanted, progress)))
        for index, nodes in _by_golden(before, snapshot.nodes, outcome).items():
            change = Update(before.goldens[index], documents[places[index]], selection, outcome, keep_old=keep_old)
            documents[places[index]] = change.accept(nodes, datetime.now(UTC).date())
        text = edited(saved.text, path, documents)
        after = before if text == saved.text else load(text)
    if after is not before and not dry_run:
        if read_bytes(path, MAX_GOLDEN_BYTES) != data:
            raise ConfigcheckError(f"{path}: it was changed while the nodes were read. Run the command again")
        write_atomically(path, saved.with_text(text))
    warnings = [f"warning: {golden.name}: {problem}" for golden in after.goldens for problem in contradictions(golden)]
    notes = [*outcome.notes, *warnings, *filter(None, [snapshot.agents.summary])]
    return Updated(differences(before.goldens, after.goldens), notes, outcome.verdict)


def earlier_at(path: str | None, targets: Targets) -> Earlier | None:
    """None if there is no golden in that file. One that has waivers and cannot be loaded is an error."""
    if not path or path == "-" or not os.path.isfile(path):
        return None
    text = ""
    try:
        text = decode(read_bytes(path, MAX_GOLDEN_BYTES), path)
        with Fleet(targets) as fleet:
            return Earlier(load_goldens(path, fleet.cluster, all_rules(), targets.timeout, text=text), text, path)
    except ConfigcheckError as error:
        if re.search(r"(?im)^[^#\n]*?\bwaivers\W?\s*:", text):
            raise ConfigcheckError(f"{error}. Its waivers would be lost, so repair or remove that file first") from None
        return None


def _own_file(path: str) -> str:
    if is_built_in(path):
        raise ConfigcheckError(f'{path} is built in. Write a file that has "extends: {path}", and update that')
    if path == "-" or "://" in path or path.startswith("configmap:"):
        raise ConfigcheckError("golden update changes only a local file. Save the golden as a file first")
    if os.path.isdir(path):
        raise ConfigcheckError(f"{path} is a directory. Name one file in it")
    if not os.path.isfile(path):
        raise ConfigcheckError(f"{path}: there is no such file. To write a new golden, run golden capture -o {path}")
    return path


def _places_of_goldens(documents: Sequence[Document]) -> list[int]:
    """The operators' objects may stand between them."""
    places = [place for place, document in enumerate(documents) if not is_kubernetes_object(document)]
    for document in documents:
        if not places:
            raise document.error(
                (), "this is a Kubernetes object, and no golden. Change it with the tool that manages it"
            )
        if is_google_file(document):
            advice = f'Write a golden that has "extends: {os.path.basename(document.origin)}", and update that'
            raise document.error((), f"golden update does not change a file of cluster-health-scanner. {advice}")
    return places


def _check_only(goldens: GoldenSet, selection: Selection) -> None:
    checked = {name for golden in goldens.goldens for checks in golden.check_sets for name, _ in checks.named}
    for name in sorted(selection.only - set(names_to_add(selection))):
        if not any(is_under(other, name) for other in checked):
            raise ConfigcheckError(f"--only {name}: the golden has no such check. Name one fact or setting to add")


def _by_golden(goldens: GoldenSet, nodes: list[NodeSnapshot], outcome: Outcome) -> dict[int, list[NodeSnapshot]]:
    """By the golden's place in the file. A golden of which one node could not be read at all is left out."""
    places = {id(golden): index for index, golden in enumerate(goldens.goldens)}
    groups: dict[int | None, list[NodeSnapshot]] = defaultdict(list)
    for node in nodes:
        groups[places.get(id(goldens.for_node(node)))].append(node)
    if others := groups.get(None):
        outcome.notes.append(f"left out, because no golden matches them: {names_of(node.name for node in others)}")
    readable = {}
    for index, own in ((index, own) for index, own in groups.items() if index is not None):
        if unread := [node for node in own if node.error]:
            why = f"{names_of(node.name for node in unread)} could not be read: {unread[0].error}"
            outcome.notes.append(f'"{goldens.goldens[index].name}" was not changed: {why}. Name only the other nodes.')
            outcome.verdicts.add(Verdict.UNKNOWN)
        else:
            readable[index] = own
    return readable
