"""Writes what is generated from the code: the tables in docs/, and deploy/configcheck.yaml.

python scripts/generate.py PATH_TO_HELM [--check]
"""

import re
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NoReturn

import click

from configcheck.commands.main import COMMANDS, cli
from configcheck.errors import ConfigcheckError
from configcheck.golden.format import CHECK, GOLDEN, WAIVER, Part
from configcheck.golden.loader import load_goldens
from configcheck.views.reference import fact_rows, rule_rows

REPO = Path(__file__).resolve().parents[1]


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |\n" for line in lines)


def keys_of(part: Part) -> str:
    return table(("key", "meaning"), ((f"`{key}`", meaning) for key, meaning in part.meanings.items()))


def catalogue() -> str:
    def no_cluster() -> NoReturn:
        raise ConfigcheckError("the catalogue needs no cluster")

    rows = []
    for golden in load_goldens(None, no_cluster).goldens:
        links = (f"[{source['url'].rpartition('/')[2]}]({source['url']})" for source in golden.document["sources"])
        rows.append((f"`{golden.name}`", golden.document["description"], ", ".join(links)))
    return table(("name", "for", "source"), rows)


def options() -> str:
    """Each option once, with the commands that take it."""
    context = click.Context(cli)
    commands: dict[str, click.Command] = {}
    for name in COMMANDS:
        command = cli.get_command(context, name)
        if isinstance(command, click.Group):
            commands |= {f"{name} {inner}": each for inner, each in command.commands.items()}
        elif command:
            commands[name] = command
    users: dict[tuple[str, str], list[str]] = {}
    for name, command in commands.items():
        for option in command.params:
            if record := option.get_help_record(context):
                users.setdefault(record, []).append(name)
    sections: dict[str, list[tuple[str, str]]] = {}
    for (spelling, meaning), names in users.items():
        sections.setdefault(", ".join(names), []).append((f"`{spelling}`", " ".join(meaning.split())))
    return "".join(f"\n### {names}\n\n{table(('option', 'meaning'), rows)}" for names, rows in sections.items())


def tables() -> dict[str, str]:
    return {
        "facts": table(
            ("name", "scope", "compared as", "value"), ((f"`{name}`", *rest) for name, *rest in fact_rows())
        ),
        "rules": table(
            ("finding", "gives", "fires when", "fix", "source"), ((f"`{name}`", *rest) for name, *rest in rule_rows())
        ),
        "golden": keys_of(GOLDEN),
        "check": keys_of(CHECK),
        "waiver": keys_of(WAIVER),
        "catalogue": catalogue(),
        "options": options(),
    }


def main(helm: str, *flags: str) -> int:
    generated = tables()
    texts = {
        page: re.sub(
            r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)",
            lambda match: match[1] + generated[match[2]] + match[3],
            page.read_text(),
            flags=re.DOTALL,
        )
        for page in REPO.glob("docs/*.md")
    }
    rendered = subprocess.check_output(
        [helm, "template", "configcheck", REPO / "deploy/helm/configcheck", "-n", "configcheck"], text=True
    )
    lines = "".join(f"{line}\n" for line in rendered.splitlines() if line.strip())
    texts[REPO / "deploy/configcheck.yaml"] = (
        f"# The chart with its default values, written by scripts/generate.py.\n{lines}"
    )
    stale = [path for path, text in texts.items() if path.read_text() != text]
    for path in stale:
        print(path.relative_to(REPO))
        if "--check" not in flags:
            path.write_text(texts[path])
    return int(bool(stale) and "--check" in flags)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
