"""Expands quotes, `$NAME` and `${NAME}`. Every other expansion gives an unknown part."""

import re

from configcheck.jobs.budget import STEP, Budget
from configcheck.jobs.shell.environment import UNKNOWN, Environment, NotUnderstood
from configcheck.jobs.shell.syntax import BAD_SYNTAX, REDIRECTS, Syntax

NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.ASCII | re.DOTALL)
_NESTED = ("expansion", "command_substitution", "process_substitution", "arithmetic_expansion", "array")
_PLAIN_EXPANSION = re.compile(r"\$\{([A-Za-z_]\w*)(\}|:?[-=?])", re.ASCII)
_ALTERNATIVE = re.compile(
    r'\$\{([A-Za-z_]\w*):([-+])((?:[\w/.,:=-]|\$[A-Za-z_]\w*|\$\{[A-Za-z_]\w*\})*+|"[\w/.,:=-]++")\}', re.ASCII
)
_FOR_MPIRUN = re.compile(r"\$\(echo ((?:(?:\$\{!\w+[*@]\}|\w+) +)+)\| *sed 's/ / -x /g'\)", re.ASCII)
"""How Google's recipes hand their settings to mpirun."""
_WORD = re.compile(r"""((?:'[^']*+'|"(?:\\.|[^"\\])*+"|\\.|[^ \t\n'"\\;&|<>()])++)|[^ \t]""", re.DOTALL)
_PIECE = re.compile(r"""'([^']*)'|"((?:\\.|[^"\\])*+)"|\\(.)|([^'"\\]+)""", re.DOTALL)
_DOLLAR = re.compile(r"""\\([$`"\\\n])|\$\{(\w+)\}|\$([A-Za-z_]\w*|[-0-9@*#?$!])|(`|\$[({\[])""", re.ASCII)
_PATTERN = re.compile(r"[*?\[]|(?<!\$)\{(?!\})")
_SET_BY_THE_SHELL = re.compile(
    r"_|S?RANDOM|SECONDS|(OLD)?PWD|LINENO|REPLY|OPT(ARG|IND)|E?UID|PPID|SHLVL|(BASH|EPOCH).*"
)
_NOTHING = "${_0}"
_SPELT_OUT = {"_0": "", "_x": " -x "}
"""Expansions of our own, for text that must not join the name before it, or must be split as an expansion is."""
_BREAK = "\0"
"""Marks where the shell splits the result of an unquoted expansion. No argument can hold it."""


def written_words(node: Syntax, environment: Environment) -> list[str]:
    """The words of a simple command, with their quotes. The parser is not asked: it ends some words too early."""
    text, position = [], 0
    for part in node.find(*_NESTED, *REDIRECTS):
        own = part.text.lstrip()
        text.append(node.text[position : part.start - node.start + len(part.text) - len(own)])
        # In `A=1 B=${A:-2}`, the environment does not hold the new A yet.
        is_stale = (default := _ALTERNATIVE.match(own)) and f"{default[1]}=" in "".join(text).rpartition(" ")[0]
        text.append(" " if part.type in REDIRECTS else UNKNOWN if is_stale else _simplified(own, environment))
        position = part.start - node.start + len(part.text)
    words: list[str] = _WORD.findall("".join(text) + node.text[position:])
    if not all(words) or any(re.search(r"[\w$]\\\n\w", word) and "$" in word and "\n " not in word for word in words):
        raise NotUnderstood(BAD_SYNTAX)
    return [word for word in (re.sub(r"^(\\\n)+", "", word) for word in words) if word]


def _simplified(expansion: str, environment: Environment) -> str:
    """The same with only `${NAME}` in it, or UNKNOWN."""
    if (plain := _PLAIN_EXPANSION.match(expansion)) and (plain[2] == "}" or environment.value(plain[1]).strip(UNKNOWN)):
        return f"${{{plain[1]}}}"
    if match := _ALTERNATIVE.fullmatch(expansion):
        name, sign, other = match.groups()
        if (value := environment.value(name)) and not value.strip(UNKNOWN):
            return UNKNOWN
        is_taken = bool(value) == (sign == "+")
        return _NOTHING + re.sub(r"\$(\w+)", r"${\1}", other.strip('"')) if is_taken else _NOTHING
    if (match := _FOR_MPIRUN.fullmatch(expansion)) and not (environment.why_changed or environment.why_any_is_set):
        patterns = "|".join(re.sub(r"\$\{!(\w+).\}", r"\1\\w*", word) for word in match[1].split())
        names = {
            *filter(re.compile(patterns).fullmatch, environment.variables),
            *filter(NAME.fullmatch, match[1].split()),
        }
        return "${_x}".join(sorted(names))
    return UNKNOWN


def expand(word: str, environment: Environment, budget: Budget, *, split: bool = True) -> list[str]:
    """The arguments that one written word becomes. An assignment is not split, and has no patterns."""

    def dollars(text: str, *, split: bool) -> str:
        def value(match: re.Match[str]) -> str:
            if match[4]:  # The parser missed it.
                raise NotUnderstood(BAD_SYNTAX)
            if match[1]:
                return match[1].strip("\n")
            name = match[2] or match[3]
            result = UNKNOWN if _SET_BY_THE_SHELL.fullmatch(name) else environment.value(name)
            result = _SPELT_OUT.get(name, result)
            budget.spend(STEP + len(result))
            if split and "IFS" in environment.variables:
                return UNKNOWN
            return re.sub(r"[ \t\n]+", _BREAK, re.sub(r"[*?\[]", UNKNOWN, result)) if split else result

        return _DOLLAR.sub(value, text)

    pieces = []
    for match in _PIECE.finditer(word):
        single, double, escaped, bare = match.groups()
        if bare is not None:
            bare = re.sub(r"(^|[=:])~[^/:]*", rf"\1{UNKNOWN}", bare)
            pieces.append(dollars(_PATTERN.sub(UNKNOWN, bare) if split else bare, split=split))
        elif pieces and pieces[-1].endswith("$"):  # $'...' and $"...".
            pieces.append(UNKNOWN + re.sub(r"\W", " ", match[0]))
        else:
            pieces.append(dollars(double, split=False) if double else single or (escaped or "").strip("\n"))
    text = "".join(pieces)
    budget.spend(STEP * (1 + text.count(_BREAK)) + len(text))
    fields = [field for field in text.split(_BREAK) if field] if split else [text]
    return fields or ([""] if re.search("['\"]", word) else [])
