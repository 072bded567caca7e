"""`configcheck explain`."""

from typing import Any

import click

from configcheck.commands import options
from configcheck.commands.console import emit, progress_bar
from configcheck.commands.upcoming_options import upcoming


@options.command("explain", "--pod ml/trainer-0")
@options.targets
@upcoming
@options.option(
    "--format",
    "form",
    type=click.Choice(("table", "json"), False),
    default="table",
    help="Print text for people (table), or JSON.",
)
@options.output_file
@options.verbose
@click.pass_context
def command(context: click.Context, /, form: str, output: str | None, verbose: int, **given: Any) -> int:
    """Say what NCCL will do in each workload, and why.

    It shows the library, plugin, transport, interface, adapters and GIDs that NCCL will choose, and whether GPUDirect
    RDMA is possible. Workloads that are alike are shown once. With no nodes named, it explains this machine.
    With -f or --image, it explains a job that has not started.

    It exits 3 if a node could not be read, and otherwise 0. To fail on what it finds, use diff or gate.
    """
    import json

    from configcheck.api.explain import explain
    from configcheck.views.explanation import render_explanation

    with progress_bar() as progress, progress_bar(of_bytes=True) as of_images:
        explanation = explain(options.take_targets(given), progress=progress, image_progress=of_images, **given)
    by_default = context.get_parameter_source("form") is click.core.ParameterSource.DEFAULT
    if form == "json" or (by_default and (output or "").lower().endswith(".json")):
        emit(json.dumps(explanation.to_dict(), indent=1) + "\n", output)
    else:
        emit(render_explanation(explanation, verbose > 0), output)
    return explanation.exit_code
