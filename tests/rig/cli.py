"""Runs the installed `configcheck`, in an environment that holds nothing of the machine's."""

import json
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tests.rig import warm_start

PROGRAM = str(Path(sys.executable).with_name("configcheck"))
ENV = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/nonexistent", "CONFIGCHECK_TRACEBACK": "1"}


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def said(self):
        return self.out + self.err

    @cached_property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)

    @property
    def verdicts(self):
        return {node["name"]: node["verdict"] for node in self.json["nodes"]}

    def node(self, name=None):
        return next(node for node in self.json["nodes"] if name in (None, node["name"]))

    def findings(self, fact, node=None):
        return [finding for finding in self.node(node)["findings"] if finding["fact"] == fact]

    def finding(self, fact, node=None):
        (only,) = self.findings(fact, node)
        return only

    def alarm(self, fact, node=None):
        """The one finding that is no match. A workload's can stand beside its node's match."""
        (only,) = [finding for finding in self.findings(fact, node) if finding["status"] != "match"]
        return only

    def statuses(self, fact, node=None):
        return {finding["status"] for finding in self.findings(fact, node)}

    def fact(self, name, node=None):
        return self.node(node)["facts"][name]

    def workload_fact(self, name, node=None):
        return self.node(node)["workloads"][0]["facts"][name]


def environment(env=None):
    return ENV | {name: str(value) for name, value in (env or {}).items()}


def configcheck(*words, env=None, stdin="", wrapper=(), timeout=120, **options):
    command = [*wrapper, PROGRAM, *map(str, words)]
    env = environment(env)
    if wrapper or options or any(name.startswith(warm_start.READ_AT_START) for name in env):
        done = subprocess.run(command, env=env, input=stdin.encode(), capture_output=True, timeout=timeout, **options)
    else:
        done = warm_start.run(command, env, stdin.encode(), timeout)
    result = Result(done.returncode, done.stdout.decode(), done.stderr.decode())
    assert "Traceback" not in result.said, result.said
    return result


def start(*words, env=None):
    pipe = subprocess.PIPE
    # A suite that was started in the background ignores SIGINT, and its children would inherit that.
    command = ["/usr/bin/env", "--default-signal", PROGRAM, *map(str, words)]
    return subprocess.Popen(command, env=environment(env), stdout=pipe, stderr=pipe, text=True)


def finish(process):
    out, err = process.communicate(timeout=90)
    assert "Traceback" not in err, err
    return Result(process.returncode, out, err)
