"""What an image's script may change, if it cannot be followed: the variables that it names, and that its scripts name.

An image's start-up scripts are long, and one that is not understood must not cost all else that we know.
"""

import posixpath
import re
from collections.abc import Iterator
from itertools import dropwhile

from configcheck.jobs.budget import STEP, Budget
from configcheck.jobs.shell.environment import FOLDER, LOADER_VARIABLES, UNKNOWN, Environment, shown
from configcheck.jobs.shell.files import Files, ImageScript
from configcheck.model.settings import may_be_collected

_MAX_SCRIPTS, _MAX_TEXT = 64, 128 * 1024
_COMMENT = re.compile(r"^[ \t]*+#.*", re.MULTILINE)
_HARMLESS_EVAL = re.compile(r'eval "?\$\([\w/= ]{0,30}(dircolors|lesspipe|locale-check)')
"""Debian's and Ubuntu's own start-up files have these."""
_BEFORE_A_COMMAND = re.compile(r"then|do|else|elif|if|[{!]|command|builtin|\w+=.*")
_NAME = re.compile(r"(?<![$\w])(?<!\$\{)[A-Za-z_]\w*|(?<=\$\{)\w+(?=:?=)")
LOGIN = ImageScript(". /etc/profile\n. ~/.bash_profile\n. ~/.bash_login\n. ~/.profile")
INTERACTIVE = ImageScript(". /etc/bash.bashrc\n. ~/.bashrc")


class _NotKnown(Exception):
    """A script runs text that we do not have."""


def doubt_what_it_names(path: str, script: ImageScript, environment: Environment, files: Files, budget: Budget) -> str:
    """Returns the text that was read."""
    why = f"the image's {shown(path)} may set it, and configcheck cannot follow that script"
    before, texts = environment.value("PATH"), {script.path: _COMMENT.sub("", script)}
    try:
        _add_further_scripts(texts, environment, files, budget)
    except _NotKnown:
        environment.forget_all(why, by_image=True)
    names = set(_NAME.findall("\n".join(texts.values())))
    known = {*environment.variables, *LOADER_VARIABLES, *filter(may_be_collected, names)}
    environment.forget(sorted(names & known) + [FOLDER] * ("cd" in names), why)
    prefix = script.path.removesuffix("/bin/activate")
    if files.is_in_image(f"{prefix}/pyvenv.cfg"):
        environment.assign("PATH", f"{prefix}/bin:{before}")
    return "\n".join(texts.values())[:_MAX_TEXT]


def _add_further_scripts(texts: dict[str, str], environment: Environment, files: Files, budget: Budget) -> None:
    for path in (pending := list(texts)):
        if sum(map(len, texts.values())) > _MAX_TEXT:
            raise _NotKnown
        budget.spend(STEP + 5 * len(texts[path]))
        for other in _named_by(path, list(commands_in(texts[path])), environment, files):
            if files.mounted.read(other, is_optional=True) is not None or posixpath.basename(other) in files.written:
                raise _NotKnown
            if other not in texts and files.is_in_image(other):
                if not isinstance(text := files.in_image(other, environment, only_scripts=False), str):
                    raise _NotKnown
                texts[other] = _COMMENT.sub("", text)
                pending.append(other)
                if len(texts) > _MAX_SCRIPTS:
                    raise _NotKnown


def commands_in(text: str) -> Iterator[list[str]]:
    """Roughly: quotes are dropped, so a message may pass for a command."""
    for command in re.split(r"[;&|()`\n]", re.sub(r"[\"'\\]", "", _HARMLESS_EVAL.sub("", text).replace("\\\n", ""))):
        if words := list(dropwhile(_BEFORE_A_COMMAND.fullmatch, command.split())):
            yield words


def _homes(environment: Environment, files: Files) -> list[str]:
    if UNKNOWN not in (home := environment.value("HOME")):
        return [home]
    return ["/root", *(f"/home/{name}" for name in files.names_in_image("/home"))]


def _named_by(path: str, commands: list[list[str]], environment: Environment, files: Files) -> Iterator[str]:
    """A path that is not whole is looked for in the working folder, and beside the script."""
    here, words = posixpath.dirname(path), [word for command in commands for word in command]
    # A loop sources the files of such a folder, in /etc/profile and in NVIDIA's entrypoint.
    looped = {word.partition(".d/*")[0] + ".d" for word in words if ".d/*" in word}
    for folder in sorted({each for name in looped for each in (name, f"{here}/{posixpath.basename(name)}")}):
        yield from (f"{folder}/{name}" for name in files.names_in_image(folder) if not name.endswith((".txt", ".csh")))
    if any(command[0] == "eval" for command in commands):
        raise _NotKnown
    sourced = [command[1] for command in commands if command[0] in ("source", ".") and command[1:]]
    for word in dict.fromkeys([*sourced, *filter(re.compile(r"[^*]+\.sh").fullmatch, words)]):
        if looped and re.fullmatch(r"\$\{?[a-z_]+\}?", word):
            continue
        if at_home := re.fullmatch(r"(?:~|\$HOME|\$\{HOME\})(/[^$]+)", word):
            yield from (home + at_home[1] for home in _homes(environment, files))
        elif word.startswith("/") and "$" not in word:
            yield word
        else:
            rest = re.sub(r"^\$[^/]*/", "", word)
            folders = (here,) if "$" in word else (environment.value(FOLDER), here)
            paths = (posixpath.normpath(f"{folder}/{rest}") for folder in folders if UNKNOWN not in folder)
            if not (found := [each for each in paths if files.is_in_image(each)]):
                raise _NotKnown
            yield from found
