"""Keeps the policy's goldens and known issues current. If they no longer load, the last good ones stay in force."""

import hashlib
import json
import logging
import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from configcheck.api.policy import goldens_at, known_issues_at
from configcheck.collection.fleet import Fleet
from configcheck.compare.policy import Policy
from configcheck.compare.selection import Selection, is_under
from configcheck.errors import ConfigcheckError
from configcheck.golden.model import GoldenSet
from configcheck.golden.writer import to_yaml
from configcheck.kube.config_maps import config_maps_in
from configcheck.kube.own_labels import labels_of
from configcheck.kube.watch import Watched
from configcheck.model.settings import SETTINGS
from configcheck.model.vendor_settings import VENDOR_SETTINGS
from configcheck.parsers.keyed import KeyedParser
from configcheck.parsers.nccl.setting_names import published_names
from configcheck.parsers.registry import parsers_of
from configcheck.rules.libraries.known_issue import KnownIssue

log = logging.getLogger(__name__)

_RELOAD_SECONDS = 60
"""For what cannot be watched: a URL, or a base golden that is somewhere else."""
_RETRY_SECONDS = 3
_ABOUT = "configcheck/goldens"
_GOLDEN, _ISSUES = "golden", "list of known issues"


class Goldens:
    def __init__(
        self, fleet: Fleet, reference: str | None, policy: Policy, report_name: str, known_issues: Sequence[str] = ()
    ) -> None:
        """`policy` is without goldens. Call `load` to add those at `reference`."""
        self.policy = policy
        """It is a new object whenever the goldens have changed."""
        self._problems: dict[str, str] = {}
        self._fleet = fleet
        self._reference = reference
        self._copy_name = f"{report_name}-last-golden"
        self._collection = config_maps_in(fleet.cluster().namespace)
        self._digest = hashlib.sha256(repr(reference).encode()).hexdigest()[:16]
        self._saved: Policy | None = None
        self._issue_files = known_issues
        self._issues_copy_name = f"{report_name}-last-known-issues"
        self._issues_digest = hashlib.sha256(repr(list(known_issues)).encode()).hexdigest()[:16]
        self._saved_issues: KnownIssue | None = None
        self._loading = threading.Lock()

    @property
    def problem(self) -> str:
        """Why the goldens or the known issues cannot be loaded now."""
        return "; ".join(self._problems.copy().values())

    def load(self) -> None:
        """At start. A controller that restarts while its golden is broken goes on with the copy that it saved."""
        try:
            self.policy = replace(self.policy, goldens=self._read(self._reference))
        except ConfigcheckError as error:
            if not (copy := self._saved_copy()):
                raise
            self.policy = self._saved = replace(self.policy, goldens=copy)
            self._complain(error)

    def load_known_issues(self) -> None:
        """At start, and with a saved copy to fall back on, as `load` is."""
        try:
            self.policy = replace(self.policy, known_issues=self._read_issues(self._issue_files))
        except ConfigcheckError as error:
            cluster = self._fleet.cluster()
            stored = cluster.find(f"{self._collection}/{self._issues_copy_name}") or {}
            if stored.get("metadata", {}).get("annotations", {}).get(_ABOUT) != self._issues_digest:
                raise
            self._saved_issues = self._read_issues([f"configmap:{cluster.namespace}/{self._issues_copy_name}"])
            self.policy = replace(self.policy, known_issues=self._saved_issues)
            self._complain(error, _ISSUES)

    def reload(self) -> None:
        """A broken golden does not hold up a new list of known issues, nor the other way round."""
        with self._loading:
            if self._reference is not None:
                self._reload_goldens()
            if self._issue_files:
                self._reload_issues()

    def _reload_goldens(self) -> None:
        try:
            goldens = self._read(self._reference)
        except ConfigcheckError as error:
            self._complain(error)
            return
        if self._problems.pop(_GOLDEN, "") or _contents(goldens) != _contents(self.policy.goldens):
            log.info("loaded the golden again")
            self.policy = replace(self.policy, goldens=goldens)

    def _reload_issues(self) -> None:
        try:
            rule = self._read_issues(self._issue_files)
        except ConfigcheckError as error:
            self._complain(error, _ISSUES)
            return
        if self._problems.pop(_ISSUES, "") or _entries(rule) != _entries(self.policy.known_issues):
            log.info("loaded the known issues again")
            self.policy = replace(self.policy, known_issues=rule)

    def follow(self, on_reload: Callable[[], None]) -> None:
        """Reloads in threads of its own, for as long as the process lives."""
        for reference in filter(None, (self._reference, *self._issue_files)):
            threading.Thread(target=self._follow, args=(reference, on_reload), daemon=True).start()

    def save_copy(self) -> None:
        policy = self.policy
        if self._issue_files and policy.known_issues is not self._saved_issues:
            entries = json.dumps(_entries(policy.known_issues))
            self._put(self._issues_copy_name, self._issues_digest, {"known-issues.json": entries})
            self._saved_issues = policy.known_issues
        if policy is self._saved or not policy.goldens or self._reference is None:
            return
        goldens = policy.goldens
        merged = (replace(golden, document=golden.document | {"extends": None}) for golden in goldens.goldens)
        about = {"of": self._digest, "single": goldens.single, "forced": goldens.forced}
        files = {"goldens.yaml": "---\n".join(map(to_yaml, merged))} if goldens.goldens else {}
        if goldens.operators:
            items = [each.item for each in goldens.operators.objects]
            files["objects.json"] = json.dumps({"kind": "List", "items": items})
        self._put(self._copy_name, json.dumps(about), files)
        self._saved = policy

    def _put(self, name: str, about: str, data: dict[str, str]) -> None:
        metadata = {"name": name, "labels": labels_of("last-golden"), "annotations": {_ABOUT: about}}
        self._fleet.cluster().put(self._collection, {"metadata": metadata, "data": data})

    def _read_issues(self, files: Sequence[str]) -> KnownIssue | None:
        return known_issues_at(self._fleet, files, self.policy.selection)

    def _read(self, reference: str | None) -> GoldenSet:
        goldens = goldens_at(self._fleet, reference)
        refuse_unchecked(replace(self.policy, goldens=goldens))
        return goldens

    def _saved_copy(self) -> GoldenSet | None:
        cluster = self._fleet.cluster()
        with suppress(ConfigcheckError, LookupError, ValueError, TypeError):
            stored = cluster.find(f"{self._collection}/{self._copy_name}") or {}
            about = json.loads(stored["metadata"]["annotations"][_ABOUT])
            if about["of"] == self._digest:
                goldens = self._read(f"configmap:{cluster.namespace}/{self._copy_name}")
                return replace(goldens, single=about["single"], forced=about["forced"])
        return None

    def _follow(self, reference: str, on_reload: Callable[[], None]) -> None:
        wake = threading.Event()
        watched = None
        if reference.startswith("configmap:"):
            namespace, name, *_ = reference.removeprefix("configmap:").split("/")
            path = config_maps_in(namespace)
            watched = Watched(self._fleet.cluster(), path, bool, wake, fieldSelector=f"metadata.name={name}")
        files, loaded_at = None, time.monotonic()
        while True:
            wake.wait(1)
            wake.clear()
            files_before, files = files, _file_states(reference)
            must_poll = self.problem or (watched and not watched.is_current)
            is_due = time.monotonic() - loaded_at > (_RETRY_SECONDS if must_poll else _RELOAD_SECONDS)
            if (watched and watched.take()) or files != files_before or is_due:
                self.reload()
                loaded_at = time.monotonic()
                on_reload()

    def _complain(self, error: ConfigcheckError, what: str = _GOLDEN) -> None:
        if str(error) != self._problems.get(what):
            log.warning("the %s does not load, so the last good one stays in force: %s", what, error)
        self._problems[what] = str(error)


def refuse_unchecked(policy: Policy) -> None:
    """A name after --only that nothing checks would make every node unknown, or pass in silence beside another."""
    goldens = list(policy.goldens.goldens) if policy.goldens else []
    # Peers compare what every agent publishes unasked. Anything else needs a check in a golden.
    rest = [name for name in policy.selection.only if not (policy.peers and _peers_compare(name))]
    try:
        replace(policy, peers=False, selection=Selection(rest)).check_only(goldens)
    except ConfigcheckError:
        if goldens or not policy.peers:
            raise
        names = ", ".join(sorted(name for name in rest if parsers_of(name)))
        raise ConfigcheckError(f"nothing checks --only {names}: --peers does not compare it; give a --golden") from None


def _peers_compare(name: str) -> bool:
    family, _, key = name.partition(".")
    if not (parsers := parsers_of(family)) or any(each.volatile or not each.comparable for each in parsers):
        return False
    if not key or not isinstance(parser := parsers[0], KeyedParser):
        return True
    known = published_names() | VENDOR_SETTINGS if family == SETTINGS else parser.default_keys
    is_read = family != SETTINGS and parser.always_reads(key)
    return parser.is_comparable(key) and (is_read or any(is_under(each, key) for each in known))


def _contents(goldens: GoldenSet | None) -> object:
    return goldens and ([each.document for each in goldens.goldens], goldens.single, goldens.forced, goldens.operators)


def _entries(rule: KnownIssue | None) -> list[object]:
    return list({issue.id: issue.written for issue in rule.added}.values()) if rule else []


def _file_states(reference: str) -> dict[str, tuple[int, ...]]:
    """Changes when the golden's file does, or a golden beside it that it may extend."""
    states: dict[str, tuple[int, ...]] = {}
    with suppress(OSError):
        path = Path(reference)
        beside = (path if path.is_dir() else path.parent).iterdir() if os.path.lexists(path) else ()
        for file in (path, *(each for each in beside if each.suffix.lower() in (".yaml", ".yml", ".json"))):
            with suppress(OSError):
                found = file.stat()
                states[file.name] = (found.st_ino, found.st_size, found.st_mtime_ns)
    return states
