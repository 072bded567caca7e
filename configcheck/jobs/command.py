"""A container's command and environment, as the kubelet will make them."""

import re
from typing import TYPE_CHECKING

from configcheck.jobs.budget import STEP, Budget
from configcheck.jobs.fields import nested, text
from configcheck.jobs.manifest import Json
from configcheck.jobs.mounts import Mounts
from configcheck.jobs.pods import PodGroup
from configcheck.jobs.shell.environment import FOLDER, UNKNOWN, Environment, NotUnderstood, Variable, anything
from configcheck.jobs.shell.files import Files
from configcheck.jobs.shell.known_programs import MPIRUN
from configcheck.jobs.shell.programs import Container
from configcheck.jobs.shell.runs import Likelihood, Run, likeliest
from configcheck.jobs.surroundings import Surroundings
from configcheck.kube.declared_env import declared_environment

if TYPE_CHECKING:
    from configcheck.images.image import Image

_REFERENCE = re.compile(r"\$\$|\$\(([^)$]+)\)")
_ADDED_LATER = re.compile(r"[A-Z_][A-Z0-9_]*")
"""Operators and the kubelet add variables such as RANK. Any other $(text) is left for the shell to run."""
_COMMAND = ("command", "args")


def environment_of(image: "Image", declared: Environment, *, is_whole: bool, secret: str = "") -> Environment:
    """The pod's variables replace the image's. `is_whole` is False if a part of the pod's spec is not known."""
    own = {name: Variable(value, from_command=False, in_image=True) for name, value in image.env.items()}
    environment = Environment(own, why_any_is_set=declared.why_any_is_set, has_image=is_whole and not secret)
    if why := declared.why_any_is_set or secret:  # Such a source is taken to leave PATH and the like alone.
        environment.forget([name for name in own if name.startswith("NCCL_")], why)
    folder = declared.variables.get(FOLDER, Variable("")).value or image.workdir or "/"
    environment.variables |= declared.variables | {FOLDER: Variable(folder)}
    return environment


def _secret_of(container: Json) -> str:
    """Why a Secret may hold settings."""
    sources = (each for each in nested(container, "envFrom") if "NCCL_".startswith(text(each.get("prefix"))[:5]))
    names = (nested(each, "secretRef").get("name") for each in sources if each.get("secretRef"))
    return next((f'the Secret "{name}" may set it, and Secrets are never read' for name in names), "")


class ContainerStart:
    def __init__(
        self, group: PodGroup, container: Json, budget: Budget, around: Surroundings, image: "Image | None"
    ) -> None:
        self._group, self._budget = group, budget
        declared = declared_environment(container, self._config_map, budget.spend)
        budget.spend(STEP + 20 * (len(declared.values) + len(declared.unknowable)))
        variables = {name: Variable(value, from_command=False) for name, value in declared.values.items()}
        variables |= {name: Variable(UNKNOWN, why, from_command=False) for name, why in declared.unknowable.items()}
        variables[FOLDER] = Variable(text(container.get("workingDir")))
        self.environment = Environment(variables, why_any_is_set=declared.opaque)
        """Before the command changes it."""
        command, arguments = ([self._expanded(text(word)) for word in _listed(container.get(key))] for key in _COMMAND)
        if image:
            self.environment = environment_of(
                image, self.environment, is_whole=group.pods.is_whole, secret=_secret_of(container)
            )
            if not command:
                command, arguments = list(image.entrypoint), arguments or list(image.command)
        users = (nested(each, "securityContext").get("runAsUser") for each in (container, group.spec))
        self.user = next((text(user) for user in users if user is not None), "")
        self.mounts = Mounts(group.spec, container, self._config_map, budget, around)
        self.files = Files(self.mounts, image)
        self.followed = Container(self.files, budget, forwards_all=group.pods.forwards_environment)
        self.runs = self._runs(command + arguments)
        """Those that may be the job. At least one of them is in this container."""

    def _runs(self, words: list[str]) -> list[Run]:
        container = self.followed
        try:
            container.start(_as_started(words), self.environment.copy())
        except NotUnderstood as error:
            container.runs = [Run("", self.environment.under(anything(str(error))), Likelihood.LAUNCHER)]
        local = likeliest([run for run in container.runs if not run.is_remote], self._budget)
        ranks = likeliest([run for run in container.runs if run.is_remote], self._budget)
        unread = (run.environment.why_changed for run in local if run.environment.why_any_is_set)
        is_launcher = "launcher" in self._group.role.lower() or MPIRUN.search(" ".join(words))
        if is_launcher and not ranks and (why := max(unread, default="")):  # What was not read may run mpirun.
            ranks = [Run("", anything(why), Likelihood.LAUNCHER, is_remote=True, names_hosts=True)]
        return local + ranks

    def _config_map(self, name: str) -> dict[str, str] | str | None:
        references = self._group.references
        asked = len(references.answers)
        data = references.config_map(name)
        requests = len(references.answers) - asked
        size = sum(map(len, data.values())) if isinstance(data, dict) else 0
        keys = len(data) if isinstance(data, dict) else 0
        self._budget.spend(STEP + 10 * (len(references.objects) + keys) + requests * (400 * STEP + size))
        return data

    def _expanded(self, word: str) -> str:
        """The kubelet replaces $(NAME) before any shell sees it."""

        def value(match: re.Match[str]) -> str:
            if match[1] and match[1] not in self.environment.variables and not _ADDED_LATER.fullmatch(match[1]):
                return match[0]
            result = self.environment.value(match[1]) if match[1] else "$"
            self._budget.spend(len(result))
            return result

        self._budget.spend(len(word))
        return _REFERENCE.sub(value, word)


def _listed(words: object) -> list[object]:
    return words if isinstance(words, list) else [words] if words else []


def _as_started(command: list[str]) -> list[str]:
    """Args that begin with `-c` or with a whole command line go to a shell, which is the image's entrypoint."""
    if command and re.fullmatch(r"-[a-z]*c", command[0]):
        return ["bash", *command]
    if not command or command[0].startswith("-"):
        return ["entrypoint", *command] if command else ["true"]
    return ["bash", "-c", " ".join(command)] if re.search(r"\s", command[0]) else command
