"""The agent's view of its node's workloads, which it keeps up to date between probes of the node."""

import logging
import threading
import time
from contextlib import closing
from dataclasses import replace

from configcheck.collection.fleet import Fleet
from configcheck.collection.listing import Listing
from configcheck.model.facts import Unknown
from configcheck.model.settings import SETTINGS
from configcheck.model.snapshot import REVISION, NodeSnapshot
from configcheck.parsers.base import Scope, Wanted
from configcheck.parsers.registry import parsers_in
from configcheck.parsers.workload.from_node import NodeProbe, NodeReading
from configcheck.services.agent_processes import Activity, ProcessWatch
from configcheck.transports.base import TransportError, whole_output
from configcheck.transports.command import Local

log = logging.getLogger(__name__)

LOOK_SECONDS = 4.0
_LISTING_LAG_SECONDS = 30
"""A pod's status names a container some time after its process has started."""
_MAX_REUSES = 2
"""While no process changes, only a workload's files can. So most probes of the node keep the last reading."""


class AgentWorkloads:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._node = NodeSnapshot(fleet.request.names[0])
        self._watch = ProcessWatch(fleet.request.root)
        self._activity = self._at_last_read = Activity()
        self._list_until = 0.0
        self._read_ids: list[str] = []
        self._warned = False
        self._last: tuple[Wanted, NodeSnapshot] | None = None
        self._reuses = 0

    def start_watching(self) -> None:
        """In a thread, because a read of a stuck process's maps may never end, and the node's facts must not wait."""

        def watch() -> None:
            while True:
                activity = self._watch.look()
                if activity.containers != self._activity.containers:
                    self._list_until = time.monotonic() + _LISTING_LAG_SECONDS
                self._activity = activity
                time.sleep(LOOK_SECONDS)

        threading.Thread(target=watch, daemon=True).start()

    def have_changed(self, wanted: Wanted) -> bool:
        if self._activity.gpu_processes != self._at_last_read.gpu_processes:
            return True
        return time.monotonic() < self._list_until and self._list(wanted).ids_on(self._node) != self._read_ids

    def added_to(self, node: NodeSnapshot, wanted: Wanted) -> NodeSnapshot:
        """The node with its workloads: the last ones if they still hold, and else a new reading."""
        if self._last and self._last[0] == wanted and self._reuses < _MAX_REUSES and not self.have_changed(wanted):
            self._reuses += 1
            read = self._last[1]
        else:
            read, self._reuses = self._read(wanted), 0
            unread = any(isinstance(workload.facts.get(SETTINGS), Unknown) for workload in read.workloads)
            whole = not (read.unlisted or self._warned or unread)
            self._last = (wanted, read) if whole else None
        return replace(node, workloads=read.workloads, unlisted=read.unlisted, ignored=read.ignored)

    def _read(self, wanted: Wanted) -> NodeSnapshot:
        """No program of the node runs for this, so neither does nvidia-smi."""
        node = NodeSnapshot(self._node.name, revision=REVISION)
        self._at_last_read = self._activity
        listing, timeout = self._list(wanted), self._fleet.targets.timeout
        ids = self._read_ids = listing.ids_on(node)
        probe = NodeProbe([], parsers_in(Scope.WORKLOAD, wanted.facts), wanted, timeout)
        try:
            with closing(Local(self._fleet.request.root, sudo=False)) as transport, whole_output():
                output = transport.run(node, lambda root: probe.script(root, ids, others=True), timeout)
                reading = probe.parse(output, node.name)
        except TransportError as error:
            reading = NodeReading(unlisted=f"the agent could not read the workloads: {error}")
        if reading.blind:
            return replace(node, ignored=f"the agent cannot read workloads: {reading.blind}")
        listing.join(node, reading)
        # Readers list the pods themselves, and so learn of any container that is missing here.
        return replace(node, unlisted=reading.unlisted, ignored="")

    def _list(self, wanted: Wanted) -> Listing:
        listing = Listing(self._fleet.source, parsers_in(Scope.WORKLOAD, wanted.facts))
        listing.read([self._node], wanted, from_cache=True)
        if listing.problem and not self._warned:
            log.warning("a container is published only once it has a GPU process, because %s", listing.problem)
        self._warned = bool(listing.problem)
        return listing
