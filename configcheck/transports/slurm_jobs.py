"""Asks Slurm about one job: scontrol while it still knows the job, and else sacct."""

import glob
import os
import re
from contextlib import suppress
from dataclasses import dataclass

from configcheck.errors import ConfigcheckError
from configcheck.selectors import hostlist
from configcheck.transports.slurm import SlurmError, ask

_OWN_LINE = re.compile(r"^ {3}(WorkDir|StdOut|StdErr)=(.*)$", re.MULTILINE)
_WORD = re.compile(r"(?<!\S)(\w+)=(\S*)")
_SEPARATOR = "\x1f"
_ACCOUNTED = ("JobIDRaw", "JobID", "State", "ExitCode", "NodeList", "User", "JobName", "WorkDir")
# An older sacct lacks some of these fields, so each is tried in turn.
_ABOUT_OUTPUT = (("StdOut", "StdErr"), ("SubmitLine",), ())
_OUTPUT_OPTION = re.compile(r"\s(?:--(output|error)[= ]|-([oe]) ?)(\S+)")
_SCRIPT_HEAD = 65536
_NO_NODES = ("", "(null)", "None assigned")


@dataclass(frozen=True)
class SlurmJobRecord:
    id: str
    """The number that its steps have. That of an array's task is not the array's."""
    array: str
    """ARRAY_TASK, for a task of an array."""
    part: str
    """LEADER+N, for a part of a heterogeneous job."""
    state: str
    reason: str
    exit_code: str
    nodes: list[str]
    user: str
    name: str
    folder: str
    outputs: tuple[str, ...]
    """File name patterns. A job that srun or salloc started has none."""

    def files(self) -> dict[str, list[str]]:
        """For each output, the files that fit it. See FILENAME PATTERN in https://slurm.schedmd.com/sbatch.html."""
        array, _, task = self.array.partition("_")
        numbers = {"j": self.id, "A": array or self.id, "a": task or "4294967294"}
        texts = {"u": self.user, "x": self.name, "%": "%"}

        def expanded(match: re.Match[str]) -> str:
            if (letter := match[2]) in numbers:
                return numbers[letter].zfill(min(int(match[1] or 0), 10))
            if letter == "J":
                return f"{self.id}*"
            return "*" if letter in tuple("NnstbS") else glob.escape(texts.get(letter, match[0]))

        patterns = {each: re.sub(r"%([0-9]{0,4})(.)|[^%]+", expanded, each) for each in self.outputs}
        return {
            each: sorted(glob.glob(os.path.join(glob.escape(self.folder), pattern)))
            for each, pattern in patterns.items()
        }


def find_slurm_job(job: str, timeout: float) -> list[SlurmJobRecord]:
    """A heterogeneous job has several records, whichever part is named. The first has the job's output."""
    try:
        text = ask(["scontrol", "show", "job", job], timeout)
        records = [_controlled(part) for part in re.split(r"\n\n(?=JobId=)", text) if part.startswith("JobId=")]
    except SlurmError as error:
        if "Invalid job id" not in str(error):
            raise SlurmError(
                f"cannot ask Slurm for job {job}: {error}. Name a Kubernetes job as NAMESPACE/{job}"
            ) from None
        records = []
    records = records or _accounted(job, timeout)
    if records[0].part and (leader := records[0].part.partition("+")[0]) != job:
        return find_slurm_job(leader, timeout)
    if len(records) > 1 and records[0].array:
        first = min((each.array for each in records), key=hostlist.natural_order)
        raise ConfigcheckError(
            f"Slurm job {job} is an array, whose tasks are jobs of their own; name one, such as {first}"
        )
    return sorted(records, key=lambda each: hostlist.natural_order(each.part))


def _controlled(text: str) -> SlurmJobRecord:
    fields = dict(reversed(_WORD.findall(text))) | dict(_OWN_LINE.findall(text))
    return SlurmJobRecord(
        id=fields["JobId"],
        array=f"{fields['ArrayJobId']}_{fields.get('ArrayTaskId')}" if "ArrayJobId" in fields else "",
        part=f"{fields['HetJobId']}+{fields.get('HetJobOffset')}" if "HetJobId" in fields else "",
        state=fields.get("JobState", ""),
        reason=fields.get("Reason", "None").removeprefix("None"),
        exit_code=fields.get("ExitCode", ""),
        nodes=_nodes(fields.get("NodeList", "")),
        user=fields.get("UserId", "").partition("(")[0],
        name=text.partition("JobName=")[2].partition("\n")[0],
        folder=fields.get("WorkDir", ""),
        outputs=_outputs(fields.get("StdOut", ""), fields.get("StdErr", "")),
    )


def _accounted(job: str, timeout: float) -> list[SlurmJobRecord]:
    options = ["--allocations", "--noheader", "--parsable2", f"--delimiter={_SEPARATOR}", f"--jobs={job}"]
    missing = f"Slurm knows no job {job}"
    advice = "If it has ended, give its output file to --from"
    for more in _ABOUT_OUTPUT:
        names = (*_ACCOUNTED, *more)
        try:
            lines = ask(["sacct", *options, f"--format={','.join(names)}"], timeout).split("\n")
            break
        except SlurmError as error:
            if not (more and "Invalid field" in str(error)):
                raise SlurmError(f"{missing} now, and {error}. {advice}") from None
    rows = [
        dict(zip(names, cells, strict=True)) for line in lines if len(cells := line.split(_SEPARATOR)) == len(names)
    ]
    if not rows:
        raise SlurmError(f"{missing}, and has no record of one. {advice}")
    return list(map(_from_row, rows))


def _from_row(row: dict[str, str]) -> SlurmJobRecord:
    array = row["JobID"] if "_" in row["JobID"] else ""
    options = _OUTPUT_OPTION.findall(_sbatch_options(row.get("SubmitLine", ""), row["WorkDir"]))
    typed = {(long or short)[0]: path.strip("'\"") for long, short, path in options}
    output = row.get("StdOut") or typed.get("o") or ("slurm-%A_%a.out" if array else "slurm-%j.out")
    return SlurmJobRecord(
        id=row["JobIDRaw"],
        array=array,
        part=row["JobID"] if "+" in row["JobID"] else "",
        state=row["State"].partition(" ")[0],  # As in "CANCELLED by 1000".
        reason="",
        exit_code=row["ExitCode"],
        nodes=_nodes(row["NodeList"]),
        user=row["User"],
        name=row["JobName"],
        folder=row["WorkDir"],
        outputs=_outputs(output, row.get("StdErr") or typed.get("e", "")),
    )


def _sbatch_options(command: str, folder: str) -> str:
    """The #SBATCH lines of the script as it is now, and then the words before its name, which win over them."""
    words = command.partition(" --wrap")[0].split()
    for index, word in enumerate(words[1:], 1):
        if os.path.isfile(path := os.path.join(folder, word)):
            with suppress(OSError), open(path, errors="replace") as file:
                if (script := file.read(_SCRIPT_HEAD)).startswith("#!"):
                    return " ".join([*re.findall(r"(?m)^#SBATCH(\s.*)", script), *words[:index]])
    return " ".join(words)


def _nodes(text: str) -> list[str]:
    return [] if text in _NO_NODES else hostlist.expand([text])


def _outputs(*paths: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(path for path in paths if path not in ("", "/dev/null")))
