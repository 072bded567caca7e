"""Options that commands share, declared once."""

import os
import re
from collections.abc import Callable
from dataclasses import fields
from typing import TYPE_CHECKING, Any, TypeVar

import click

from configcheck import defaults
from configcheck.commands.console import start_logging

if TYPE_CHECKING:
    from configcheck.collection.fleet import Fleet
    from configcheck.collection.targets import Targets

F = TypeVar("F", bound=Callable[..., Any])
FORMATS = ("table", "json", "markdown", "csv", "junit", "html", "prometheus")
SECONDS = click.FloatRange(0, 86400, min_open=True)


def option(*names: str, **settings: Any) -> Callable[[F], F]:
    """An option that the variable CONFIGCHECK_<ITS FIRST LONG NAME> also sets."""
    long_name = next(name for name in names if name.startswith("--")).partition("/")[0]
    variable = "CONFIGCHECK_" + long_name.removeprefix("--").replace("-", "_").upper()
    settings.setdefault("show_default", not settings.get("is_flag") and "default" in settings)
    return click.option(*names, envvar=variable, **settings)


def together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def _complete_golden(ctx: click.Context, param: click.Parameter, typed: str) -> list[Any]:
    from click.shell_completion import CompletionItem

    from configcheck.golden.sources import built_in_names

    names = [name for name in built_in_names() if typed and name.startswith(typed)]
    return [*names] or [CompletionItem(typed, type="file")]


def _writable(ctx: click.Context, param: click.Parameter, path: str | None) -> str | None:
    """Checked first, so that a long run's result is not lost to a slip in its file's name."""
    if path and path != "-" and (os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or ".")):
        raise click.BadParameter(f"{path} is a directory, or is in one that does not exist")
    return path


def _object_name(ctx: click.Context, param: click.Parameter, name: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", name):
        raise click.BadParameter("use at most 63 small letters, digits and hyphens")
    return name


def _verbosity(ctx: click.Context, param: click.Parameter, count: int) -> int:
    start_logging(count)
    return count


verbose = option("-v", "--verbose", count=True, callback=_verbosity, help="Log each attempt, and show matches too.")
timeout = option(
    "--timeout", type=SECONDS, default=defaults.TIMEOUT, metavar="SECONDS", help="The limit for each node."
)
golden = option(
    "--golden",
    metavar="G",
    shell_complete=_complete_golden,
    help="A built-in name, a file, a directory, an https:// or gs:// URL, or configmap:NAMESPACE/NAME.",
)
host_root = option("--host-root", type=click.Path(), metavar="DIR", help="Read the node's files under DIR.")
output_file = option(
    "-o", "--output", type=click.Path(), metavar="FILE", callback=_writable, help="Write to FILE, not stdout."
)
report_name = option(
    "--report-name",
    default="configcheck-report",
    metavar="NAME",
    callback=_object_name,
    help="The stored report's ConfigMap.",
)
dry_run = option("--dry-run", is_flag=True, help="Say what would be written, and write nothing.")

cluster = together(
    option("--kubeconfig", type=click.Path(), metavar="FILE", help="As for kubectl."),
    option("--context", metavar="NAME", help="As for kubectl."),
    option(
        "--namespace", metavar="NAME", help="Where probe pods, snapshots and reports go. It does not narrow workloads."
    ),
)

targets = together(
    option(
        "--node", "-n", "--nodes", "nodes", multiple=True, metavar="NAME", help="Names, comma lists or gpu-[01-04]."
    ),
    option("--selector", "-l", metavar="LABELS", help="The nodes with these labels."),
    option("--all", "all_nodes", is_flag=True, help="Every GPU node."),
    option(
        "--from", "snapshot", type=click.Path(), metavar="SNAPSHOT", help="The nodes of a snapshot; needs no cluster."
    ),
    option("--via", type=click.Choice(defaults.TRANSPORTS, False), default="auto", help="How to reach the nodes."),
    cluster,
    option("--pod", "pods", multiple=True, metavar="[NS/]NAME", help="Only this pod's containers are workloads."),
    option(
        "--container", "--workload_container", "container", metavar="NAME", help="Only containers of this name are."
    ),
    option("--workloads/--no-workloads", default=True, show_default=False, help="Whether to read workloads at all."),
    option(
        "--exec-selector", metavar="LABELS", help="Pods that mount the node's root, for exec.  [default: the agent's]"
    ),
    option(
        "--probe-image", default=defaults.PROBE_IMAGE, metavar="IMAGE", help="For --via pod: any with BusyBox's tools."
    ),
    option("--max-age", type=SECONDS, default=defaults.MAX_AGE, metavar="SECONDS", help="For an agent's snapshot."),
    host_root,
    option("--ssh-config", type=click.Path(), metavar="FILE", help="Passed to ssh as -F."),
    option("--project", help="For gcloud."),
    option("--zone", help="For gcloud.  [default: each node's label]"),
    option("--sudo", is_flag=True, help="Probe as root, with ssh, gcloud, srun and local."),
    timeout,
    option(
        "--parallel",
        type=click.IntRange(1, 1024),
        metavar="N",
        help=f"Probes at once.  [default: {defaults.PARALLEL}; {defaults.GCLOUD_PARALLEL} for gcloud]",
    ),
)

selection = together(
    option("--only", multiple=True, metavar="FACT", help="Only these facts, ncclConfigs.NAME or rule.NAME."),
    option("--skip", multiple=True, metavar="FACT", help="All but these."),
)

checks = together(
    golden,
    option("--peers", is_flag=True, help="Find the odd node of each pool, and the odd workload of each job."),
    option("--rules-only", is_flag=True, help="Run the rules, with no golden."),
    selection,
    option("--require-workload", is_flag=True, help="A node with no GPU workload is unknown, not skipped."),
)

comparison = together(
    checks,
    option("--group-by", multiple=True, metavar="LABEL", help="What makes a pool.  [default: instance type and GPU]"),
    option("--against", type=click.Path(), metavar="SNAPSHOT", help="Report what changed since this snapshot."),
)

output = together(
    option(
        "--format",
        "--output_format",
        "form",
        type=click.Choice(FORMATS, False),
        default="table",
        help="The output's form.",
    ),
    output_file,
    verbose,
)


def take_targets(options: dict[str, Any]) -> "Targets":
    """Takes the options that are fields of Targets out of `options`."""
    from configcheck.collection.targets import Targets

    return Targets(**{field.name: options.pop(field.name) for field in fields(Targets) if field.name in options})


def open_cluster(options: dict[str, Any]) -> "Fleet":
    """For commands that are about the cluster as a whole."""
    from configcheck.collection.fleet import Fleet

    return Fleet(take_targets(options | {"all_nodes": True}))
