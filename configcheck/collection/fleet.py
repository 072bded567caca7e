"""Chooses the source that a request asks for."""

from typing import Self

from configcheck.collection.connection import Connection
from configcheck.collection.request import Request
from configcheck.collection.sources.base import Source
from configcheck.collection.sources.files import Files
from configcheck.collection.sources.job import source_of_job
from configcheck.collection.sources.kubernetes import ViaAgent, ViaAuto, ViaExec, ViaPod
from configcheck.collection.sources.logins import ViaGcloud, ViaSsh
from configcheck.collection.sources.own_place import OwnPlace, ViaLocal, ViaSrun
from configcheck.collection.targets import Targets

SOURCES: tuple[type[Source], ...] = (Files, ViaSsh, ViaGcloud, ViaLocal, ViaSrun, ViaAgent, ViaExec, ViaPod, ViaAuto)
"""The first that is asked for is used."""


class Fleet:
    """A request, its connection and its source. Leaving the `with` block closes the connection."""

    def __init__(self, targets: Targets) -> None:
        self.targets = targets
        self.request = Request.of(targets)
        self.connection = Connection(targets)
        self.cluster = self.connection.cluster
        if self.request.job:
            self.source = source_of_job(self.request, self.connection, _source_for)
        else:
            self.source = _source_for(self.request, self.connection)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.connection.close()


def _source_for(request: Request, connection: Connection) -> Source:
    return next(kind for kind in SOURCES if kind.is_asked_for(request))(request, connection)


def narrows_nodes(targets: Targets) -> bool:
    """Whether the options pick some nodes of the cluster, so that a manifest or a machine type need not."""
    own_place = any(targets.via == kind.via for kind in SOURCES if issubclass(kind, OwnPlace))
    return bool(targets.nodes or targets.selector or targets.partition or targets.job or own_place)
