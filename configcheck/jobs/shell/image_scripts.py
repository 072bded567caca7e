"""What an image's script may change, if it cannot be followed: the variables that it names, and that its scripts name.

An image's start-up scripts are long, and one that is not understood must not cost all else that we know.
"""

import posixpath
import re
from collections.abc import Iterator

from configcheck.jobs.budget import STEP, Budget
from configcheck.jobs.shell.environment import FOLDER, LOADER_VARIABLES, UNKNOWN, Environment, shown
from configcheck.jobs.shell.files import Files, ImageScript
from configcheck.model.settings import may_be_collected

_MAX_SCRIPTS = 64
_COMMENT = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_COMMAND = r"(?:^|[;&|({)]|\b(?:then|do|else|if)[ \t])[ \t]*+(?:\w++=\S*+[ \t]++)*+\\?"
_EVAL = re.compile(rf"{_COMMAND}eval[ \t](?!.{{0,30}}(dircolors|lesspipe|locale-check))", re.MULTILINE)
"""Debian's and Ubuntu's own start-up files have those three."""
_SOURCED = re.compile(rf"{_COMMAND}(?:source|\.)[ \t]++([^\s;&|)]+)", re.MULTILINE)
_STARTED = re.compile(r"(?<![^\s\"'=(;&|])([\w/.~${}\"-]*?[\w}\"]\.sh)(?![\w.])")
_PARTS = re.compile(r"(?<![\w.-])([\w.-]*+/)*+[\w-]++\.d(?=\"?/\*)")
"""A folder whose files a loop sources, as /etc/profile and NVIDIA's entrypoint do."""
_NAME = re.compile(r"(?<![$\w])(?<!\$\{)[A-Za-z_]\w*|(?<=\$\{)\w+(?=:?=)")
LOGIN = ImageScript(". /etc/profile\n. ~/.bash_profile\n. ~/.bash_login\n. ~/.profile")


class _NotKnown(Exception):
    """A script runs text that we do not have."""


def doubt_what_it_names(
    path: str, script: ImageScript, environment: Environment, files: Files, budget: Budget
) -> list[str]:
    """Returns the lines that were read."""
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
    return "\n".join(texts.values()).splitlines()


def _add_further_scripts(texts: dict[str, str], environment: Environment, files: Files, budget: Budget) -> None:
    for path in (pending := list(texts)):
        budget.spend(STEP + len(texts[path]))
        if _EVAL.search(texts[path]) or len(texts) > _MAX_SCRIPTS:
            raise _NotKnown
        for other in _named_by(path, texts[path], environment, files):
            if files.mounted.read(other, is_optional=True) is not None or posixpath.basename(other) in files.written:
                raise _NotKnown
            if other not in texts and files.is_in_image(other):
                if not isinstance(text := files.in_image(other, environment, only_scripts=False), str):
                    raise _NotKnown
                texts[other] = _COMMENT.sub("", text)
                pending.append(other)


def _homes(environment: Environment, files: Files) -> list[str]:
    if UNKNOWN not in (home := environment.value("HOME")):
        return [home]
    return ["/root", *(f"/home/{name}" for name in files.names_in_image("/home"))]


def _named_by(path: str, text: str, environment: Environment, files: Files) -> Iterator[str]:
    """A path that is not whole is looked for in the working folder, and beside the script."""
    here, parts = posixpath.dirname(path), []
    for match in _PARTS.finditer(text):
        folder = next(filter(files.names_in_image, (f"/{match[0].lstrip('/')}", f"{here}/{match[0]}")), "")
        parts += [f"{folder}/{name}" for name in files.names_in_image(folder)] if folder else []
    yield from (part for part in parts if not part.endswith((".txt", ".csh")))
    for word in (*_SOURCED.findall(text), *_STARTED.findall(text)):
        word = re.sub("[\"']", "", word)
        if _PARTS.search(text) and re.fullmatch(r"\$\{?[a-z_]+\}?", word):  # The loop's variable.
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
