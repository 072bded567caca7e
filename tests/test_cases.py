"""Runs cases.yaml. A case's keys:

node, env  the node, and the workload's environment
golden     its text; left out, --rules-only
command    the subcommand and further flags
exit       the right exit status
findings   {fact: a status that some finding has}; "none" is no drift, warn or unknown
facts      {fact: value, or "absent" or "unknown"}, as `collect` finds it
says       texts that the output holds
hides      texts that neither the report nor the snapshot holds
"""

from pathlib import Path

import pytest
import yaml

CASES = yaml.safe_load(Path(__file__).with_name("cases.yaml").read_text())


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_case(case, local):
    given = {"env": case.get("env"), **case.get("node", {})}
    words = [*case.get("command", ["diff"]), "--timeout=5", *([] if "golden" in case else ["--rules-only"])]
    report = local(*words, golden=case.get("golden"), **given)
    assert report.code == case["exit"], report.said
    if case["exit"] != 2:
        assert report.node()["verdict"] == {0: "pass", 1: "drift", 3: "unknown"}[case["exit"]]
    for text in case.get("says", []):
        assert text in report.said
    for fact, status in case.get("findings", {}).items():
        seen = report.statuses(fact)
        assert not seen & {"drift", "warn", "unknown"} if status == "none" else status in seen
    if "facts" in case or "hides" in case:
        snapshot = local("collect", **given)
        for name, value in case.get("facts", {}).items():
            assert str(snapshot.fact(name).get("value", snapshot.fact(name)["status"])) == value
        for text in case.get("hides", []):
            assert text not in report.said + snapshot.said
