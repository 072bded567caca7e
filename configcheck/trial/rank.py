#!/usr/bin/env python3
"""Tries the job's own PyTorch and NCCL on all ranks. If all is well, it becomes the job.

    torchrun --nproc-per-node 8 trial.py -- python train.py

This file is a part of configcheck. It runs by itself too, and needs only Python 3.9 and PyTorch.
"""

# A rank is three processes. The first keeps the time limit and becomes the job, so it never loads PyTorch.
# The second runs in the job's Python, and connects the first to PyTorch's store, where the ranks agree.
# The third is a fork of the second, and does the steps. So if a step crashes or hangs, the others are still told.

from __future__ import annotations

import argparse
import atexit
import fcntl
import importlib
import itertools
import json
import os
import queue
import re
import select
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

PASSED, FAILED, CANNOT_RUN = 0, 1, 3
BACKENDS = ("nccl", "gloo")
TIMEOUT, MAX_TIMEOUT = 300, 86400
STEPS = ("import", "GPU", "rendezvous", "Gloo group", "NCCL start", "small all-reduce", "large all-reduce")
IMPORT, GPU, RENDEZVOUS, GLOO, NCCL, SMALL, LARGE = STEPS
LARGE_BYTES = {"nccl": 256 << 20, "gloo": 4 << 20}
FIXES = {
    IMPORT: "Check that the job's Python can import torch. On a slow disk, raise --timeout.",
    GPU: "Check that the rank has a GPU, that nvidia-smi works there, and that PyTorch is built for this driver.",
    RENDEZVOUS: "Check that all ranks were started, and that each can reach MASTER_ADDR on MASTER_PORT.",
    GLOO: "Set GLOO_SOCKET_IFNAME to an interface on which all nodes reach each other, and check the firewall.",
    LARGE: "If it hangs, compare the MTU of the nodes and the switches.",
}

# The variables for a rank, the number of ranks, and the rank on its node. The launcher nearest to the rank is first.
LAUNCHERS = (
    ("RANK", "WORLD_SIZE", "LOCAL_RANK"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_LOCAL_RANK"),
    ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"),
    ("SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID"),
)
_RANKS_ON_NODE = ("LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MV2_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS")
_LOG_SETTINGS = {
    "NCCL_DEBUG": "INFO",
    "NCCL_DEBUG_SUBSYS": "INIT,BOOTSTRAP,ENV,NET",
    "NCCL_DEBUG_FILE": "/dev/stdout",  # NCCL would empty a file that the user named, here or in nccl.conf.
}
_LOG_LINE = re.compile(r"NCCL (INFO|WARN|ATTN) |^(NCCL version |libibverbs: |libfabric:)")
_FOR_EACH_CHANNEL = re.compile(r"NCCL INFO (Channel|Ring|Tree|New proxy|Connected to proxy|.*ncclIb|.*Dev \d+ Port)")
_LAST_WORDS = re.compile(r"\s*what\(\): |Fatal Python error: |\w+Error: |.*error while loading shared libraries")
_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|AUTH|KEY", re.IGNORECASE)
_PYTHON = re.compile(r"(.*/)?python[\d.]*")
_MOST_LOG_LINES, _LONGEST_LINE = 400, 2000
_EVENT, _AS_CHILD = "\0trial ", "--as-child"
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Options(NamedTuple):
    backend: str
    timeout: float
    min_bandwidth: float | None
    verbose: bool
    command: Sequence[str]


class Place(NamedTuple):
    """What the launcher told this rank."""

    rank: int
    size: int
    local_rank: int
    node: str
    address: str
    port: int
    has_agent: bool
    """torchrun's agent serves the store. Otherwise rank 0 does, on the port that the job will use next."""


class Report(NamedTuple):
    """What a rank tells the others."""

    rank: int
    node: str
    step: str = RENDEZVOUS
    state: str = "silent"
    """A key of _CAUSES, or "passed"."""
    cause: str = ""
    seconds: float = 0
    log: Sequence[str] = ()


# The states that can explain a failure, the likeliest first. A rank that dies makes the others fail or wait.
_CAUSES = {
    "crashed": "",
    "silent": "it stopped answering, so it was killed, or its node is cut off",
    "failed": "",
    "waiting": "the step did not end within the time limit",
}


class Verdict(NamedTuple):
    status: int
    lines: Sequence[str]


class Review:
    """What `configcheck trial` adds to this file."""

    def prepare(self, place: Place) -> None:
        """Runs while PyTorch loads."""

    def notes(self, own: Report) -> list[str]:
        """Lines that only this rank prints."""
        return []

    def judge(self, verdict: Verdict, reports: Sequence[Report]) -> Verdict:
        """Runs on the one rank that decides."""
        if verdict.status == PASSED or not any(report.log for report in reports):
            return verdict
        return Verdict(verdict.status, [*verdict.lines, "For more, give this output to: configcheck explain --from"])


class CannotRun(Exception):
    pass


class _Stopped(BaseException):
    pass


class _NoAnswer(Exception):
    """The store, or the process that connects us to it, did not answer."""


def find_place() -> Place:
    env = {name: value.strip() for name, value in os.environ.items() if value.strip()}
    if "SLURM_JOB_ID" in env and "SLURM_STEP_ID" not in env:
        env.pop("SLURM_NTASKS", None)  # A batch script is one process, however many tasks it may start.

    def number(name: str, low: int, high: int) -> int:
        if not re.fullmatch(r"[0-9]{1,9}", env[name]) or not low <= int(env[name]) <= high:
            raise CannotRun(f'{name} is "{env[name][:40]}", and must be a number from {low} to {high}')
        return int(env[name])

    rank, size = 0, 1
    launchers = [names for names in LAUNCHERS if names[0] in env and names[1] in env]
    if launchers:
        size = number(launchers[0][1], 1, 1 << 20)
        rank = number(launchers[0][0], 0, size - 1)
    elif env.get("WORLD_SIZE", "1") != "1" or env.get("RANK", "0") != "0":
        raise CannotRun("only one of RANK and WORLD_SIZE is set; start the trial with torchrun, srun or mpirun")
    local_rank = next((number(names[2], 0, 1 << 20) for names in launchers if names[2] in env), rank)
    by_srun = "SLURM_STEP_ID" in env and env.get("SLURM_PROCID") == str(rank)
    node = env.get("NODE_NAME") or (by_srun and env.get("SLURMD_NODENAME")) or socket.gethostname()

    address = env.get("MASTER_ADDR", "")
    is_own_step = by_srun and env.get("SLURM_STEP_NUM_TASKS") == str(size)  # And not one of mpirun's daemons.
    if not address and size > 1:
        nodes = env.get("SLURM_STEP_NODELIST" if is_own_step else "SLURM_JOB_NODELIST", "")
        if str(size) in map(env.get, _RANKS_ON_NODE) or (is_own_step and env.get("SLURM_STEP_NUM_NODES") == "1"):
            address = "127.0.0.1"
        elif nodes:
            address = _first_slurm_node(nodes)
        else:
            raise CannotRun("MASTER_ADDR is not set; set it to the host of rank 0, as in mpirun -x MASTER_ADDR=HOST")
    # Jobs that share a node get different ports, below those that Linux hands out by itself.
    job = "".join(env.get(name, "") for name in ("SLURM_JOB_ID", "SLURM_STEP_ID" if is_own_step else "PMIX_NAMESPACE"))
    port = number("MASTER_PORT", 1, 65535) if "MASTER_PORT" in env else 20000 + zlib.crc32(job.encode()) % 9000
    return Place(rank, size, local_rank, node, address, port, env.get("TORCHELASTIC_USE_AGENT_STORE") == "True")


def _first_slurm_node(hostlist: str) -> str:
    name = re.sub(r"\[(\d+)[^]]*\]", r"\1", hostlist).split(",")[0]
    with suppress(OSError, UnicodeError):
        socket.getaddrinfo(name, None)
        return name
    with suppress(OSError, subprocess.SubprocessError):  # Slurm's name for a node need not be a host's name.
        said = subprocess.run(["scontrol", "show", "node", name], input=b"", capture_output=True, timeout=10).stdout
        if found := re.search(rb"NodeAddr=(\S+)", said):
            return found[1].decode()
    return name


def find_python(command: Sequence[str], usual: str | None) -> list[str]:
    """The words that start the job's Python: the one in COMMAND, or in its script's first line, or else `usual`."""
    words = list(command)
    if words and (program := shutil.which(words[0])) and not program.endswith("/configcheck"):
        with suppress(OSError), open(program, "rb") as file:
            if (first := file.readline(256)).startswith(b"#!"):
                words += os.fsdecode(first[2:]).split()
    for index, word in enumerate(words):
        if _PYTHON.fullmatch(word) and (python := shutil.which(word)):
            return [python, *itertools.takewhile(re.compile(r"-[BEIOPSbsu]+").fullmatch, words[index + 1 :])]
    if not usual:
        raise CannotRun("the trial needs the job's Python and PyTorch, and there is no Python in COMMAND or on PATH")
    return [usual]


def _without_secrets(text: str) -> str:
    secrets = [value for name, value in os.environ.items() if len(value) >= 8 and _SECRET_NAME.search(name)]
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "***")
    return re.sub(r"://[^/@\s]+@", "://***@", text)


def _tell(**event: object) -> None:
    """On the same pipe as NCCL's log, so that a warning always arrives before the error that it explains."""
    os.write(1, f"\n{_EVENT}{json.dumps(event)}\n".encode())


def _fail(error: BaseException, **more: object) -> None:
    text = _without_secrets(f"{type(error).__name__}: {error}").partition("Exception raised from")[0]
    _tell(state="failed", cause=" ".join(text.split())[:600], **more)


def _ending(code: int) -> str:
    if code >= 0:
        return f"its process ended with status {code}"
    names = {number.value: number.name for number in signal.Signals}
    return f"its process was killed by {names.get(-code, f'signal {-code}')}"


def _open_store(dist: Any, place: Place, serve: bool, limit: timedelta) -> Any:
    if not place.address:
        return dist.HashStore()
    while not serve:  # PyTorch would try again too, but more slowly, and would not say why.
        try:
            socket.create_connection((place.address, place.port), 3).close()
            break
        except OSError as error:
            _tell(unreachable=error.strerror or str(error))
            time.sleep(0.05 + place.size / 1000)
    _tell(unreachable="")
    without_libuv = os.environ.get("USE_LIBUV") == "0" and "use_libuv" in dist.TCPStore.__init__.__doc__
    more = {"use_libuv": False} if without_libuv else {}
    return dist.TCPStore(place.address, place.port, is_master=serve, timeout=limit, wait_for_workers=False, **more)


def _do_steps(torch: Any, place: Place, backend: str, limit: timedelta, wait_for_all: Callable[[], str]) -> None:
    dist, device, group = torch.distributed, "cpu", None
    torch.set_num_threads(1)

    def all_reduce(size: int, device: str, group: Any) -> float:
        values = torch.full((size // 4,), place.rank % 8 + 1, dtype=torch.float32, device=device)
        values[0].item()  # Reading a value waits for the GPU.
        started = time.perf_counter()
        dist.all_reduce(values, group=group)
        values[0].item()
        seconds = time.perf_counter() - started
        expected = sum(rank % 8 + 1 for rank in range(place.size))
        for found in (values.min().item(), values.max().item()):
            if found != expected:
                raise ValueError(f"the result is wrong: a sum is {found:g}, and must be {expected}")
        return seconds

    if backend == "nccl":
        _tell(step=GPU)
        torch.cuda.init()
        index = place.local_rank % torch.cuda.device_count()
        torch.cuda.set_device(index)
        device = f"cuda:{index}"
        torch.ones(1, device=device).add(1).item()
    _tell(step=RENDEZVOUS)
    prefix = wait_for_all()
    store = dist.PrefixStore(f"{prefix}group", _open_store(dist, place, False, limit))
    _tell(step=GLOO)
    dist.init_process_group("gloo", store=store, rank=place.rank, world_size=place.size, timeout=limit)
    dist.barrier()
    if backend == "nccl":
        _tell(step=NCCL)
        group = dist.new_group(backend="nccl", timeout=limit)
        dist.barrier(group=group, device_ids=[index])
    _tell(step=SMALL)
    all_reduce(1024, device, group)
    _tell(step=LARGE)
    if backend == "nccl":
        all_reduce(LARGE_BYTES[backend], device, group)  # NCCL opens more connections for its first large message.
    _tell(seconds=all_reduce(LARGE_BYTES[backend], device, group), state="passed")


def _be_child(given: str) -> None:
    """Starts the steps, and then answers each request on stdin with a call to the store."""
    fields, backend, timeout, answers = json.loads(given)
    place, limit = Place(*fields), timedelta(seconds=timeout + 60)  # Our own time limit must come first.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        torch = importlib.import_module("torch")
        if not importlib.import_module("torch.distributed").is_available():
            raise ModuleNotFoundError("this PyTorch is built without torch.distributed", name="torch")
    except Exception as error:
        _fail(error, no_torch=isinstance(error, ModuleNotFoundError) and error.name in ("torch", "torch.distributed"))
        return
    _tell(step=RENDEZVOUS)
    start, starter = os.pipe()
    if not (worker := os.fork()):
        os.close(answers)
        try:
            _do_steps(torch, place, backend, limit, lambda: os.read(start, 256).decode())
        except Exception as error:
            _fail(error)
        time.sleep(limit.total_seconds())  # If it ended now, the others would fail too, and hide the cause.
        return
    _tell(worker=worker)
    threading.Thread(target=lambda: _tell(ended=os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1]))).start()
    try:
        store = _open_store(torch.distributed, place, place.rank == 0 and not place.has_agent, limit)
    except Exception as error:
        _fail(error, step=RENDEZVOUS)
        store = None
    with open(answers, "w", buffering=1) as file:
        for number, method, *arguments in map(json.loads, sys.stdin):
            try:
                call = (lambda text: os.write(starter, text.encode())) if method == "start" else getattr(store, method)
                result = call(*arguments)
                answer = [number, True, result.decode() if isinstance(result, bytes) else result]
            except Exception:
                answer = [number, False, None]
            print(json.dumps(answer), file=file)


class _Child:
    """The two processes in the job's Python, as the first process sees them."""

    def __init__(self, python: list[str], place: Place, options: Options) -> None:
        self.python, self.place = python[0], place
        self.told: dict[str, Any] = {"step": IMPORT, "state": "waiting", "cause": "", "seconds": 0}
        self._log: list[str] = []
        self._last_words = ""
        self._is_ending = False
        self._numbers = itertools.count()
        self._answers: queue.Queue[Any] = queue.Queue()
        (answers, their_answers), (lifeline, self._lifeline) = os.pipe(), os.pipe()
        given = json.dumps([place, options.backend, options.timeout, their_answers])
        try:
            self.process = subprocess.Popen(
                [*python, os.path.abspath(__file__), _AS_CHILD, given],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env={**os.environ, **_LOG_SETTINGS},
                pass_fds=(their_answers, lifeline),
                start_new_session=True,
            )
        except OSError as error:
            raise CannotRun(f"cannot run {python[0]}: {error.strerror}") from None
        with suppress(OSError, AttributeError):  # Linux then kills them when we end, even by SIGKILL.
            fcntl.fcntl(lifeline, fcntl.F_SETOWN, -self.process.pid)
            fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
        os.close(lifeline)
        os.close(their_answers)
        self._reader = threading.Thread(target=self._read_output, daemon=True)
        self._reader.start()
        threading.Thread(target=self._read_answers, args=(answers,), daemon=True).start()

    def _read_output(self) -> None:
        assert self.process.stdout
        output, shapes = self.process.stdout, set()
        for data in iter(lambda: output.readline(1 << 16), b""):
            line = data.decode(errors="replace").rstrip()
            if line.startswith(_EVENT):
                event = json.loads(line[len(_EVENT) :])
                if "ended" in event:
                    event.update(state="crashed", cause=_ending(event["ended"]) + self._last_words)
                if self.told["state"] != "waiting":  # The first outcome stands.
                    event = {name: value for name, value in event.items() if name not in Report._fields}
                self.told = {**self.told, **event}
            elif _LOG_LINE.search(line):
                # NCCL repeats some lines for each channel and peer. One of each kind is enough.
                shape = re.sub(r"0x\w+|[-\d /]+", "", line) if _FOR_EACH_CHANNEL.search(line) else line
                if shape not in shapes:
                    shapes.add(shape)
                    self._log.append(_without_secrets(line)[:_LONGEST_LINE])
                    del self._log[_MOST_LOG_LINES * 3 // 4 : -_MOST_LOG_LINES // 4]
            elif _LAST_WORDS.match(line):
                self._last_words = f", after: {_without_secrets(line).strip()[:600]}"

    def _read_answers(self, descriptor: int) -> None:
        with open(descriptor) as answers, suppress(ValueError):
            for line in answers:
                self._answers.put(json.loads(line))
        self._is_ending = True
        self._answers.put(None)

    def ask(self, until: float, *request: object) -> Any:
        assert self.process.stdin
        number = next(self._numbers)
        line, pipe = json.dumps([number, *request]).encode() + b"\n", self.process.stdin.fileno()
        os.set_blocking(pipe, False)
        with suppress(OSError, queue.Empty):
            while line and select.select([], [pipe], [], _left(until))[1]:
                line = line[os.write(pipe, line) :]
            while not self._is_ending and (answer := self._answers.get(timeout=_left(until))):
                if answer[:2] == [number, True]:
                    return answer[2]
                if answer[0] == number:
                    break
        raise _NoAnswer

    def has_ended(self) -> bool:
        """Also waits a moment for the last of its output."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(2 if self._is_ending else 0)
            self._reader.join(0.2)
            if self.told["state"] in ("waiting", "passed"):
                self.told |= {"state": "crashed", "cause": _ending(self.process.returncode) + self._last_words}
        return self.process.returncode is not None

    def report(self) -> Report:
        told = {name: value for name, value in self.told.items() if name in Report._fields}
        return Report(self.place.rank, self.place.node, log=self._log[:], **told)

    def stop(self, patience: float) -> None:
        """Waits for them to end, so that the job finds its GPU and its port free."""
        until = time.monotonic() + patience
        if "worker" in self.told and "ended" not in self.told:
            with suppress(OSError):
                os.kill(self.told["worker"], signal.SIGKILL)  # First, so that its parent is there to collect it.
            _wait_for(lambda: "ended" in self.told or self.process.poll() is not None, until, 0.005)
        with suppress(OSError):
            os.killpg(self.process.pid, signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(1)
        self._reader.join(1)


def _left(until: float) -> float:
    return max(0, until - time.monotonic())


def _wait_for(look: Callable[[], T], until: float, pause: float) -> T:
    while not (result := look()) and time.monotonic() < until:
        time.sleep(pause)
    return result


class _Meeting:
    """Brings the ranks to one verdict: the first that is written to the store."""

    def __init__(self, child: _Child, options: Options, review: Review, end: float) -> None:
        self.child, self.place, self.options, self.review, self.end = child, child.place, options, review, end
        self.last_moment = end - min(10, options.timeout / 3)
        """For the steps. The rest of the time is for agreeing on what went wrong."""
        self.pause = 0.02 + self.place.size / 2000
        self.prefix = ""
        self.is_connected = False
        self._welcome, self._welcomed = "", 0

    def _store(self, method: str, key: str, *arguments: object) -> Any:
        return self.child.ask(self.end, method, (self.prefix or "configcheck/") + key, *arguments)

    def _first(self, key: str, value: object = None) -> Any:
        """Writes the value if the key has none yet. Gives what it has then, and never waits for it."""
        return json.loads(self._store("compare_set", key, "", "" if value is None else json.dumps(value)) or "null")

    def _all_have(self, done: str) -> bool:
        return bool(self._store("add", done, 0) >= self._store("add", "arrived", 0))

    def decide(self) -> Verdict:
        try:
            if not self._join():
                return self._alone("rank 0 never arrived, or gave up before this rank came")
            left = self._follow_steps()
            started = time.monotonic()
            self._store("set", f"report/{self.place.rank}", json.dumps(self.child.report()))
            self._store("add", "reported", 1)
            if self.place.rank == 0:
                _wait_for(lambda: self._all_have("reported"), started + 0.3 * left, self.pause)
            else:  # It decides only if rank 0 is gone.
                _wait_for(lambda: self._first("verdict"), started + 0.6 * left, self.pause)
            verdict = self._first("verdict") or self._judge()
            self.end = max(self.end, time.monotonic() + 1)  # However long that took, the first verdict counts.
            return Verdict(*self._first("verdict", verdict))
        except _NoAnswer:
            where = f"{'torchrun' if self.place.has_agent else 'rank 0'} at {self.place.address}:{self.place.port}"
            if self.is_connected:
                return self._alone(f"the connection to {where} was lost, so it has ended or is cut off")
            return self._alone(f"{where} never answered ({self.child.told.get('unreachable') or 'timed out'})")

    def _join(self) -> bool:
        """torchrun's store outlives a restart. So each rank draws a new ticket, and rank 0 answers with its own."""
        ticket = self.child.ask(self.last_moment, "add", "configcheck/tickets", 1)
        self.is_connected = True
        own = [ticket, self.place.size, self.options.backend]
        self._welcome = json.dumps(own)
        theirs = own
        if self.place.rank:
            theirs = _wait_for(lambda: self._first(f"welcome/{ticket}"), self.last_moment, self.pause)
        if not theirs:
            return False
        self.prefix = f"configcheck/{theirs[0]}/"
        if theirs[1:] != own[1:]:
            self._object("it has {} ranks and {}, and rank 0 has {} ranks and {}".format(*own[1:], *theirs[1:]))
        if (other := self._first(f"rank/{self.place.rank}", [ticket, self.place.node]))[0] != ticket:
            self._object(f"a process on {other[1]} has the same rank")
        self._store("add", "arrived", 1)
        return True

    def _object(self, cause: str) -> None:
        self._end_all(Report(self.place.rank, self.place.node, state="crashed", cause=cause))

    def _end_all(self, own: Report) -> None:
        self._first("verdict", Verdict(FAILED, _failure([own])))
        self._first("alarm", 1)

    def give_up(self, own: Report) -> None:
        self.end = time.monotonic() + 1
        with suppress(_NoAnswer):
            if self.prefix:
                self._end_all(own)
                self.leave(1)

    def _follow_steps(self) -> float:
        """Until all ranks have passed, or one raises the alarm. Gives the seconds that are left for agreeing."""
        all_here = has_passed = False
        last_moment = self.last_moment
        while True:
            if self.place.rank == 0 and not all_here:
                tickets = self.child.ask(self.end, "add", "configcheck/tickets", 0)
                for ticket in range(self._welcomed + 1, tickets + 1):
                    self.child.ask(self.end, "set", f"configcheck/welcome/{ticket}", self._welcome)
                self._welcomed = tickets
            if not all_here and (all_here := self._store("add", "arrived", 0) >= self.place.size):
                self.child.ask(self.end, "start", self.prefix)
            state, now = self.child.told["state"], time.monotonic()
            if state == "passed" and not has_passed:
                has_passed = self._store("add", "passed", 1)
            if has_passed and self._store("add", "passed", 0) >= self.place.size:
                return min(60, self.end - now)
            if state in ("failed", "crashed"):  # Ranks that are still loading PyTorch should hear the cause too.
                last_moment = min(last_moment, now if all_here else now + 30)
            if left := self._first("alarm", min(10, self.end - now) if now >= last_moment else None):
                left = min(left, self.end - now)
                _wait_for(lambda: self.child.told["state"] != "waiting", now + 0.1 * left, 0.01)
                return float(left)
            time.sleep(self.pause)

    def _judge(self) -> Verdict:
        reports = []
        for rank in range(self.place.size):
            if report := self._first(f"report/{rank}"):
                reports.append(Report(*report))
            elif arrival := self._first(f"rank/{rank}"):
                reports.append(Report(rank, arrival[1]))
        return self.review.judge(_verdict(reports, self.place.size, self.options), reports)

    def _alone(self, trouble: str) -> Verdict:
        """What a rank can say without the others. They miss it in turn."""
        is_dead = self.child.has_ended()
        own = self.child.report()
        if self.child.told.get("no_torch"):
            raise CannotRun(f"the trial needs PyTorch, and {self.child.python} has none ({own.cause})")
        if is_dead or own.step == IMPORT or (own.state in ("failed", "crashed") and not self.prefix):
            return self.review.judge(Verdict(FAILED, _failure([own])), [own])
        return Verdict(FAILED, _failure([own._replace(step=RENDEZVOUS, state="failed", cause=trouble)]))

    def leave(self, patience: float) -> None:
        """No rank ends before all have shown the verdict: its launcher would kill them, or take the store away."""
        if not self.prefix:
            return
        self.end = time.monotonic() + patience
        with suppress(_NoAnswer):
            self._store("add", "informed", 1)
            # The job's ranks must not find our store on their port. So they stay until rank 0 has closed it.
            is_last = self.place.rank == 0 or self.place.has_agent
            _wait_for(lambda: self._all_have("informed") and is_last, self.end, self.pause)


def _verdict(reports: Sequence[Report], size: int, options: Options) -> Verdict:
    if missing := sorted(set(range(size)) - {report.rank for report in reports}):
        lines = [f'failed at step "{RENDEZVOUS}": {_ranks(missing)} never arrived', f"  arrived: {named(reports)}"]
        lines.append(f"  fix: Read the output of the missing ranks. {FIXES[RENDEZVOUS]}")
        broken = [report for report in reports if report.state in ("failed", "crashed")]
        return Verdict(FAILED, [*(_failure(broken) if broken else ()), *lines])
    if any(report.state != "passed" for report in reports):
        return Verdict(FAILED, _failure(reports))
    networks = sorted({name for report in reports for name in _logged(report, r"NCCL INFO Using network (.+)")})
    by = f"{options.backend}" + (f" with the network {' and '.join(networks)}" if networks else "")
    passed = f"passed: {named(reports)}, by {by}"
    if size == 1:
        return Verdict(PASSED, [f"{passed}; one rank has no bandwidth to measure"])
    # The bus bandwidth of https://github.com/NVIDIA/nccl-tests/blob/master/doc/PERFORMANCE.md
    seconds = sorted(report.seconds for report in reports)[(size - 1) // 2]
    bandwidth = LARGE_BYTES[options.backend] * 2 * (size - 1) / size / seconds / 1e9
    measured = f"the bus bandwidth is {bandwidth:.3g} GB/s"
    if options.min_bandwidth and bandwidth < options.min_bandwidth:
        cause = f"{measured} by {by}, and --min-bandwidth is {options.min_bandwidth:g}"
        return Verdict(FAILED, [f'failed at step "{LARGE}" on {named(reports)}: {cause}'])
    return Verdict(PASSED, [f"{passed}; {measured}"])


def _failure(reports: Sequence[Report]) -> list[str]:
    """Blames the ranks with the likeliest state, and of those the ones at the earliest step.

    A silent rank is taken to be where the others wait for it.
    """
    steps = [report.step for report in reports if report.state != "silent"] or [RENDEZVOUS]
    reports = [each._replace(step=min(steps, key=STEPS.index)) if each.state == "silent" else each for each in reports]
    order = {
        each.rank: (list(_CAUSES).index(each.state), STEPS.index(each.step))
        for each in reports
        if each.state != "passed"
    }
    worst = min(order.values())
    causes: dict[str, list[Report]] = {}
    for report in reports:
        if order.get(report.rank) == worst:
            causes.setdefault(_CAUSES[report.state] or report.cause, []).append(report)
    blamed = [each for alike in causes.values() for each in alike]
    lines = [f'failed at step "{blamed[0].step}" on {named(alike)}: {cause}' for cause, alike in causes.items()]
    if lines[3:]:
        lines[3:] = [f"  in all, this step failed on {named(blamed)}"]
    for report in (*blamed, *reports):
        if warnings := list(dict.fromkeys(_logged(report, r"NCCL WARN (.+)"))):  # The first can be harmless.
            lines += [f"  NCCL warns on {named([report])}: {text}" for text in warnings[:3]]
            break
    if blamed[0].state in ("failed", "waiting") and blamed[0].step in FIXES:
        lines.append(f"  fix: {FIXES[blamed[0].step]}")
    return lines


def _logged(report: Report, pattern: str) -> list[str]:
    return re.findall(pattern, "\n".join(report.log))


def _ranks(numbers: Sequence[int]) -> str:
    runs = [[number for _, number in run] for _, run in itertools.groupby(enumerate(numbers), lambda p: p[1] - p[0])]
    return f"rank{'s' if len(numbers) > 1 else ''} " + _some(f"{r[0]}-{r[-1]}" if r[1:] else str(r[0]) for r in runs)


def _some(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:8]) + (f" and {len(distinct) - 8} more" if distinct[8:] else "")


def named(reports: Sequence[Report]) -> str:
    nodes = dict(sorted((report.rank, report.node) for report in reports))
    return f"{_ranks(list(nodes))} ({_some(nodes.values())})"


def _show(lines: Iterable[str], descriptor: int, prefix: str = "configcheck trial: ") -> None:
    """One write for each line, so that ranks do not tear each other's."""
    for line in lines:
        text = "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in line)
        with suppress(OSError):
            os.write(descriptor, f"{prefix}{text}\n".encode())


def _raise_stopped(number: int, frame: object) -> None:
    for other in _SIGNALS:
        if signal.getsignal(other) is _raise_stopped:
            signal.signal(other, lambda *_: None)  # A second signal must not stop the clean-up.
    raise _Stopped(number)


def _try_it(options: Options, review: Review, usual_python: str | None, output: int) -> int:
    end = time.monotonic() + options.timeout
    child = _Child(find_python(options.command, usual_python), find_place(), options)
    meeting, patience = _Meeting(child, options, review, end), 1.0
    try:
        review.prepare(child.place)
        verdict = meeting.decide()
        own = child.report()
        _show(own.log if verdict.status or options.verbose else (), output, "")
        _show([*verdict.lines, *review.notes(own)], output)
        patience = 30 if verdict.status == PASSED else min(2, max(0.2, _left(end) / 2))
        meeting.leave(patience * (2 if verdict.status == PASSED else 1))
        return verdict.status
    except _Stopped as stop:
        own = child.report()
        own = own._replace(state="crashed", cause=own.cause or f"it was stopped by {signal.Signals(stop.args[0]).name}")
        _show(own.log, output, "")
        _show(_failure([own]), output)
        meeting.give_up(own)
        raise
    finally:
        child.stop(patience)


def run(options: Options, review: Review, usual_python: str | None) -> int:
    """Gives the exit status, unless it becomes the job."""
    output = 2 if options.command else 1
    if options.command and not shutil.which(options.command[0]):  # Now, or the other ranks would start without it.
        _show([f"cannot run {options.command[0]}: there is no such program"], 2)
        return 127
    for number in _SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, _raise_stopped)
    try:
        status = _try_it(options, review, usual_python, output)
        if status == PASSED and options.command:
            return become(options.command, lambda message: _show([message], 2))
    except CannotRun as error:
        _show([f"cannot be run on {socket.gethostname()}: {error}"], 2)
        return CANNOT_RUN
    except _Stopped as stop:
        return 128 + int(stop.args[0])
    return status


def become(command: Sequence[str], complain: Callable[[str], None]) -> int:
    """Replaces this process with the job, undoing what Python changed when it started."""
    environment = dict(os.environb)
    with suppress(OSError), open("/proc/self/environ", "rb") as file:
        original = dict(entry.partition(b"=")[::2] for entry in file.read().split(b"\0") if entry)
        environment.pop(b"LC_CTYPE", None)  # Python sets it under the C locale.
        environment |= {name: value for name, value in original.items() if name == b"LC_CTYPE"}
    atexit._run_exitfuncs()  # The Kubernetes client removes its copies of our keys only at exit.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], list(command), environment)
    except (OSError, ValueError) as error:
        complain(f"cannot run {command[0]}: {getattr(error, 'strerror', error)}")
        return 127 if isinstance(error, FileNotFoundError) else 126


def _positive(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) <= MAX_TIMEOUT:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text} is not a number above 0 and up to {MAX_TIMEOUT}")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument(
        "--backend", type=str.lower, choices=BACKENDS, default="nccl", help="With gloo, no GPU is used."
    )
    parser.add_argument("--timeout", type=_positive, default=TIMEOUT, metavar="SECONDS", help="Fail after this long.")
    parser.add_argument("--min-bandwidth", type=_positive, metavar="GB/S", help="Fail below this bus bandwidth.")
    parser.add_argument("--golden", help="Only configcheck trial can read a golden.")
    parser.add_argument("-v", "--verbose", action="store_true", help="Show NCCL's log after a pass too.")
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="-- COMMAND", help="Run this after a pass.")
    given = parser.parse_args()
    if given.golden is not None:
        _show(["cannot be run: this file cannot read a golden; use configcheck trial, or leave out --golden"], 2)
        return CANNOT_RUN
    command = given.command[1:] if given.command[:1] == ["--"] else given.command
    options = Options(given.backend, given.timeout, given.min_bandwidth, given.verbose, command)
    return run(options, Review(), sys.executable)


if __name__ == "__main__":
    if sys.argv[1:2] == [_AS_CHILD]:
        _be_child(sys.argv[2])
        os._exit(1)
    sys.exit(main())
