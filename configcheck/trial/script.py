"""Tries the job's own PyTorch and NCCL on all ranks. If all is well, it becomes the job.

    torchrun --nproc-per-node 8 trial.py -- python train.py

This file is a part of configcheck. It runs by itself, and needs only Python 3.9 and PyTorch.
"""

from __future__ import annotations

import argparse
import json
import re
import sys
from collections.abc import Sequence
from contextlib import suppress

from configcheck.trial.rank import BACKENDS, MAX_TIMEOUT, TIMEOUT, run, show
from configcheck.trial.verdict import (
    CANNOT_RUN,
    FAILED,
    NETWORK,
    PASSED,
    Options,
    Report,
    Review,
    Verdict,
    logged,
    named,
)

# PyTorch brings no YAML reader. So this file takes the one golden that most trials need, and refuses all others.
_GOLDEN = re.compile(r"\s*\{?\s*facts:\s+(?:\{\s*)?ncclTransport: +(IB|Socket)[\s}]*")
_EXAMPLE = '"facts: {ncclTransport: IB}"'


class _AsksTransport(Review):
    has_golden = True

    def __init__(self, transport: str) -> None:
        self._transport = transport

    def judge(self, verdict: Verdict, reports: Sequence[Report]) -> Verdict:
        if verdict.status == PASSED:
            if wrong := [each for each in reports if set(logged(each, NETWORK)) - {self._transport}]:
                cause = (
                    f"NCCL uses the network {logged(wrong[0], NETWORK)[-1]}, and the golden asks for {self._transport}"
                )
                verdict = Verdict(FAILED, [f"failed on {named(wrong)}: {cause}"])
            elif unseen := [each for each in reports if not logged(each, NETWORK)]:
                verdict = Verdict(CANNOT_RUN, [f"failed on {named(unseen)}: no log of NCCL's shows the transport"])
        return super().judge(verdict, reports)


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
    parser.add_argument("--golden", help=f"Fail on another transport. This file reads only {_EXAMPLE}")
    parser.add_argument("-v", "--verbose", action="store_true", help="Show NCCL's log after a pass too.")
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="-- COMMAND", help="Run this after a pass.")
    given = parser.parse_args()
    command = given.command[1:] if given.command[:1] == ["--"] else given.command
    options = Options(given.backend, given.timeout, given.min_bandwidth, given.verbose, command)
    if given.golden is None:
        return run(options, Review(), sys.executable)
    try:
        with open(given.golden, "rb") as file:
            data = file.read(1 << 20)
        text = data.decode(json.detect_encoding(data), "replace")
    except OSError as error:
        parser.error(f"{given.golden}: {error.strerror}")
    if not (asked := _GOLDEN.fullmatch(re.sub(r"""(?m)(^|\s)#.*|^---|["']""", "", text))):
        show([f"cannot be run: this file reads only a golden such as {_EXAMPLE}; configcheck trial reads all"], 2)
        return CANNOT_RUN
    return run(options, _AsksTransport(asked[1]), sys.executable)


if __name__ == "__main__":
    sys.exit(main())
