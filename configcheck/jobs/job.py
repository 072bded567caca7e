"""Reads a manifest as one job: the groups of pods that need GPU nodes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from configcheck.errors import ConfigcheckError
from configcheck.jobs.environments import Program, programs_of
from configcheck.jobs.kinds.base import Pods, job_kinds
from configcheck.jobs.kinds.unknown import pods_of_unknown_kind
from configcheck.jobs.manifest import Json, Manifest, is_kind, name_of, namespace_of, objects_in, well_formed
from configcheck.jobs.pods import PodGroup, pod_group
from configcheck.jobs.references import Fetch, References
from configcheck.jobs.surroundings import Surroundings
from configcheck.text.display import clip

MAX_POD_GROUPS = 1000


@dataclass(frozen=True)
class Job:
    manifest: Manifest
    references: References
    groups: list[PodGroup]
    """Those that ask for GPUs. If none does, all of them, because a privileged pod needs no request."""
    helpers: list[PodGroup]
    """The others, such as an MPI launcher."""

    def programs_in(self, around: Surroundings) -> dict[PodGroup, list[Program]]:
        """What runs in each group's GPU containers."""
        with well_formed(self.manifest.origin):
            return programs_of(self.groups, self.helpers, around)

    @cached_property
    def on_any_node(self) -> tuple[dict[PodGroup, list[Program]], frozenset[str]]:
        """The same with nothing but the manifest, and the paths on a node that could tell more."""
        around = Surroundings()
        return self.programs_in(around), frozenset(around.missing)

    @property
    def notes(self) -> list[str]:
        """What could not be found or counted."""
        notes = (
            f"{group.title}: {note}" for group in self.groups for note in (group.pods.note, *group.claims.notes) if note
        )
        unchecked = (
            f"{helper.title} asks for {resource}, and was not checked"
            for helper in self.helpers
            for resource in helper.other_accelerators
        )
        return list(dict.fromkeys([*notes, *unchecked]))


def read_job(manifest: Manifest, namespace: str = "default", fetch: Fetch | None = None) -> Job:
    """`fetch` gets what the job refers to and the manifest lacks. Without it, nothing outside the manifest is read."""
    return read_with(manifest, References([], namespace, namespace, fetch))


def read_with(manifest: Manifest, references: References) -> Job:
    """Like `read_job`, and keeps the answers that `references` has from the cluster."""
    with well_formed(manifest.origin):
        references = replace(references, objects=list(objects_in(manifest.documents)))
        places = [f'{manifest.origin}: {each.get("kind")} "{name_of(each)}"' for each in references.objects]
    groups = []
    for place, owner in zip(places, references.objects, strict=True):
        own = replace(references, namespace=namespace_of(owner) or references.default_namespace)
        with well_formed(clip(place, 300)):
            for pods in _pods(owner, own):
                groups.append(pod_group(owner, pods, own))
                if len(groups) > MAX_POD_GROUPS:
                    raise ConfigcheckError(
                        f"{manifest.origin}: too large: the limit is {MAX_POD_GROUPS:,} pod templates"
                    )
    if not groups:
        kinds = clip(", ".join(sorted({str(each.get("kind")) for each in references.objects})), 200) or "nothing"
        raise ConfigcheckError(f"{manifest.origin}: no pods to gate: it holds {kinds}; give the job's own manifest")
    with_gpus = [group for group in groups if group.uses_gpus] or groups
    return Job(manifest, references, with_gpus, [group for group in groups if group not in with_gpus])


def _pods(owner: Json, references: References) -> Iterator[Pods]:
    kind = next((kind for kind in job_kinds() if is_kind(owner, kind.group, kind.kind)), None)
    return kind.pods(owner, references) if kind else pods_of_unknown_kind(owner)
