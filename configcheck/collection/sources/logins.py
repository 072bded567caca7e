"""`--via ssh` and `gcloud`. They need Kubernetes only if the user asks for pods or labels."""

import os
from abc import abstractmethod

from configcheck.collection.request import Request
from configcheck.collection.sources.live import Live
from configcheck.collection.ways.container_exec import ContainerExec
from configcheck.collection.ways.probe import probe_way
from configcheck.collection.ways.route import Survey, Way
from configcheck.defaults import GCLOUD_PARALLEL
from configcheck.transports.base import Transport
from configcheck.transports.command import Gcloud, Ssh


class _Login(Live):
    takes_partition = True

    @property
    def lists_pods(self) -> bool:
        targets = self.targets
        asked = targets.kubeconfig or targets.context or self.request.pods or targets.container
        return (bool(asked) and not self.request.slurm_job) or targets.workloads_via == "exec"

    def ways(self, survey: Survey) -> list[Way]:
        if self.lists_pods:
            survey.list_pods()
        return [probe_way(survey, lambda node: survey.transport(self._open)), ContainerExec(survey)]

    @abstractmethod
    def _open(self) -> Transport: ...


class ViaSsh(_Login):
    via = "ssh"

    @classmethod
    def is_implied(cls, request: Request) -> bool:
        return bool(request.targets.ssh_config)

    def _open(self) -> Transport:
        return Ssh(self.request.root, self.targets.sudo, os.fspath(self.targets.ssh_config or ""))


class ViaGcloud(_Login):
    via = "gcloud"
    parallel = GCLOUD_PARALLEL

    @classmethod
    def is_implied(cls, request: Request) -> bool:
        return bool(request.targets.project or request.targets.zone)

    def _needs_node_objects(self) -> bool:
        """Their labels say each node's zone."""
        return super()._needs_node_objects() or (not self.targets.zone and self.connection.has_credentials())

    def _open(self) -> Transport:
        return Gcloud(self.request.root, self.targets.sudo, self.targets.project, self.targets.zone)
