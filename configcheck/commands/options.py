"""Options that commands share, declared once."""

import math
import os
from collections.abc import Callable
from dataclasses import fields
from typing import TYPE_CHECKING, Any, TypeVar

import click

from configcheck import defaults
from configcheck.commands.console import start_logging
from configcheck.commands.help_text import Command

if TYPE_CHECKING:
    from configcheck.collection.fleet import Fleet
    from configcheck.collection.targets import Targets

F = TypeVar("F", bound=Callable[..., Any])
FORMATS = ("table", "json", "markdown", "csv", "junit", "html", "prometheus")


class Seconds(click.FloatRange):
    """Click's own range lets nan through, because no comparison with nan is true."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(seconds := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a number of seconds.", param, ctx)
        return seconds


SECONDS = Seconds(0, 86400, min_open=True)


def command(name: str, *examples: str, **settings: Any) -> Callable[[Callable[..., Any]], Command]:
    """Each example is the words after the command's name."""
    return click.command(name, cls=Command, examples=examples, **settings)


def option(*names: str, **settings: Any) -> Callable[[F], F]:
    """An option that can also be set with the variable CONFIGCHECK_<ITS FIRST LONG NAME>."""
    long_name = next(name for name in names if name.startswith("--")).partition("/")[0]
    variable = "CONFIGCHECK_" + long_name.removeprefix("--").replace("-", "_").upper()
    settings.setdefault("show_default", not settings.get("is_flag") and "default" in settings)
    return click.option(*names, envvar=variable, **settings)


class _OnePathInVariable(click.Path):
    def split_envvar_value(self, rv: str) -> list[str]:
        return [rv]  # Click would split it, and a file's name may hold a time, with spaces and colons.


def _stored(*names: str, help: str) -> Callable[[F], F]:
    def paths_or_none(ctx: click.Context, param: click.Parameter, paths: tuple[str, ...]) -> tuple[str, ...] | None:
        return paths or None

    return option(*names, type=_OnePathInVariable(), multiple=True, callback=paths_or_none, metavar="PATH", help=help)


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
    """Checked before the run, so that a typo in the file name does not lose the result of a long run."""
    if path and path != "-" and (os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or ".")):
        raise click.BadParameter(f"{path} is a directory, or its directory does not exist")
    return path


def _verbosity(ctx: click.Context, param: click.Parameter, count: int) -> int:
    start_logging(count)
    return count


verbose = option(
    "-v", "--verbose", count=True, callback=_verbosity, help="Log each attempt, and also show the checks that match."
)
timeout = option(
    "--timeout",
    type=SECONDS,
    default=defaults.TIMEOUT,
    metavar="SECONDS",
    help="Give up on a node, the API server or a registry after this long.",
)
golden = option(
    "--golden",
    metavar="GOLDEN",
    shell_complete=_complete_golden,
    help="Use this golden, which says what nodes should be. Give a built-in name, a file, a directory, "
    "an https:// or gs:// URL, or configmap:NAMESPACE/NAME. It may also be a ClusterPolicy or the like.",
)
declared = option(
    "--declared",
    is_flag=True,
    help="Compare each node with what the cluster declares: the objects of the GPU Operator and the Network Operator, "
    "the node's GPU labels, and its allocatable devices.",
)
known_issues = _stored(
    "--known-issues",
    help="Add the known issues in PATH to the built-in ones. Give a file, a directory, an https:// or gs:// URL, "
    "or configmap:NAMESPACE/NAME. Repeat it to add more.",
)
host_root = option(
    "--host-root", type=click.Path(), metavar="DIR", help="Read the node's files under DIR instead of under /."
)
output_file = option(
    "-o",
    "--output",
    type=click.Path(),
    metavar="FILE",
    callback=_writable,
    help="Write the result to FILE instead of stdout.",
)
dry_run = option("--dry-run", is_flag=True, help="Print what would change, and change nothing.")

cluster = together(
    option("--kubeconfig", type=click.Path(), metavar="FILE", help="Connect to the cluster with this kubeconfig file."),
    option("--context", metavar="NAME", help="Use this context of the kubeconfig."),
    option(
        "--namespace",
        metavar="NAME",
        help="Keep probe pods, snapshots and reports in this namespace. Workloads are still read in all namespaces.",
    ),
)

targets = together(
    option(
        "--node",
        "-n",
        "nodes",
        multiple=True,
        metavar="NAME",
        help="Check these nodes. Give a name, a comma-separated list, or a hostlist such as gpu-[01-04].",
    ),
    option("--selector", "-l", metavar="LABELS", help="Check the nodes that match this label selector."),
    option("--all", "all_nodes", is_flag=True, help="Check every GPU node of the cluster."),
    option("--partition", metavar="NAME", help="Check the GPU nodes of this Slurm partition, by default through srun."),
    option(
        "--job",
        "job_name",  # gate has an argument named job.
        metavar="[NS/]NAME",
        help="Check the nodes, the pods or steps, and the logs of this job, running or ended. "
        "Give a Kubernetes job of any kind, or a Slurm job ID. Not for gate or audit.",
    ),
    _stored(
        "--from",
        "snapshot",
        help="Read the nodes from a snapshot, a probe's saved output or NCCL's logs. No cluster is needed. "
        "PATH is a file, a gzip file, a folder of them, or - for stdin. Repeat it to add more.",
    ),
    option(
        "--via",
        type=click.Choice(defaults.TRANSPORTS, False),
        default="auto",
        help="Reach the nodes with this transport.",
    ),
    cluster,
    option(
        "--pod", "pods", multiple=True, metavar="[NS/]NAME", help="Check only the containers of this pod as workloads."
    ),
    option("--container", metavar="NAME", help="Check only containers with this name."),
    option(
        "--workloads/--no-workloads",
        default=True,
        show_default=False,
        help="Read the GPU containers on each node, or only the node itself. "
        "They are read by default, except by gate --via agent.",
    ),
    option(
        "--workloads-via",
        type=click.Choice(defaults.WORKLOAD_WAYS, False),
        default="auto",
        help="Read containers from the node's /proc, or by exec into each. "
        "With auto, exec is used only for those that the node cannot show.",
    ),
    option(
        "--exec-namespace",
        "exec_namespaces",
        multiple=True,
        metavar="NAME",
        help="Exec into workloads only in this namespace. Repeat it to allow more.  [default: all namespaces]",
    ),
    option(
        "--exec-selector",
        metavar="LABELS",
        help="With --via exec, read each node through a pod with these labels. "
        "The pod must mount the node's root directory.  [default: the agent's labels]",
    ),
    option(
        "--probe-image",
        default=defaults.PROBE_IMAGE,
        metavar="IMAGE",
        help="Start probe pods from this image. Any image with BusyBox's tools works.",
    ),
    option(
        "--max-age",
        type=SECONDS,
        default=defaults.MAX_AGE,
        metavar="SECONDS",
        help="Do not use an agent's snapshot that is older than this.",
    ),
    host_root,
    option("--ssh-config", type=click.Path(), metavar="FILE", help="Give this configuration file to ssh, with -F."),
    option("--project", metavar="NAME", help="With --via gcloud, look for the nodes in this Google Cloud project."),
    option(
        "--zone",
        metavar="NAME",
        help="With --via gcloud, look for the nodes in this zone.  [default: each node's zone label]",
    ),
    option(
        "--sudo", is_flag=True, help="Run the probe as root, with sudo. Use it with --via ssh, gcloud, srun or local."
    ),
    timeout,
    option(
        "--parallel",
        type=click.IntRange(1, 1024),
        metavar="N",
        help=f"Run at most N probes at the same time.  "
        f"[default: {defaults.PARALLEL}; {defaults.GCLOUD_PARALLEL} for gcloud]",
    ),
)

selection = together(
    option(
        "--only",
        multiple=True,
        metavar="FACT",
        help="Check only these facts, settings (ncclConfigs.NAME) or rules (rule.NAME).",
    ),
    option(
        "--skip",
        multiple=True,
        metavar="FACT",
        help="Leave out these facts, settings (ncclConfigs.NAME) or rules (rule.NAME).",
    ),
)

fail_on = option(
    "--fail-on",
    type=click.Choice(("breaks", "slows", "differs"), False),
    help="Let drift of a lesser impact only warn.  [default: the golden's failOn, or else differs]",
)

checks = together(
    golden,
    declared,
    option(
        "--peers",
        is_flag=True,
        help="Compare each node with the others in its pool, and each workload with the others in its job.",
    ),
    option("--rules-only", is_flag=True, help="Run only the rules, and use no golden."),
    selection,
    fail_on,
    known_issues,
    option(
        "--require-workload",
        is_flag=True,
        help="Report a node with no GPU workload as unknown, instead of skipping its workload checks.",
    ),
)

comparison = together(
    checks,
    option(
        "--group-by",
        multiple=True,
        metavar="LABEL",
        help="With --peers, nodes with the same value of this label form a pool.  "
        "[default: the instance type and the GPU model]",
    ),
    _stored("--against", help="Report what changed since this snapshot. It takes the same as --from."),
)

output = together(
    option(
        "--format",
        "form",
        type=click.Choice(FORMATS, False),
        default="table",
        help="Print the result in this format.",
    ),
    output_file,
    verbose,
)


def take_targets(options: dict[str, Any]) -> "Targets":
    """Takes the options that are fields of Targets out of `options`."""
    from configcheck.collection.request import LIVE_OPTIONS
    from configcheck.collection.targets import Targets

    if options.get("snapshot"):
        # A variable may be set for a whole shell, so only what was typed can conflict with --from.
        source_of = click.get_current_context().get_parameter_source
        for name in LIVE_OPTIONS:
            if source_of(name) is click.core.ParameterSource.ENVIRONMENT:
                del options[name]
    if (job := options.pop("job_name", None)) is not None and (why := _why_no_job(options)):
        if click.get_current_context().get_parameter_source("job_name") is not click.core.ParameterSource.ENVIRONMENT:
            raise click.UsageError(why)
        job = None
    names = [field.name for field in fields(Targets) if field.name in options and field.name != "job"]
    return Targets(job=job, **{name: options.pop(name) for name in names})


def _why_no_job(options: dict[str, Any]) -> str:
    name = click.get_current_context().command.name
    if name == "gate":
        return "gate is for a job that has not started: give its manifest with -f. For one that has, use diff --job"
    if name == "audit":
        return "audit marks nodes, whatever job runs on them, so it takes no --job. Use diff --job"
    if options.get("manifest") is not None or options.get("image") is not None:
        return "--job is for a job that has started, and -f and --image are for one that has not; give only one"
    return ""


def open_cluster(options: dict[str, Any]) -> "Fleet":
    """For commands that are about the cluster as a whole."""
    from configcheck.collection.fleet import Fleet

    return Fleet(take_targets(options | {"all_nodes": True}))
