"""`configcheck trial`."""

import re
import shutil
from pathlib import Path

import click
from click.core import ParameterSource

from configcheck.commands import options
from configcheck.commands.console import emit
from configcheck.trial import rank
from configcheck.trial.verdict import Options

_PARTS = ("steps", "verdict", "launchers", "child", "meeting", "../system/job", "rank", "script")
"""Each imports only those before it."""


@options.command(
    "trial",
    "--golden golden.yaml -- python train.py",
    "--script > trial.py",
    context_settings={"allow_interspersed_args": False},
)
@options.option(
    "--backend",
    type=click.Choice(rank.BACKENDS, False),
    default="nccl",
    help="Run the all-reduces with this backend. With gloo, no GPU is used.",
)
@options.option(
    "--timeout",
    type=options.SECONDS,
    default=rank.TIMEOUT,
    metavar="SECONDS",
    help="Fail after this long. It includes loading PyTorch, and waiting for the other ranks.",
)
@options.option(
    "--min-bandwidth",
    type=options.Seconds(0, rank.MAX_TIMEOUT, min_open=True),
    metavar="GB/S",
    help="Fail if the bus bandwidth of the large all-reduce is lower than this.",
)
@options.golden
@options.option("-v", "--verbose", is_flag=True, help="Show NCCL's log after a pass too.")
@click.option("--script", is_flag=True, help="Print the trial as one file, which needs only Python 3.9 and PyTorch.")
@click.argument("job", nargs=-1, type=click.UNPROCESSED, metavar="[-- COMMAND...]")
@click.pass_context
def command(
    context: click.Context,
    /,
    backend: str,
    timeout: float,
    min_bandwidth: float | None,
    golden: str | None,
    verbose: bool,
    script: bool,
    job: tuple[str, ...],
) -> int:
    """Try the job's own PyTorch and NCCL on all ranks. If all is well, run COMMAND.

    Start it as each rank, with torchrun --no-python, srun or mpirun. It uses the Python in COMMAND, or else on PATH.
    The ranks meet and run two all-reduces. Then it checks what NCCL chose.

    It exits 1 if the trial fails, and 3 if it cannot be run.
    """
    from configcheck.trial.review import FullReview

    if script:
        typed = [name for name in context.params if context.get_parameter_source(name) is ParameterSource.COMMANDLINE]
        if job or set(typed) - {"script", "job"}:
            raise click.UsageError(
                "--script takes no other option and no COMMAND; give them to the file that it prints"
            )
        emit(_one_file())
        return 0
    given = Options(backend, timeout, min_bandwidth, verbose, job)
    return rank.run(given, FullReview(given, golden), shutil.which("python3") or shutil.which("python"))


def _one_file() -> str:
    *parts, last = (Path(rank.__file__).parent.joinpath(f"{name}.py").read_text("utf-8") for name in _PARTS)
    start, future, rest = last.partition("from __future__ import annotations\n")
    body = re.sub(r"(?m)^from (__future__|configcheck\S*) import (\([^)]*\)|.*)\n+", "", "\n\n".join([*parts, rest]))
    return f"#!/usr/bin/env python3\n{start}{future}\n{body}"
