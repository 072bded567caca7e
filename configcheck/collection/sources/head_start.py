"""Probes this machine while the caller is still loading rules and goldens, which takes about as long."""

import threading
from dataclasses import replace

from configcheck.collection.scheduler import Progress
from configcheck.collection.sources.base import Selected, Source
from configcheck.collection.sources.own_place import ViaLocal
from configcheck.collection.ways.route import Survey, follow
from configcheck.model.snapshot import Snapshot, timestamp
from configcheck.parsers.base import Wanted
from configcheck.parsers.keyed import KeyedParser
from configcheck.parsers.mounts.mountable import MountableFiles
from configcheck.parsers.registry import all_parsers, parsers_of, stable_facts

_ONLY_FOR_A_MANIFEST = {MountableFiles.name}


class HeadStart(Source):
    """It starts on the usual facts at once. A second probe reads what else turns out to be wanted."""

    def __init__(self, local: ViaLocal) -> None:
        super().__init__(local.request, local.connection)
        self._local = local
        # A plugin's script may be slow, so it runs only if it is wanted.
        ours = {name for name, (parser, *_) in all_parsers().items() if parser.__module__.startswith("configcheck.")}
        self._survey = Survey(local, local.select(), Wanted(stable_facts() & ours - _ONLY_FOR_A_MANIFEST))
        self._unused: Snapshot | None = Snapshot(self._survey.nodes, timestamp())
        self._probing = threading.Thread(target=follow, args=(self._survey, local.ways(self._survey), 1), daemon=True)
        self._probing.start()

    def close(self) -> None:
        self._survey.close()

    def select(self, may_be_gone: frozenset[str] = frozenset()) -> Selected:
        return self._local.select(may_be_gone)

    def observe(self, selected: Selected, wanted: Wanted, progress: Progress | None = None) -> Snapshot:
        snapshot, self._unused = self._unused, None
        if not snapshot:
            return self._local.observe(selected, wanted, progress)
        self._probing.join()
        (node,) = snapshot.nodes
        missing = frozenset(fact for fact in wanted.facts if parsers_of(fact) and not self._has(fact, wanted))
        if missing and not node.error:
            (more,) = self._local.observe(selected, replace(wanted, facts=missing)).nodes
            node.facts, node.error = node.facts | more.facts, more.error
            for caller, more_of_it in zip(node.workloads, more.workloads, strict=False):
                caller.facts = caller.facts | more_of_it.facts
        if progress:
            progress(1, 1)
        return snapshot

    def _has(self, fact: str, wanted: Wanted) -> bool:
        parser = parsers_of(fact)[0]
        keys = wanted.keys_of(fact)
        has_keys = not keys or (isinstance(parser, KeyedParser) and all(map(parser.always_reads, keys)))
        return has_keys and fact in self._survey.wanted.facts
