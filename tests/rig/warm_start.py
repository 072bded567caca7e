"""Runs the command line in a fork of a process that has done its imports and set-up: most of a short run's time.

The fork gets its own arguments, environment, streams and exit status, as a new process would. Tests in which the start
itself matters pass a wrapper, a process option or a variable of Python's, and get the installed program.
"""

import atexit
import gc
import json
import os
import pkgutil
import selectors
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module

READ_AT_START = ("PYTHON", "LD_PRELOAD", "LC_", "LANG")
"""Variables that begin so would come too late for a fork."""
_SLOW_IMPORTS = ("deepdiff", "kubernetes.client", "kubernetes.config", "tabulate")
_CLIENT = """#!{python} -IS
import json, os, socket, sys

def surroundings(process):
    links = [os.readlink(f"/proc/{{process}}/ns/{{name}}") for name in ("cgroup", "mnt", "net", "pid", "user", "uts")]
    status = [line for line in open(f"/proc/{{process}}/status") if line.startswith(("Umask", "Uid", "Cap", "Seccomp"))]
    return links, status, [open(f"/proc/{{process}}/{{name}}").read() for name in ("cgroup", "limits")]

try:
    is_plain = surroundings("self") == surroundings({tests})
except OSError:
    is_plain = False
news, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
with open("/proc/self/environ", "rb") as started_with:  # Python adds LC_CTYPE to os.environ.
    env = dict(os.fsdecode(entry).split("=", 1) for entry in started_with.read().split(b"\\0")[:-1])
if not is_plain or any(name.startswith({read_at_start}) for name in env):
    os.execve({program!r}, sys.argv, env)
request = json.dumps([sys.argv, env, os.getcwd(), {timeout}]).encode()
socket.send_fds(socket.socket(fileno={server}), [request], [0, 1, 2, theirs.fileno()])
theirs.close()
pid, status = int(news.recv(64)), int(news.recv(64))
sys.exit(status if status >= 0 else 128 - status)
"""


@cache
def _server():
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    subprocess.Popen([sys.executable, "-P", __file__], stdin=theirs, env={})  # It ends when `ours` closes.
    theirs.close()
    assert ours.recv(64) == b"ready"
    return ours


class Fork:
    """A running command, with the methods of subprocess.Popen that tests use."""

    def __init__(self, command, env, streams, timeout=0):
        self.args, self.returncode = command, None
        self._news, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)  # Its process ID, and then its status.
        with theirs:
            request = json.dumps([command, env, os.getcwd(), timeout]).encode()
            socket.send_fds(_server(), [request], [*streams, theirs.fileno()])
        self.pid = self._next_number(120)

    def _next_number(self, timeout):
        self._news.settimeout(timeout)
        try:
            return int(self._news.recv(64))
        except (TimeoutError, BlockingIOError):
            raise subprocess.TimeoutExpired(self.args, timeout) from None

    def wait(self, timeout=None):
        if self.returncode is None:
            self.returncode = self._next_number(timeout)
            self._news.close()
        return self.returncode

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


@contextmanager
def running(command, log, env):
    """Like tools.running."""
    with open(os.devnull) as nothing, open(log, "ab") as output:
        process = Fork(command, env, [nothing.fileno(), output.fileno(), output.fileno()])
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def run(command, env, stdin, timeout):
    """Like subprocess.run with captured output."""
    pipes = [os.pipe() for _ in ("stdout", "stderr")]
    with tempfile.TemporaryFile() as given:
        given.write(stdin)
        given.seek(0)
        process = Fork(command, env, [given.fileno(), *(write for _, write in pipes)], timeout)
    received = {read: bytearray() for read, _ in pipes}
    with selectors.DefaultSelector() as selector:
        for read, write in pipes:
            os.close(write)
            selector.register(read, selectors.EVENT_READ)
        while selector.get_map():
            if not (ready := selector.select(timeout + 5)):
                raise subprocess.TimeoutExpired(command, timeout)
            for key, _ in ready:
                received[key.fd] += (chunk := os.read(key.fd, 1 << 20))
                if not chunk:
                    selector.unregister(key.fd)
                    os.close(key.fd)
    stdout, stderr = map(bytes, received.values())
    if process.wait(timeout + 5) == -signal.SIGALRM:
        raise subprocess.TimeoutExpired(command, timeout, stdout, stderr)
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


def run_script(script, program, link, timeout, **options):
    """Runs `sh -e` with a stand-in at `link`. It hands each call to a fork, or to `program` if a fork would differ."""
    server = _server().fileno()
    values = {"program": program, "server": server, "timeout": timeout, "read_at_start": READ_AT_START}
    link.write_text(_CLIENT.format(python=sys.executable, tests=os.getpid(), **values))
    link.chmod(0o755)
    return subprocess.run(["sh", "-ec", script], pass_fds=[server], timeout=timeout, **options)


def _serve():
    import configcheck
    from configcheck.golden.loader import load_goldens
    from configcheck.rules.registry import all_rules

    modules = (info.name for info in pkgutil.walk_packages(configcheck.__path__, "configcheck."))
    for name in (*_SLOW_IMPORTS, *(name for name in modules if not name.endswith("__main__"))):
        import_module(name)
    all_rules()  # It also finds the parsers, and reads the known issues.
    load_goldens("golden.yaml", None, text="facts: {gpuCount: 8}")  # pydantic builds its models.
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests = socket.socket(fileno=os.dup(0))
    requests.send(b"ready")
    while (message := socket.recv_fds(requests, 1 << 20, 4))[0]:
        request, (*streams, status), _, _ = message
        if not os.fork():
            requests.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            if not (child := os.fork()):
                os.close(status)
                _become(*json.loads(request), streams)
            for descriptor in streams:
                os.close(descriptor)
            os.write(status, str(child).encode())
            os.write(status, str(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])).encode())
            os._exit(0)
        for descriptor in (*streams, status):
            os.close(descriptor)


def _become(command, env, folder, timeout, streams):
    from configcheck.commands.main import main

    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = command
    signal.alarm(int(timeout))
    try:
        main()
    except SystemExit as end:
        if not timeout:  # A service whose threads do not end must hang here, as its own process would.
            threading._shutdown()
        atexit._run_exitfuncs()
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(end.code)


if __name__ == "__main__":
    _serve()
