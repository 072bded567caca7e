"""`configcheck diff`."""

from dataclasses import replace
from typing import Any

import click

from configcheck.commands import options
from configcheck.commands.console import emit, progress_bar
from configcheck.commands.upcoming_options import upcoming


@options.command("diff", "--all --peers", "--node 'gpu-[01-04]' --golden golden.yaml", "--all --against fleet.json")
@click.argument("machine_type", required=False)
@options.targets
@options.comparison
@upcoming
@options.output
# cluster-health-scanner's flags. The second has no effect, because nodes are always probed in parallel.
@options.option("--skip_diff", "--nodiff", is_flag=True, hidden=True)
@options.option("--run_async", "--async", is_flag=True, expose_value=False, hidden=True)
def command(
    machine_type: str | None, skip_diff: bool, form: str, output: str | None, verbose: int, **given: Any
) -> int:
    """Compare nodes with a golden, with each other or with an earlier snapshot, and run the rules.

    Without --golden, --declared, --peers, --against or --rules-only, each node is compared with the built-in golden
    for its instance type. MACHINE_TYPE names a built-in golden. If you name no nodes, it also selects the nodes of
    that instance type.
    """
    from configcheck.api.diff import diff
    from configcheck.collection.fleet import narrows_nodes
    from configcheck.commands.collect import collect_and_print
    from configcheck.views.formats import render_report

    targets = options.take_targets(given)
    if machine_type:
        if not (targets.snapshot or narrows_nodes(targets)):
            targets = replace(targets, selector=_selector_for(machine_type))
        if not (skip_diff or any(given[key] for key in ("golden", "declared", "peers", "rules_only", "against"))):
            given["golden"] = machine_type
    if skip_diff:
        narrowing = {key: given[key] for key in ("golden", "declared", "known_issues", "only", "skip")}
        return collect_and_print(targets, form, output, verbose, **narrowing)
    with progress_bar() as progress, progress_bar(of_bytes=True) as of_images:
        report = diff(targets, progress=progress, image_progress=of_images, **given)
    emit(render_report(report, form, everything=bool(verbose)), output)
    return report.exit_code


def _selector_for(machine_type: str) -> str:
    """A built-in golden can be for instance types with other names, as nd-h100-v5 is."""
    from configcheck.golden.loader import load_built_in
    from configcheck.golden.sources import is_built_in
    from configcheck.model.snapshot import INSTANCE_TYPE

    types = load_built_in(machine_type).instance_types if is_built_in(machine_type) else [machine_type]
    return f"{INSTANCE_TYPE}={types[0]}" if len(types) == 1 else f"{INSTANCE_TYPE} in ({','.join(types)})"
