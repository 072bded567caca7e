"""Follows a program through env, wrappers, shells and mpirun, and notes the environment that it gets."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from configcheck.jobs.budget import STEP, Budget
from configcheck.jobs.shell import known_programs as known
from configcheck.jobs.shell.environment import FOLDER, PYTHON_FOLDER, UNKNOWN, Environment, NotUnderstood, shown
from configcheck.jobs.shell.files import Files, ImageScript, Unread
from configcheck.jobs.shell.image_scripts import INTERACTIVE, LOGIN, commands_in, doubt_what_it_names
from configcheck.jobs.shell.libraries import LibraryChanges
from configcheck.jobs.shell.mpirun import read_mpirun
from configcheck.jobs.shell.runs import Likelihood, Run
from configcheck.model.launchers import TORCHRUN_NODES
from configcheck.model.settings import may_be_collected

_MAX_NESTING = 40
_FOR_PLAIN_SH = re.compile(r"#!.*\b(da|a)?sh\b")
_PLAIN_FIRST_LINE = re.compile(r"#!\s*\S*/(env +)?(ba|da|a)?sh( +-[euvxE]+)? *")
_SHELL_OPTION = re.compile(r"[-+][ceuvxlimE]*o?|--(login|norc|noprofile)?")
_SAFE_OPTIONS = ("pipefail", "errexit", "nounset", "xtrace", "verbose", "errtrace", "monitor")
_NODES_OPTION = re.compile(r" --(?:nnodes|num[-_]nodes|num[-_]machines)[= ](\S+)")
"""Of torchrun, DeepSpeed and Accelerate."""
_CHANGES_ENVIRONMENT = re.compile(rf"[ /](sudo |env (-|\w++=|{UNKNOWN}))")
_IN_A_PREFIX = re.compile(r"(.*/bin)/[^/]+")
_WORD = re.compile(r"[\w.-]+")
_PATH = re.compile(r"""[^\s=;&|'"()]+""")


def _unusual_interpreter(script: str) -> list[str]:
    """The words of its #! line, unless that is a plain sh or bash."""
    first = script.partition("\n")[0]
    if not first.startswith("#!") or _PLAIN_FIRST_LINE.fullmatch(first):
        return []
    return first[2:].replace("env -S", "env ", 1).split()


class Container:
    """Collects the programs that one container's command starts."""

    def __init__(self, files: Files, budget: Budget, *, forwards_all: bool) -> None:
        self.files, self.budget = files, budget
        self.runs: list[Run] = []
        self.conditions = 0
        """More than 0 where the current statement may not run."""
        self.libraries = LibraryChanges()
        self._forwards_all = forwards_all
        self._depth = 0
        self._unseen: list[str] = []

    @contextmanager
    def step(self, environment: Environment) -> Iterator[None]:
        """Pays for one statement or program, which may copy the environment a few times."""
        self.budget.spend(2 * STEP + sum(10 + len(each.value) // 20 for each in environment.variables.values()))
        self._depth += 1
        if self._depth > _MAX_NESTING:
            raise NotUnderstood("the command is nested too deeply")
        yield
        self._depth -= 1

    def start(self, words: list[str], environment: Environment, given: str = "") -> None:
        """`given` is the text of its here-documents."""
        self.budget.spend(sum(len(word) + 10 for word in words) + len(given))
        with self.step(environment):
            name = posixpath.basename(words[0])
            if UNKNOWN in name or "=" in name:
                raise NotUnderstood("the command works out which program to start when it runs")
            if known.WRITES_FILES.fullmatch(name):
                for word in words[1:]:
                    self.files.note_written(word, "")
            if known.COPIES_FILES.fullmatch(name):
                for word in words[1:] if name == "tar" else words[1:-1]:
                    self.files.note_copied(word, environment)
            if self.files.image:
                self.libraries.note(name, words[1:])
            script = self._script(words[0], environment)
            if isinstance(script, ImageScript) and (interpreter := _unusual_interpreter(script)):
                self.start([*interpreter, script.path, *words[1:]], environment, given)
            elif script is not None:
                self._run(words, script, environment, is_bash=not _FOR_PLAIN_SH.match(str(script)))
            elif known.USES_NO_GPU.fullmatch(name):
                self.record(name, environment, Likelihood.NONE)
            elif name in ("env", "sudo"):
                self._env(name, words[1:], environment.copy(), given)
            elif known.SHELL.fullmatch(name):
                self._shell(words[1:], environment, is_bash=name == "bash")
            elif known.MPIRUN.fullmatch(name):
                self._mpirun(words, environment)
            elif known.WRAPPER.fullmatch(name):
                inner = next((index for index, word in enumerate(words) if index and not re.match(r"[-\d]", word)), 0)
                self.start(words[inner:] if inner else ["true"], environment, given)
            else:
                environment, likelihood = self._doubted(words, environment, given), known.likelihood(words)
                if likelihood > Likelihood.ANY_PROGRAM:  # The image may have a wrapper of that name.
                    wrapper = self.files.in_image(words[0], environment, only_scripts=True)
                    if isinstance(wrapper, ImageScript):
                        self.doubt_what_it_names(name, wrapper, environment)
                if likelihood is Likelihood.LAUNCHER and (nodes := _NODES_OPTION.search(" ".join(words))):
                    environment.assign(TORCHRUN_NODES, nodes[1])
                if (
                    self.files.image
                    and (own := _IN_A_PREFIX.fullmatch(words[0]))
                    and likelihood > Likelihood.ANY_PROGRAM
                ):
                    environment.assign(PYTHON_FOLDER, own[1])
                self.record(name, environment, likelihood)

    def record(self, program: str, environment: Environment, likelihood: Likelihood, is_sourced: bool = False) -> None:
        self.runs.append(Run(shown(program), environment, likelihood, self.conditions > 0, is_sourced=is_sourced))

    def read_script(self, path: str, environment: Environment, *, is_sourced: bool) -> str | Unread | None:
        text = self._read_mounted(path, environment, ask_node=is_sourced)
        return self.files.in_image(path, environment, only_scripts=False) if text is None else text

    def _read_mounted(self, path: str, environment: Environment, **how: bool) -> str | Unread | None:
        if (text := self.files.read(path, environment, **how)) is None:
            self._unseen.append(path)
        return text

    def can_follow(self, read: Callable[[], None]) -> bool:
        """If not, nothing of what it noted is kept."""
        before = len(self.runs), self.conditions, self._depth
        try:
            read()
        except NotUnderstood:
            count, self.conditions, self._depth = before
            del self.runs[count:]
            return False
        return True

    def doubt_what_it_names(self, path: str, script: ImageScript, environment: Environment) -> None:
        for name, *arguments in commands_in(doubt_what_it_names(path, script, environment, self.files, self.budget)):
            self.libraries.note(posixpath.basename(name), [UNKNOWN if "$" in word else word for word in arguments])

    def _script(self, path: str, environment: Environment) -> str | Unread | None:
        """None for a program of the image. One that we know by name is a program on a data volume too."""
        name = posixpath.basename(path)
        is_known = known.likelihood([name]) > Likelihood.ANY_PROGRAM or name == "env"
        if is_known or any(kind.fullmatch(name) for kind in known.TOOLS):
            is_replaced = name in self.files.mounted.listed or (is_known and any(self.files.written.get(name, ())))
            return Unread("the manifest mounts or writes a file of that name") if is_replaced else None
        place = environment if "/" in path else Environment()  # A bare name is looked for in PATH.
        is_placed = UNKNOWN not in place.value(FOLDER) + path
        script = self._read_mounted(path, place, is_script=is_placed or path.startswith("./") or name.endswith(".sh"))
        if script is None:
            return self.files.in_image(path, environment, only_scripts=True)
        if isinstance(script, str) and (first := re.match(r"#!(.*)", script)):
            if "python" in first[1]:
                return None
            if not _PLAIN_FIRST_LINE.fullmatch(first[0]):
                return Unread("its first line is not a plain sh or bash")
        return script

    def _run(self, words: Sequence[str], script: str | Unread, environment: Environment, *, is_bash: bool) -> None:
        """`words` are the script's path and its arguments."""
        from configcheck.jobs.shell.script import Shell  # The parser is slow to load, and many jobs have no script.

        path, *arguments = words
        if isinstance(script, Unread):
            raise NotUnderstood(f"the command runs {shown(path)}, which cannot be read: {script.why}")
        shell = Shell(self, environment.copy(), arguments, is_bash=is_bash)
        if not isinstance(script, ImageScript):
            shell.run_to_end(script)
        elif not self.can_follow(lambda: shell.run_to_end(script)):
            self.doubt_what_it_names(path, script, environment := environment.copy())
            if arguments and re.search(r'^[ \t]*+(exec )?"?\$\{?@', script, re.MULTILINE):  # As an entrypoint does.
                self.start(arguments, environment)
            else:
                environment = self._doubted(["its script", *arguments], environment)
                self.record(path, environment, Likelihood.ANY_PROGRAM, is_sourced=True)

    def _doubted(self, words: list[str], environment: Environment, given: str = "") -> Environment:
        """A program may set each setting that its arguments name, and start each script that they name."""
        program, texts = posixpath.basename(words[0]), [*words, given]
        names = [name for text in texts for name in _WORD.findall(text)]
        self.budget.spend(STEP // 2 * len(names))
        starts_more = any(known.ANY_SHELL.fullmatch(name) or known.MPIRUN.fullmatch(name) for name in names)
        if known.OWN_ENVIRONMENT.fullmatch(program):
            starts_more |= any(known.likelihood([name]) > Likelihood.ANY_PROGRAM or name == "env" for name in names)
        if known.likelihood(words) is Likelihood.ANY_PROGRAM:
            starts_more |= bool(_CHANGES_ENVIRONMENT.search(" ".join(words)))
        for path in {path for word in words for path in _PATH.findall(word) if path.endswith(".sh")}:
            self.budget.spend(5 * STEP)
            starts_more |= self.files.read(path, environment) is not None
        for name in dict.fromkeys(names):
            for text in self.files.texts_named(name):
                self.budget.spend(STEP + 2 * len(text))
                starts_more |= bool(re.match(r"#!.*sh\b", text))
                texts.append(text)
        if starts_more:
            raise NotUnderstood(f"the command starts a shell, a script or the job through {shown(program)}")
        environment = environment.copy()
        named = (name for text in texts for name in re.findall(r"(?<![A-Z0-9_])[A-Z][A-Z0-9]*+_\w+", text))
        environment.forget(filter(may_be_collected, named), f"{shown(program)} is given its name, and may set it")
        return environment

    def _env(self, program: str, words: list[str], environment: Environment, given: str) -> None:
        if program == "sudo" and words[:1] != ["-E"]:
            environment.forget_all("the command runs sudo, which resets the environment", by_image=True)
        rest = words[::-1]
        while rest and (rest[-1].startswith("-") or "=" in rest[-1]):
            name, equals, value = rest.pop().partition("=")
            if equals and UNKNOWN not in name and not name.startswith("-"):
                environment.assign(name, value)
            elif (program, name) == ("env", "-u") and rest and UNKNOWN not in rest[-1]:
                environment.forget([rest.pop()], "the command unsets it")
            elif (program, name) == ("env", "-i"):
                environment.forget_all("the command clears the environment with env -i", by_image=True)
            elif name not in ("--", "-E"):
                raise NotUnderstood(f"the command has {program} {shown(name)}, which configcheck does not follow")
        self.start(rest[::-1] or ["true"], environment.for_child(), given)

    def _shell(self, words: list[str], environment: Environment, *, is_bash: bool) -> None:
        flags, rest = "", words[::-1]
        while rest and rest[-1].startswith(("-", "+")):
            option = rest.pop()
            if not _SHELL_OPTION.fullmatch(option) or (
                option.endswith("o") and not (rest and rest.pop() in _SAFE_OPTIONS)
            ):
                raise NotUnderstood(
                    f"the command has the shell option {shown(option)}, which configcheck does not follow"
                )
            flags += "l" if option == "--login" else "" if option.startswith("--") else option
        if ({"l", "i"} & set(flags) and self.files.changes_start_up) or (
            "i" in flags and "ENV" in environment.variables
        ):
            raise NotUnderstood("the command starts a login shell, and the manifest changes its start-up files")
        if "l" in flags and self.files.image:
            self.doubt_what_it_names("/etc/profile", LOGIN, environment := environment.copy())
        elif "i" in flags and is_bash and self.files.image:
            self.doubt_what_it_names("~/.bashrc", INTERACTIVE, environment := environment.copy())
        if not rest and self._depth > 1:
            raise NotUnderstood("the command has a shell that reads its script from its input")
        script = (
            None
            if not rest
            else rest[-1]
            if "c" in flags
            else self.read_script(rest[-1], environment, is_sourced=False)
        )
        if script is not None:
            # After the text of -c comes the name that it runs under.
            self._run(rest[-2::-1] or rest if "c" in flags else rest[::-1], script, environment, is_bash=is_bash)
        else:
            words = rest[::-1] or ["shell"]
            self.record(words[0], self._doubted(words, environment), Likelihood.ANY_PROGRAM)

    def _mpirun(self, words: list[str], environment: Environment) -> None:
        self.budget.spend(len(words) * (STEP + len(environment.variables)))
        mpirun = read_mpirun(words, environment, forwards_all=self._forwards_all)
        passed = self._doubted(["its launcher", *mpirun.other_values], mpirun.passed)
        passed.variables[FOLDER] = environment.variables[FOLDER]
        for is_remote, of_rank in ((False, environment.under(passed)), (True, passed)):
            first, first_unseen = len(self.runs), len(self._unseen)
            self.start(mpirun.program or ["its program"], of_rank)
            unseen = tuple(self._unseen[first_unseen:])
            self.runs[first:] = [
                replace(
                    run,
                    likelihood=Likelihood.LAUNCHER if run.likelihood else run.likelihood,
                    is_remote=is_remote,
                    names_hosts=mpirun.names_hosts,
                    unseen_scripts=unseen,
                )
                for run in self.runs[first:]
            ]
