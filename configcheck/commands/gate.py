"""`configcheck gate`."""

import os
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from configcheck import defaults
from configcheck.commands import options
from configcheck.commands.console import emit, progress_bar, say, to_stderr
from configcheck.commands.upcoming_options import upcoming
from configcheck.errors import ConfigcheckError
from configcheck.selectors import hostlist
from configcheck.system.job import become
from configcheck.text.files import decode, read_bytes

if TYPE_CHECKING:
    from configcheck.gating.result import GateResult

_BLOCK_OR_ALLOW = click.Choice(["block", "allow"], case_sensitive=False)


@options.command(
    "gate",
    "--golden golden.yaml -f job.yaml",
    "--via local --golden golden.yaml -- torchrun train.py",
    context_settings={"allow_interspersed_args": False},
)
@options.targets
@options.checks
@upcoming
@options.option(
    "--need",
    type=click.IntRange(1),
    metavar="N",
    help="Pass if at least N schedulable nodes pass, even if others fail.",
)
@options.option(
    "--uniform", is_flag=True, help="Count only nodes that are alike in driver, GPUs, NCCL and network plugin."
)
@options.option(
    "--on-unknown",
    type=_BLOCK_OR_ALLOW,
    default="block",
    help="Choose whether a node that could not be read blocks the job.",
)
@options.option(
    "--if-no-nodes",
    type=_BLOCK_OR_ALLOW,
    default="block",
    help="Choose what to do if no node fits the job, as in a pool at zero. With allow, only the manifest is checked.",
)
@options.option(
    "--wait",
    type=options.Seconds(0, 604800),
    default=0,
    metavar="SECONDS",
    help="If the job is blocked, check again for up to this many seconds.",
)
@options.option("--idle", is_flag=True, help="Also require that the job's GPUs hold no other job's memory.")
@options.option(
    "--idle-threshold",
    type=click.IntRange(1),
    default=defaults.IDLE_THRESHOLD,
    metavar="MIB",
    help="With --idle, a GPU is idle if it has less than this much memory in use.",
)
@options.option(
    "--print",
    "printed",
    type=click.Choice(["good", "bad", "hostlist", "manifest", "own"], False),
    help="Print only the good nodes, the bad nodes, a hostlist of the bad ones, or a manifest that avoids them. "
    "With own, print each node's own verdict and its causes, for a script that drains nodes.",
)
@options.option(
    "--termination-log", type=click.Path(), metavar="FILE", help="If the job is blocked, also write the reason to FILE."
)
@options.output
@click.argument("job", nargs=-1, type=click.UNPROCESSED, metavar="[-- COMMAND...]")
def command(
    job: tuple[str, ...],
    printed: str | None,
    termination_log: str | None,
    form: str,
    output: str | None,
    verbose: int,
    **given: Any,
) -> int:
    """Say whether a job can start on these nodes now. If the check passes, run COMMAND.

    A node or a fact that could not be read blocks the job, with exit status 3.
    With --via agent, running pods are checked only with --workloads, --pod, --container or --require-workload.
    """
    from configcheck.api.gate import gate
    from configcheck.gating.message import render_gate
    from configcheck.jobs.manifest import MAX_MANIFEST_BYTES, parse_manifest
    from configcheck.views.formats import render_report

    if printed and job:
        raise click.UsageError("--print cannot be used with a COMMAND; give its output to the command instead")
    if printed == "manifest" and not given["manifest"]:
        raise click.UsageError("--print manifest needs -f MANIFEST")
    if click.get_current_context().get_parameter_source("workloads") is ParameterSource.DEFAULT:
        del given["workloads"]  # With --via agent, only a --workloads that is written out asks for running pods.
    consumed_stdin = None
    try:
        if path := given["manifest"]:
            data = read_bytes(path, MAX_MANIFEST_BYTES)
            given["manifest"] = parse_manifest(decode(data, path), "stdin" if path == "-" else path)
            consumed_stdin = data if path == "-" else None
        with progress_bar() as progress, progress_bar(of_bytes=True) as of_images:
            result = gate(options.take_targets(given), progress=progress, image_progress=of_images, **given)
    except ConfigcheckError as error:
        _leave_message(termination_log, f"configcheck: {error}\n")
        raise
    if not result.passed:
        _leave_message(termination_log, result.message)

    message = render_gate(result, printed=bool(printed))
    stdout_is_taken = bool(job or printed)
    if form == "table" and not output and not verbose:
        (to_stderr if stdout_is_taken else emit)(message)
    else:
        view = render_report(result.report, form, bool(verbose), {"gate": result.to_dict()})
        if stdout_is_taken and output in (None, "-"):
            to_stderr(view)
        else:
            emit(view, output)
        to_stderr(message)
    if printed:
        emit(_printed(result, printed))
    return _exec_job(job, consumed_stdin) if job and result.passed else result.exit_code


def _printed(result: "GateResult", what: str) -> str:
    from configcheck.text.display import printable

    if what == "manifest":
        return result.manifest or ""  # Nothing on a block, so that a pipe into kubectl applies nothing.
    if what == "own":
        own = [node.own for node in result.report.nodes]
        causes = [[node.name, each.status, each.fact, each.summary] for node in own for each in node.causes]
        rows = [[node.name, "pass"] for node in own if not node.causes] + causes
        return "".join("\t".join(map(printable, row)) + "\n" for row in rows)
    lines = {"good": result.good, "bad": result.bad, "hostlist": [hostlist.fold(result.bad)] if result.bad else []}[
        what
    ]
    return "".join(f"{printable(line)}\n" for line in lines)


def _leave_message(path: str | None, text: str) -> None:
    from configcheck.gating.message import termination_message

    try:
        if path:
            # In place: the kubelet mounts this very file, so it cannot be replaced by another.
            with open(path, "w", encoding="utf-8") as file:
                file.write(termination_message(text))
    except OSError as error:
        say(f"{path}: cannot write it: {error.strerror}")


def _exec_job(job: tuple[str, ...], stdin: bytes | None) -> int:
    if stdin is not None:  # So that `gate -f - -- kubectl apply -f -` gives both the same manifest.
        import tempfile

        with (
            open(os.memfd_create("manifest"), "w+b")
            if hasattr(os, "memfd_create")
            else tempfile.TemporaryFile() as file
        ):
            file.write(stdin)
            file.seek(0)
            os.dup2(file.fileno(), 0)
    return become(job, say)
