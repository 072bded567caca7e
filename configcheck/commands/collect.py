"""`configcheck collect`."""

from typing import TYPE_CHECKING, Any

import click

from configcheck.commands import options
from configcheck.commands.console import emit, progress_bar, say

if TYPE_CHECKING:
    from configcheck.collection.targets import Targets


@options.command("collect", "--node gpu-01", "--all -o fleet.json")
@options.targets
@options.golden
@options.option("--declared", is_flag=True, help="Also store what the cluster declares, for diff --from --declared.")
@options.known_issues
@options.selection
@options.output
@click.pass_context
def command(context: click.Context, /, form: str, output: str | None, verbose: int, **given: Any) -> int:
    """Read and print the nodes' facts, without comparing them.

    With --format json, the output is a snapshot. You can give it to --from and --against later.
    It also reads the other vendor variables, modules, sysctls and MTUs that --golden or --known-issues names.
    """
    by_default = context.get_parameter_source("form") is click.core.ParameterSource.DEFAULT
    form = "json" if by_default and (output or "").lower().endswith(".json") else form
    return collect_and_print(options.take_targets(given), form, output, verbose, **given)


def collect_and_print(targets: "Targets", form: str, output: str | None, verbose: int, **given: Any) -> int:
    from configcheck.api.collect import collect
    from configcheck.model.report import Verdict
    from configcheck.selectors import hostlist
    from configcheck.views.snapshots import render_snapshot

    with progress_bar() as progress:
        snapshot = collect(targets, progress=progress, **given)
    everything = bool(verbose or given["only"] or given["golden"])
    emit(render_snapshot(snapshot, form, everything), output)
    for note in snapshot.notes:
        say(f"{note.text} {note.fix}".rstrip())
    if unread := [node for node in snapshot.nodes if node.error or node.unlisted]:
        names = hostlist.readable((node.name for node in unread), 400)
        say(f"could not read {names}: {unread[0].error or unread[0].unlisted}")
    return (Verdict.UNKNOWN if unread else Verdict.PASS).exit_code
