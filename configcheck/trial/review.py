"""What `configcheck trial` adds to the printed file: the log's diagnosis, and the checks of what NCCL chose.

Every rank loads this file, and with Gloo none has a log. So the rest of configcheck is imported only where it is used.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from configcheck import defaults
from configcheck.trial.steps import Place
from configcheck.trial.verdict import Options, Report, Review, Verdict

if TYPE_CHECKING:
    from configcheck.model.snapshot import Snapshot


class FullReview(Review):
    def __init__(self, options: Options, golden: str | None) -> None:
        self._options = options
        self._probed: Snapshot | None = None
        self._golden, self.has_golden = None, golden is not None
        if golden is not None:  # Now, so that a mistake in it costs no trial.
            from configcheck.trial.choices import load_golden

            self._golden = load_golden(golden)

    def prepare(self, place: Place) -> None:
        if self._options.backend == "nccl" and place.local_rank == 0:
            from configcheck.trial.choices import probe_this_process

            self._probed = probe_this_process(min(defaults.TIMEOUT, self._options.timeout / 3))

    def notes(self, own: Report) -> list[str]:
        if not (self._probed and own.log):
            return []
        from configcheck.trial.choices import against_prediction

        try:
            return against_prediction(self._probed, own)
        except Exception as error:  # The verdict stands by now, and the other ranks will act on it.
            return [f"note: NCCL's choices could not be held against our prediction: {type(error).__name__}: {error}"]

    def judge(self, verdict: Verdict, reports: Sequence[Report]) -> Verdict:
        if not (self._golden or any(report.log for report in reports)):
            return verdict
        from configcheck.trial.choices import judge_logs

        return judge_logs(verdict, reports, self._golden)
