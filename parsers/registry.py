"""All parsers: ours, and those that installed packages add."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path

from configcheck.errors import ConfigcheckError
from configcheck.model.facts import Fact
from configcheck.model.observations import LOG
from configcheck.model.snapshot import REVISION, Holder
from configcheck.model.values import Kind
from configcheck.parsers.base import Observer, Parser, Scope, Wanted
from configcheck.parsers.keyed import KeyedParser
from configcheck.system import plugins

ENTRY_POINT_GROUP = "configcheck.parsers"
_ORDER = ("host", "gpu", "rdma", "nccl", "datapath", "workload")
"""Facts are shown in the order of these folders. Those of any other folder come last."""


@cache
def all_parsers() -> dict[str, tuple[Parser, ...]]:
    """Each fact's parsers: two for a fact of both scopes.

    A plugin keeps its name if a later release of ours takes that name too.
    """
    others = sorted({path.parent.name for path in Path(__file__).parent.glob("[a-z]*/*.py")}.difference(_ORDER))
    packages = (f"configcheck.parsers.{folder}" for folder in (*_ORDER, *others))
    found = (parser for package in packages for parser in plugins.ours(package, Parser, REVISION))
    ours = _by_name(parser for parser in found if not isinstance(parser, Observer))
    installed = _by_name(plugins.installed(ENTRY_POINT_GROUP, "parser", _checked))
    for name, parsers in installed.items():
        always_ours = name in ours and ours[name][0].since == 1
        if always_ours or len({parser.scope for parser in parsers}) < len(parsers):
            raise ConfigcheckError(f'an installed parser takes the name "{name}", which is in use')
    return ours | installed


def _by_name(parsers: Iterable[Parser]) -> dict[str, tuple[Parser, ...]]:
    named: dict[str, tuple[Parser, ...]] = {}
    for parser in parsers:
        named[parser.name] = tuple(sorted((*named.get(parser.name, ()), parser), key=lambda each: each.scope))
    return named


def _checked(parser: object) -> Parser:
    if not isinstance(parser, Parser) or not re.fullmatch(r"[A-Za-z]\w*", parser.name) or not parser.script:
        raise TypeError("it must be a Parser with a one-word name and a script")
    parser.scope = Scope(parser.scope)
    return parser


@cache
def families() -> dict[str, KeyedParser]:
    """The keyed facts whose entries are named FACT.KEY."""
    return {
        name: parser
        for name, (parser, *_) in all_parsers().items()
        if isinstance(parser, KeyedParser) and parser.kind is not Kind.NAMES
    }


@lru_cache(maxsize=4096)
def parsers_of(name: str) -> tuple[Parser, ...]:
    """The parsers of a fact or of FACT.KEY; none if there is no such fact."""
    family, dot, key = name.partition(".")
    if not dot:
        return all_parsers().get(name) or _observers(name)
    return (parser,) if (parser := families().get(family)) and parser.may_read(key) else ()


def added_in(name: str) -> int:
    """The snapshot revision that added a fact. One that a source adds, such as the GPUs of Slurm's tasks, has 1."""
    return next((parser.since for parser in parsers_of(name)), 1)


def _observers(name: str) -> tuple[Parser, ...]:
    parsers = (parser for parsers in all_parsers().values() for parser in parsers)
    return tuple({each.scope: each for parser in parsers for each in parser.made_from if each.name == name}.values())


def fact_of(holder: Holder, name: str) -> Fact:
    """A fact, or the entry FACT.KEY of a keyed one."""
    family, dot, key = name.partition(".")
    if dot and name not in holder.facts and family in families():
        return families()[family].entry(holder.fact(family), key)
    return holder.fact(name)


def wanting(names: Iterable[str]) -> Wanted:
    """What to collect to have these facts and entries. No probe reads a log."""
    keys: dict[str, set[str]] = {}
    for family, _, key in (name.partition(".") for name in names if name != LOG):
        keys.setdefault(family, set()).update([key] if key else [])
    named = {family: frozenset(own) for family, own in keys.items() if own}
    return Wanted(frozenset(keys), named, needs_workloads=False)


def parsers_in(scope: Scope, facts: frozenset[str]) -> list[Parser]:
    """The parsers of these facts, and of what they are made from."""
    asked = [parser for name, parsers in all_parsers().items() if name in facts for parser in parsers]
    asked = [parser.probed_as or parser for parser in asked]
    inputs = [each for parser in asked for each in parser.made_from]
    return list({parser.name: parser for parser in (*asked, *inputs) if parser.scope is scope}.values())


def stable_facts() -> frozenset[str]:
    """What a snapshot holds unless it is asked for more or less."""
    return frozenset(name for name, parsers in all_parsers().items() if not parsers[0].volatile)
