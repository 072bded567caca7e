"""How the ranks agree, through PyTorch's store."""

from __future__ import annotations

import json
import time
from contextlib import suppress
from typing import Any

from configcheck.trial.child import Child, NoAnswer, wait_for
from configcheck.trial.steps import (
    IMPORT,
    RENDEZVOUS,
)
from configcheck.trial.verdict import (
    FAILED,
    PASSED,
    CannotRun,
    Options,
    Report,
    Review,
    Verdict,
    failure,
    verdict_of,
)


class Meeting:
    """Brings the ranks to one verdict: the first that is written to the store."""

    def __init__(self, child: Child, options: Options, review: Review, end: float) -> None:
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
                wait_for(lambda: self._all_have("reported"), started + 0.3 * left, self.pause)
            else:  # It decides only if rank 0 is gone.
                wait_for(lambda: self._first("draft"), started + 0.6 * left, self.pause)
            draft = self._first("draft") or self._judge()
            self.end = max(self.end, time.monotonic() + 3)  # However long that took, the first draft counts.
            verdict = Verdict(*self._first("draft", draft))
            if verdict.status == PASSED and (gone := self._call_the_roll(max(2, 0.3 * left))):
                verdict = Verdict(FAILED, failure(gone))
            return Verdict(*self._first("verdict", verdict))
        except NoAnswer:
            where = f"{'torchrun' if self.place.has_agent else 'rank 0'} at {self.place.address}:{self.place.port}"
            if self.is_connected:
                return self._alone(f"the connection to {where} was lost, so it has ended or is cut off")
            return self._alone(f"{where} never answered ({self.child.told.get('unreachable') or 'timed out'})")

    def _call_the_roll(self, patience: float) -> list[Report]:
        """Gives the ranks that were killed after their report. The job must not start without them."""
        until = min(time.monotonic() + patience, self.end - 1)
        self._store("set", f"ready/{self.place.rank}", "1")
        self._store("add", "ready", 1)
        if wait_for(lambda: self._all_have("ready") or self._first("verdict"), until, self.pause):
            return []
        gone = [rank for rank in range(self.place.size) if not self._first(f"ready/{rank}")]
        return [Report(rank, self._first(f"rank/{rank}")[1]) for rank in gone]

    def _join(self) -> bool:
        """torchrun's store outlives a restart. So each rank draws a new ticket, and rank 0 answers with its own."""
        ticket = self.child.ask(self.last_moment, "add", "configcheck/tickets", 1)
        self.is_connected = True
        given = {"--golden": self.review.has_golden, "--min-bandwidth": self.options.min_bandwidth}
        checks = [option for option, value in given.items() if value]
        own = [ticket, self.place.size, self.options.backend, *checks]
        self._welcome = json.dumps(own)
        theirs = own
        if self.place.rank:
            theirs = wait_for(lambda: self._first(f"welcome/{ticket}"), self.last_moment, self.pause)
        if not theirs:
            return False
        self.prefix = f"configcheck/{theirs[0]}/"
        if theirs[1:3] != own[1:3]:
            self._object("it has {} ranks and {}, and rank 0 has {} ranks and {}".format(*own[1:3], *theirs[1:3]))
        if unmet := [option for option in checks if option not in theirs[3:]]:
            self._object(f"it was given {' and '.join(unmet)}, but rank 0, which judges for all, was not")
        if (other := self._first(f"rank/{self.place.rank}", [ticket, self.place.node]))[0] != ticket:
            self._object(f"a process on {other[1]} has the same rank")
        self._store("add", "arrived", 1)
        return True

    def _object(self, cause: str) -> None:
        self._end_all(Report(self.place.rank, self.place.node, state="crashed", cause=cause))

    def _end_all(self, own: Report) -> None:
        for key in ("verdict", "draft"):
            self._first(key, Verdict(FAILED, failure([own])))
        self._first("alarm", 1)

    def give_up(self, own: Report) -> None:
        self.end = time.monotonic() + 1
        with suppress(NoAnswer):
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
                wait_for(lambda: self.child.told["state"] != "waiting", now + 0.1 * left, 0.01)
                return float(left)
            time.sleep(self.pause)

    def _judge(self) -> Verdict:
        reports = []
        for rank in range(self.place.size):
            if report := self._first(f"report/{rank}"):
                reports.append(Report(*report))
            elif arrival := self._first(f"rank/{rank}"):
                reports.append(Report(rank, arrival[1]))
        return self.review.judge(verdict_of(reports, self.place.size, self.options), reports)

    def _alone(self, trouble: str) -> Verdict:
        """What a rank can say without the others. They miss it in turn."""
        is_dead = self.child.has_ended()
        own = self.child.report()
        if self.child.told.get("no_torch"):
            raise CannotRun(f"the trial needs PyTorch, and {self.child.python} has none ({own.cause})")
        if is_dead or own.step == IMPORT or (own.state in ("failed", "crashed") and not self.prefix):
            return self.review.judge(Verdict(FAILED, failure([own])), [own])
        return Verdict(FAILED, failure([own._replace(step=RENDEZVOUS, state="failed", cause=trouble)]))

    def leave(self, patience: float) -> None:
        """No rank ends before all have shown the verdict: its launcher would kill them, or take the store away."""
        if not self.prefix:
            return
        self.end = time.monotonic() + patience
        with suppress(NoAnswer):
            self._store("add", "informed", 1)
            # The job's ranks must not find our store on their port. So they stay until rank 0 has closed it.
            is_last = self.place.rank == 0 or self.place.has_agent
            wait_for(lambda: self._all_have("informed") and is_last, self.end, self.pause)
