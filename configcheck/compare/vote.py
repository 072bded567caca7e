"""The vote on one fact among peers. It decides only what the members that were not read could not overturn."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field, replace

from configcheck.compare.advice import Baseline, if_ahead
from configcheck.compare.observations import fix_for
from configcheck.compare.parts import ABSENT, NO_SUCH_DEVICE, NOT_LOOKED_FOR, Observation, Part, Parts
from configcheck.compare.questions import OLDER_THAN_FACT, unknown
from configcheck.compare.taken import cannot_tell
from configcheck.model.facts import Unknown
from configcheck.model.report import Finding, Status
from configcheck.model.snapshot import NodeSnapshot, WorkloadSnapshot
from configcheck.parsers.sameness import parser_for

Member = tuple[NodeSnapshot, WorkloadSnapshot | None]

_NO_QUORUM_FIX = "Make the other peers readable, or leave them out of the selection."
_SPLIT_FIX = "Decide which side is right, and put it in a golden."


@dataclass
class Side:
    """Members that have the very same fact, and so get the same findings."""

    parts: Parts
    members: list[Member]
    findings: list[Finding] = field(default_factory=list)


@dataclass(frozen=True)
class Missing:
    """The peers that cast no vote."""

    unread: int = 0
    too_old: int = 0
    """Their snapshots are older than the fact."""
    out_of_view: int = 0
    """Pods may have taken the devices that the fact is about."""
    possible: int = 0
    """Nodes whose workloads are not known. They may run a member of the job, or they may not."""


def vote(name: str, sides: list[Side], missing: Missing, in_workload: bool) -> None:
    """Adds each side's findings."""
    unread = [(side, seen) for side in sides if isinstance(seen := side.parts.get(Part(name)), Unknown)]
    readable = [side for side in sides if not isinstance(side.parts.get(Part(name)), Unknown)]
    total, failed = _size(readable), _size([side for side, _ in unread])
    for side, seen in unread:
        side.findings.append(_unread(name, seen, in_workload, on_all_sides=not total and failed > missing.unread))
    missing = replace(missing, unread=missing.unread + failed)
    holders: dict[Part, list[Side]] = defaultdict(list)
    for side in readable:
        for part in side.parts:
            holders[part].append(side)
    for part, having in holders.items():
        lacking = total - _size(having)
        older = [side for side in having if side.parts[part] is NOT_LOOKED_FOR]
        # Where most lack a part, only those that have it get a finding. Or each one's own setting would cost all.
        voters = having if 2 * lacking > total + missing.unread + missing.too_old + missing.possible else readable
        votes = [(side, seen) for side in voters if (seen := side.parts.get(part, ABSENT)) is not NO_SUCH_DEVICE]
        only_one_has_the_device = len(votes) < len(voters) and _size([side for side, _ in votes]) == 1
        if not only_one_has_the_device or missing.unread:
            votes = [(side, seen) for side, seen in votes if seen is not NOT_LOOKED_FOR]
            uncast = replace(missing, too_old=missing.too_old + _size(older)) if older else missing
            _vote_on_part(part, votes, lacking if voters is having else 0, uncast, in_workload)
    # The peers that were not read may have parts that none of these has.
    silent = _no_quorum(name, [total], missing) or Finding(name, Status.MATCH)
    for side in readable:
        side.findings = list(dict.fromkeys(side.findings)) or [silent]
        uncast_parts = (part for part, seen in side.parts.items() if seen is NOT_LOOKED_FOR)
        side.findings += (Finding(part.name, Status.SKIPPED, reason=OLDER_THAN_FACT) for part in uncast_parts)


def _vote_on_part(
    part: Part, votes: list[tuple[Side, Observation | Unknown]], lacking: int, missing: Missing, in_workload: bool
) -> None:
    counts: Counter[Hashable] = Counter({ABSENT.key: lacking} if lacking else {})
    texts: dict[Hashable, str] = {}
    for side, seen in votes:
        if isinstance(seen, Observation):
            counts[seen.key] += len(side.members)
            text = "absent" if seen.text is None else seen.text
            texts[seen.key] = min(text, texts.get(seen.key, text))
    ranked = sorted(counts, key=lambda key: (-counts[key], texts.setdefault(key, "absent")))
    total, where = counts.total(), f" on {part.devices}" if part.devices else ""
    tally = "; ".join(f"{counts[key]} with {texts[key]}" for key in ranked[:4])
    failed = _size([side for side, seen in votes if isinstance(seen, Unknown)])
    undecided = _no_quorum(part.name, [counts[key] for key in ranked], replace(missing, unread=missing.unread + failed))
    if undecided and len(ranked) > 1:
        undecided = replace(undecided, reason=f"{undecided.reason}; they disagree{where}: {tally}")

    def judge(seen: Observation | Unknown) -> Finding:
        if isinstance(seen, Unknown):
            return _unread(part.name, seen, in_workload, on_all_sides=not total and failed > missing.unread)
        if undecided:
            return undecided
        usual = ranked[0]
        if len(ranked) > 1 and counts[usual] == counts[ranked[1]]:
            reason = f"an even split{where}, with no majority: {tally}"
            return Finding(
                part.name, Status.DRIFT, None, None, texts[seen.key], seen.source, _SPLIT_FIX, reason, split=True
            )
        if seen.key == usual:
            return Finding(part.name, Status.MATCH, None, texts[usual], seen.text, seen.source)
        reason = f"{counts[usual]} of {total} peers have {texts[usual]}{where}"
        ahead = if_ahead(part.name, seen.text, texts[usual], in_workload, Baseline.PEERS)
        fix = ahead or fix_for(part.name, in_workload, seen.source, usual == ABSENT.key)
        return Finding(part.name, Status.DRIFT, None, texts[usual], seen.text, seen.source, fix, reason)

    for side, seen in votes:
        side.findings.append(judge(seen))


def _no_quorum(name: str, counts: list[int], missing: Missing) -> Finding | None:
    """The finding for all voters, if the votes that are missing could change the result. The largest count is first."""
    first, second, *_ = *counts, 0, 0
    unread = missing.unread + (missing.possible if second else 0)
    if unread and first - second <= unread:
        total = sum(counts)
        reason = f"only {total} of {total + unread} peers could be read, which is too few to tell what is usual"
        reason = "none of its peers could be read" if total == 1 else reason
        return Finding(name, Status.UNKNOWN, hint=_NO_QUORUM_FIX, reason=reason)
    if missing.out_of_view and first - second <= unread + missing.out_of_view:
        return replace(cannot_tell(name), required=bool(second))
    if missing.too_old and first - second <= unread + missing.too_old:
        return Finding(name, Status.SKIPPED, reason="its peers' snapshots are older than this fact")
    return None


def _unread(name: str, seen: Unknown, in_workload: bool, on_all_sides: bool) -> Finding:
    parser = parser_for(name, in_workload)
    return replace(unknown(name, None, seen.reason), required=not (on_all_sides and parser and parser.best_effort))


def _size(sides: list[Side]) -> int:
    return sum(len(side.members) for side in sides)
