"""The assignments and builtins that change only a shell's variables."""

import posixpath
import re

from configcheck.jobs.budget import Budget
from configcheck.jobs.shell.environment import FOLDER, UNKNOWN, Environment, NotUnderstood, Variable
from configcheck.jobs.shell.words import ASSIGNMENT, NAME

_HARMLESS = re.compile(
    r"(:|exit|exec|break|continue|shift|ulimit|umask|type|jobs|disown|command -[vV])( .*)?|wait( [^-].*| -n)?"
    r"|shopt -[su] \w+glob|hash -r|set( [-+][euvxEm]*(o (pipefail|errexit|nounset|xtrace|errtrace))?)*( --( .*)?)?",
    re.DOTALL,
)
_DECLARES = ("local", "declare", "typeset", "readonly")
_ASSIGNS_ITS_ARGUMENTS = ("unset", "read", "mapfile", "readarray", "getopts", "let", *_DECLARES)
_OTHERS = re.compile(r"(alias|builtin|command|coproc|enable|export|fc|hash|set|shopt|trap|wait|[{}!]|\[\[) |printf -v")
_ASSIGNING_OPERATOR = re.compile(r"(?<![=!<>])=(?!=)|<<=|>>=|\+\+|--")
_EXPORTS_ALL = "set -a"


class Builtins:
    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self.special: set[str] = set()
        """Names that may be local, read-only or arrays, so that an assignment need not do what it says."""

    def assign(self, word: str, environment: Environment, *, export: bool) -> None:
        name, appends, value = ASSIGNMENT.findall(word)[0]
        value = environment.value(name) + value if appends else value
        self._budget.spend(len(value))
        exports_all = {"": False, "on": True}.get(environment.variables.get(_EXPORTS_ALL, Variable("")).value)
        environment.assign(name, value, export=export or exports_all)
        if name in self.special:
            environment.forget([name], "the command declares it as local, read-only or an array")

    def run(self, words: list[str], environment: Environment) -> bool:
        """False if it is not a builtin."""
        (name, *arguments), line = words, " ".join(words)
        if name == "export" and all(ASSIGNMENT.match(word) or NAME.fullmatch(word) for word in arguments):
            for word in arguments:
                value = "" if "=" in word else "+=" if word in environment.variables else f"={UNKNOWN}"
                self.assign(word + value, environment, export=True)
        elif name in ("cd", "pushd", "popd"):
            is_plain = name == "cd" and len(arguments) == 1 and not arguments[0].startswith("-")
            folder = posixpath.join(environment.value(FOLDER), arguments[0]) if is_plain else UNKNOWN
            environment.variables[FOLDER] = Variable(folder)
        elif re.fullmatch(r"set [-+](a|o allexport)", line):
            environment.variables[_EXPORTS_ALL] = Variable("on" if "-" in line else "", exported=False)
        elif name in _ASSIGNS_ITS_ARGUMENTS or words[:2] == ["printf", "-v"]:
            self._forget_arguments(name, arguments[1:2] if name == "printf" else arguments, environment)
        elif not _HARMLESS.fullmatch(line):
            if _OTHERS.match(line):
                raise _not_followed(name)
            return False
        return True

    def _forget_arguments(self, builtin: str, arguments: list[str], environment: Environment) -> None:
        declares = builtin in _DECLARES
        targets = [word.partition("=")[0] for word in arguments] if declares else arguments
        options = "".join(word for word in targets if word.startswith(("-", "+")))
        # Name references, integers, functions and callbacks reach further than the names that are given.
        if re.search("[nif]" if declares else "[fC]", options) or UNKNOWN in "".join(targets):
            raise _not_followed(builtin)
        names = NAME.findall(" ".join(targets))
        environment.forget(names, f"the command changes it with {builtin}")
        self.special.update(names if declares else ())
        if builtin == "let":
            self.arithmetic(" ".join(arguments), environment)

    def arithmetic(self, text: str, environment: Environment) -> None:
        """Arithmetic also evaluates the values of the variables that it names."""
        names: set[str] = set()
        texts = [text]
        for each in texts:
            self._budget.spend(10 * len(each))
            found = set(NAME.findall(each)) - names
            names |= found
            texts += map(environment.value, found)
        if any(map(_ASSIGNING_OPERATOR.search, texts)):
            environment.forget(sorted(names), "the command may assign it in an expression")


def _not_followed(builtin: str) -> NotUnderstood:
    return NotUnderstood(f"the command uses {builtin} in a way that configcheck does not follow")
