import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

from configcheck.parsers import Scope
from configcheck.parsers.base import Wanted
from configcheck.parsers.registry import all_parsers, parsers_in
from configcheck.parsers.runner import Probe
from tests.rig import tools

# A probe calls only some of its libraries' functions, and reads only some of their variables.
UNUSED = "SC2034,SC2317,SC2329"


def test_shellcheck_passes_the_generated_probe_and_the_snippets_in_it(monkeypatch):
    monkeypatch.setattr("configcheck.probe.script._compact", Path.read_text)  # Keeps the files' directives.
    parsers = [parser for scope in Scope for parser in parsers_in(scope, frozenset(all_parsers()))]
    snippets = dict.fromkeys(text for parser in parsers for text in (parser.script, *parser.also_reads))
    # In the probe a snippet is a quoted string, which shellcheck does not look into.
    functions = "".join(f"snippet_{n}() {{\n{text}\n}}\n" for n, text in enumerate(snippets))
    command = [Path(sys.executable).with_name("shellcheck"), "--shell=dash", "--severity=warning", "-e", UNUSED, "-"]
    script = functions + Probe(parsers, Wanted(), 60).script()
    result = subprocess.run(command, input=script, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_no_two_shell_files_define_one_function():
    """A probe joins the files, and the later definition would silently win."""
    paths = [*tools.REPO.glob("parsers/*/*.sh"), *tools.REPO.glob("configcheck/probe/*.sh")]
    paths.remove(tools.REPO / "parsers/workload/image.sh")  # It is there to replace some.
    defined = Counter(name for path in paths for name in re.findall(r"^(\w+)\(\)", path.read_text(), re.MULTILINE))
    assert defined["resolve"] == 1
    assert [name for name, count in defined.items() if count > 1] == []
