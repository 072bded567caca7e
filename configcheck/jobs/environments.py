"""The environments that a job's programs get in its GPU containers, also from an mpirun in another pod."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from configcheck.jobs.budget import Budget, TooMuchWork
from configcheck.jobs.command import ContainerStart
from configcheck.jobs.launch_in_image import Launch, launch_of
from configcheck.jobs.manifest import Json
from configcheck.jobs.nccl_conf import config_files, with_config_files
from configcheck.jobs.pods import PodGroup
from configcheck.jobs.shell.environment import Environment, Variable, anything, shown
from configcheck.jobs.shell.files import Unread
from configcheck.jobs.shell.runs import Likelihood, Run
from configcheck.jobs.surroundings import Surroundings

_MAX_PROGRAMS = 32
"""Of one container. Each becomes a workload on every candidate node."""
_JUDGING = 1500
"""The later cost of one workload, and of looking for a misspelling in one name that is like NCCL's."""


class Program(NamedTuple):
    container: Json
    name: str
    environment: Environment
    launch: Launch | None = None
    """What it starts with, if its image was read."""


def programs_of(groups: list[PodGroup], helpers: list[PodGroup], around: Surroundings) -> dict[PodGroup, list[Program]]:
    try:
        return _programs(groups, helpers, Budget(), around)
    except (TooMuchWork, RecursionError):
        lost = anything("the manifest's commands and variables are too large or complex to follow")
        return {
            group: [Program(group.containers[0], "", lost, Launch(lost, unseen=lost.why_changed))] for group in groups
        }


def _programs(
    groups: list[PodGroup], helpers: list[PodGroup], budget: Budget, around: Surroundings
) -> dict[PodGroup, list[Program]]:
    containers = {group: group.containers for group in groups}
    # Any container of a helper may be the one that runs mpirun.
    containers |= {
        helper: [each for each in helper.spec["containers"] if each.get("command") or each.get("args")]
        for helper in helpers
    }
    starts = [
        (group, each, ContainerStart(group, each, budget, around, around.image_of(each) if group in groups else None))
        for group in containers
        for each in containers[group]
    ]
    remote = [(group, run) for group, _, start in starts for run in start.runs if run.is_remote]
    owners = {id(group.owner) for group in groups}
    programs: dict[PodGroup, list[Program]] = {group: [] for group in groups}
    names: set[str] = set()
    for group, container, start in (each for each in starts if each[0] in programs):
        budget.spend(len(remote))
        ranks = [
            run
            for other, run in remote
            if other is not group
            and (other.owner is group.owner or (run.names_hosts and id(other.owner) not in owners))
        ]
        for count, (name, environment) in enumerate(_environments(group, start, ranks), 1):
            whole = with_config_files(environment, start, budget)
            new_names = {each for each in whole.variables.keys() - names if "CL" in each.upper()}
            names |= new_names
            budget.spend(
                _JUDGING * (1 + len(new_names)) + sum(30 + len(each.value) for each in whole.variables.values())
            )
            if count > _MAX_PROGRAMS:
                raise TooMuchWork
            programs[group].append(Program(container, name, whole, _launch(environment, start)))
    return programs


def _launch(environment: Environment, start: ContainerStart) -> Launch | None:
    if not start.files.image:
        return None
    changes = start.followed.libraries
    launch = launch_of(environment.copy(), start.mounts, changes.cached)
    launch.at_start, launch.user, launch.written = start.environment, start.user, frozenset(start.files.written)
    if changes.program:
        launch.not_yet = launch.not_yet or f"the command may change the job's libraries with {shown(changes.program)}"
        launch.knows_python &= not changes.of_python
    for path, content in config_files(environment, start):
        if isinstance(content, Unread):
            launch.environment.why_any_is_set = launch.environment.why_any_is_set or content.why
        elif content is not None:
            launch.config_files[path] = content
    return launch


def _environments(group: PodGroup, start: ContainerStart, ranks: list[Run]) -> Iterator[tuple[str, Environment]]:
    own = [run for run in start.runs if not run.is_remote]
    layers = [(rank.program, run.environment, top) for rank in ranks for top in [_passed(rank, start)] for run in own]
    # Where mpirun starts the ranks, the container's own command only waits for them.
    layers += [
        (run.program, run.environment, Environment()) for run in own if not ranks or run.likelihood >= Likelihood.PYTHON
    ]
    if group.count > 1:
        remote = (run for run in start.runs if run.is_remote and run.names_hosts)
        layers += [(f"{run.program} on other nodes", start.environment, run.environment) for run in remote]
    for (program, base, top), tasks in product(layers, group.pods.task_environments or [{}]):
        of_tasks = Environment({name: Variable(value) for name, value in tasks.items()})
        yield program or "tasks", base.under(top).under(of_tasks)


def _passed(rank: Run, start: ContainerStart) -> Environment:
    for path in rank.unseen_scripts:
        if start.files.read(path, start.environment, is_script=False) is not None:
            return anything(f"mpirun starts {shown(path)}, which the workers mount and the launcher does not")
    return rank.environment
