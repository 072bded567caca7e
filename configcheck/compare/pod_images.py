"""Which workloads of a job should run one image, and which digests are of one image."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from configcheck.compare.parts import Observation, Part, Parts, observation_of
from configcheck.model.facts import Fact, Found, Unknown, text_of
from configcheck.model.pod_image import IMAGE_DIGEST, PodImage
from configcheck.model.snapshot import NodeSnapshot, WorkloadSnapshot

_Member = tuple[NodeSnapshot, WorkloadSnapshot | None]
_NO_DIGEST = Unknown("its node gives only a local ID of the image, which cannot be compared with a registry's digest")


def by_role(members: list[_Member], same_roles: Sequence[str] = ()) -> list[list[_Member]]:
    """A launcher or a head may have an image of its own. Roles that ask for one image must get the same."""
    seen = [workload.facts.get(IMAGE_DIGEST) if workload else None for _, workload in members]
    images = {id(fact): PodImage.of(fact) for fact in seen if isinstance(fact, Found)}
    links = [[("role", image.role), ("image", image.requested)] for image in images.values()]
    group_of = _connected([*links, [("role", role) for role in same_roles]])
    groups: dict[Hashable, list[_Member]] = defaultdict(list)
    for member, fact in zip(members, seen, strict=True):
        groups[group_of["role", images[id(fact)].role] if id(fact) in images else None].append(member)
    unplaced = groups.pop(None, [])
    largest, *others = sorted(groups.values(), key=len, reverse=True) or [[]]
    return [largest + unplaced, *others]


def by_image(facts: Sequence[Fact]) -> list[Parts]:
    found = [(text_of(fact.value), PodImage.of(fact)) for fact in facts if isinstance(fact, Found)]
    image_of = _connected([digest, *image.same_as] for digest, image in found)
    from_registry = {image_of[digest] for digest, image in found if not image.is_local or image.same_as}

    def observed(fact: Fact) -> Observation | Unknown:
        if not isinstance(fact, Found):
            return observation_of(IMAGE_DIGEST, fact, in_workload=True)
        image = image_of[digest := text_of(fact.value)]
        return _NO_DIGEST if from_registry and image not in from_registry else Observation(image, digest, fact.source)

    return [{Part(IMAGE_DIGEST): observed(fact)} for fact in facts]


def _connected(links: Iterable[Iterable[Hashable]]) -> dict[Hashable, frozenset[Hashable]]:
    """For each name, all names that some chain of links joins it with."""
    groups: dict[Hashable, frozenset[Hashable]] = {}
    for link in map(frozenset, links):
        joined = link.union(*(groups.get(name, ()) for name in link))
        groups |= dict.fromkeys(joined, joined)
    return groups
