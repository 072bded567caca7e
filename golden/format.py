"""The golden file's shape. `golden schema` prints it as JSON Schema."""

from datetime import date
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

Level = Literal["ignore", "warn", "fail"]
OPERATORS = ("value", "equals", "oneOf", "range", "wildcard", "regex", "contains", "absent", "present")


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", alias_generator=to_camel, defer_build=True)

    @classmethod
    def keys(cls) -> list[str]:
        return [to_camel(name) for name in cls.model_fields]


class CheckSpec(Part):
    """The long form of a check. Every condition that it gives must hold."""

    value: str | None = Field(None, description="Anything that the short form takes.")
    equals: str | None = Field(None, description="Exactly this, never read as a range or a wildcard.")
    one_of: list[str] | None = Field(None, min_length=1, description="Any one of these short forms.")
    range: str | None = Field(None, description="Bounds that all hold, such as >=550.90.07,<580.")
    wildcard: str | None = Field(None, description="A pattern in which * stands for any text.")
    regex: str | None = Field(None, description="A Python regular expression for the whole value.")
    contains: str | list[str] | None = Field(None, description="Elements of a path or of a comma list.")
    absent: bool | None = Field(None, description="The fact must not be there.")
    present: bool | None = Field(None, description="The fact must be there, with any value.")
    optional: bool | None = Field(None, description="The check also holds if the fact is absent.")
    recommended: str | None = Field(None, description="A stricter short form; missing it only warns.")
    severity: Literal["warn", "fail"] | None = Field(None, description="warn is shown and does not fail.")
    scope: Literal["node", "workload"] | None = Field(
        None, description="node or workload: narrows a fact of both scopes."
    )


Checks = dict[str, CheckSpec | None]


class AlternativeSpec(Part):
    """Facts and settings that belong together."""

    name: str | None = None
    facts: Checks | None = None
    nccl_configs: Checks | None = None


class WaiverSpec(Part):
    """Accepts a known drift until a date."""

    fact: str = Field(description="A fact, ncclConfigs.NAME or rule.NAME.")
    nodes: str | list[str] | None = Field(None, description="Names or hostlists.")
    selector: str | dict[str, str] | None = Field(None, description="A label selector.")
    reason: str = Field(min_length=1, description="Shown with the finding.")
    expires: date = Field(description="The last day, in UTC, on which the waiver counts.")


class SourceSpec(Part):
    """Where the values were published."""

    url: str
    commit: str | None = None


class GoldenSpec(Part):
    """A configcheck golden."""

    model_config = ConfigDict(title="configcheck golden")

    schema_version: Literal["1"] | None = Field(None, description="1.")
    name: str | None = Field(None, description="Shown in reports. Left out, it is the file's name.")
    description: str | None = Field(None, description="One line, shown by `golden list`.")
    sources: list[SourceSpec] | None = Field(None, description="Where the values were published.")
    extends: str | None = Field(None, description="A golden to start from. null removes an inherited key.")
    match: dict[str, str | list[str] | None] | None = Field(None, description="Node labels that it is for.")
    facts: Checks | None = Field(None, description="A check for each fact.")
    nccl_configs: Checks | None = Field(None, description="A check for each setting of a workload.")
    extra_nccl_configs: Level | None = Field(
        None, description="For settings not named here: ignore, warn (default) or fail."
    )
    any_of: list[AlternativeSpec] | None = Field(None, description="Sets of which one must hold whole.")
    rules: dict[str, Level | None] | None = Field(None, description="For each rule named: ignore, warn or fail.")
    waivers: list[WaiverSpec] | None = Field(None, description="Known drift that is accepted for now.")


def json_schema() -> dict[str, Any]:
    """The schema for editors, which see the short forms, and see numbers and booleans where we read text."""
    schema = GoldenSpec.model_json_schema()
    scalar = {"type": ["string", "number", "boolean"]}

    def loosen(node: Any) -> Any:
        if node == {"$ref": "#/$defs/CheckSpec"}:
            return {"anyOf": [node, scalar, {"type": "array", "items": scalar, "minItems": 1}]}
        if node == {"type": "string"}:
            return scalar
        if isinstance(node, dict):
            return {"enum": [1, "1"]} if node.get("const") == "1" else {key: loosen(item) for key, item in node.items()}
        return [loosen(item) for item in node] if isinstance(node, list) else node

    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **loosen(schema)}
