"""The entry point: finds the command, runs it, and turns its result or error into an exit status."""

import gc
import os
import signal
import sys
from importlib import import_module
from types import FrameType
from typing import NoReturn

import click

from configcheck import __version__
from configcheck.commands import kubectl_plugin
from configcheck.commands.console import say, start_logging
from configcheck.commands.help_text import WholeWordFormatter
from configcheck.errors import ConfigcheckError
from configcheck.text.display import printable

# Listed here so that --help imports none of them.
COMMANDS = {
    "diff": "Compare nodes with a golden, with each other or with an earlier snapshot.",
    "collect": "Read and print the nodes' facts, without comparing them.",
    "probe": "Print the probe as a script, to run on a node with nothing installed.",
    "explain": "Say what NCCL will do in each workload, and why.",
    "gate": "Check whether a job can start on these nodes now.",
    "trial": "Try the job's own PyTorch and NCCL on all ranks, then start the job.",
    "audit": "Compare nodes, and publish the result in the cluster.",
    "status": "Show what the controller or the last audit found.",
    "history": "Show what changed on nodes, and when.",
    "silence": "Stop the alerts about some nodes until a date.",
    "controller": "Keep each node's verdict, labels and taints current.",
    "agent": "Probe this node at an interval, and publish its facts.",
    "cleanup": "Remove what configcheck has created in the cluster.",
    "golden": "List, show, validate and capture goldens.",
    "facts": "List the facts and the rules.",
    "completion": "Print the script for shell completion.",
}
IN_CLUSTER = ("audit", "controller", "agent", "status", "history", "silence", "cleanup")
_OLD_SPELLINGS = {"nodes": "node", "output_format": "format", "workload_container": "container"}
"""cluster-health-scanner's names for our options. They work, and no help shows them."""
USAGE_ERROR, INTERNAL_ERROR = 2, 3


class Stopped(BaseException):
    """SIGINT, SIGTERM or SIGHUP. It is raised as an exception, so that all clean-up code runs."""

    def __init__(self, number: int) -> None:
        self.number = number


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"configcheck.commands.{cmd_name}").command
        if ctx.find_root().info_name == kubectl_plugin.NAME:
            kubectl_plugin.give_n_to_namespace(command)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, text) for name, text in COMMANDS.items() if name not in IN_CLUSTER])
        with formatter.section("Commands for the install in a Kubernetes cluster"):
            formatter.write_dl([(name, COMMANDS[name]) for name in IN_CLUSTER])


@click.group(
    cls=_LazyGroup,
    context_settings={
        "help_option_names": ["-h", "--help"],
        "max_content_width": 100,
        "token_normalize_func": lambda word: _OLD_SPELLINGS.get(word, word),
    },
)
@click.version_option(__version__, prog_name="configcheck", message="%(prog)s %(version)s")
def cli() -> None:
    """Finds the GPU node whose driver, NCCL or settings differ.

    \b
    Example:
      configcheck diff --all --peers

    \b
    Exit status:
      0  Everything that was asked for was read, and it matches.
      1  There is drift.
      2  The usage or an input is wrong, or there is no access.
      3  Something could not be read.
    """


def main() -> NoReturn:
    _run("configcheck", sys.argv[1:])


def main_for_kubectl() -> NoReturn:
    _run(kubectl_plugin.NAME, kubectl_plugin.command_first(sys.argv[1:]))


def _run(program: str, words: list[str]) -> NoReturn:
    # A run builds many small objects that all live to its end, and the collector would walk them again and again.
    gc.set_threshold(100_000, 50, 100)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, _stop)
    start_logging(0)
    click.Context.formatter_class = WholeWordFormatter
    try:
        status = cli.main(words, prog_name=program, standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
        status = USAGE_ERROR
    except ConfigcheckError as error:
        hint = "" if program == kubectl_plugin.NAME else kubectl_plugin.namespace_hint(words, str(error))
        status = _print_error(f"{error}{hint}", USAGE_ERROR)
    except Stopped as stop:
        status = 128 + stop.number
    except SystemExit as end:  # Click exits 1 on a closed pipe, and 1 means drift.
        status = INTERNAL_ERROR if end.code else 0
    except MemoryError:
        status = _print_error("out of memory", INTERNAL_ERROR)
    except Exception as error:
        if os.environ.get("CONFIGCHECK_TRACEBACK"):
            sys.excepthook(type(error), error, error.__traceback__)
        status = _print_error(
            f"internal error: {type(error).__name__}: {error} (set CONFIGCHECK_TRACEBACK=1 to see where)",
            INTERNAL_ERROR,
        )
    gc.freeze()
    sys.exit(status)


def _stop(number: int, frame: FrameType | None) -> None:
    for other in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # A second signal must not stop the clean-up.
        signal.signal(other, signal.SIG_IGN)
    raise Stopped(number)


def _print_error(message: str, status: int) -> int:
    say("\n".join(map(printable, message[:4000].split("\n"))), escape=False)
    return status
