"""Describes the facts and the rules, from their own docstrings."""

from configcheck.parsers.registry import FAMILIES, all_parsers
from configcheck.rules.run import RULES


def fact_rows() -> list[tuple[str, str, str, str]]:
    """Name, scope, how values compare, description."""
    rows = [
        (name, "both" if len(parsers) > 1 else parsers[0].scope.value, parsers[0].kind.value, _summary(parsers[0]))
        for name, parsers in all_parsers().items()
    ]
    return rows + [
        (f"{name}.NAME", family.scope.value, family.kind.value, _summary(family)) for name, family in FAMILIES.items()
    ]


def rule_rows() -> list[tuple[str, str, str, str, str]]:
    """Name, status, when it fires, fix, source."""
    return [(f"rule.{rule.name}", rule.status.value, _summary(rule), rule.fix, rule.source) for rule in RULES]


def _summary(described: object) -> str:
    return " ".join((described.__doc__ or "").partition("\n\n")[0].split())
