"""The files that a manifest shows of a volume: those of its ConfigMaps."""

import posixpath

from configcheck.jobs.budget import STEP, Budget
from configcheck.jobs.fields import nested, text
from configcheck.jobs.manifest import Json
from configcheck.jobs.shell.files import Unread
from configcheck.kube.declared_env import ConfigMaps


def files_of(volume: Json, config_maps: ConfigMaps, budget: Budget) -> tuple[dict[str, str | Unread], Unread | None]:
    """The volume's files by path, and why it may have more."""
    files: dict[str, str | Unread] = {}
    rest = None
    for source in sources_of(volume):
        if "configMap" in source:
            name = text(source["configMap"]["name"])
            data = config_maps(name)
            data = f'the ConfigMap "{name}" does not exist yet' if data is None else data
        else:
            data = "it comes from a Secret, and Secrets are never read"
        items = nested(source.get("configMap") or source["secret"], "items")
        budget.spend(STEP * (1 + len(items)))
        known, unread = ({}, Unread(data)) if isinstance(data, str) else (data, Unread("it is not text"))
        listed = {clean(item["path"]).lstrip("/"): known.get(item["key"], unread) for item in items}
        files |= listed or known
        rest = unread if isinstance(data, str) and not items else rest
    return files, rest


def sources_of(volume: Json) -> list[Json]:
    sources = nested(volume, "projected", "sources") or [volume]
    return [source for source in sources if source.get("configMap") or source.get("secret")]


def clean(path: str) -> str:
    return posixpath.normpath(f"/{path.lstrip('/')}")
