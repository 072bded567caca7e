"""Parses a script with tree-sitter's Bash grammar, within a budget."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from configcheck.jobs.budget import STEP, Budget, TooMuchWork
from configcheck.jobs.shell.environment import NotUnderstood

_MAX_SCRIPT = 65536
_MAX_DEPTH = 100
_CHUNK = 64
_RECOVERING = "resume version"
_FALSE_BREAK = re.compile(r"[^\s;&|(]\\\n[^\s;&|)<>]\Z")
"""A backslash at the end of a line joins two words."""
_BASH = Language(tree_sitter_bash.language())
BAD_SYNTAX = "the command has shell syntax that configcheck cannot read"
CHAINS = ("list", "pipeline", "redirected_statement")
OPERATORS = ("&&", "||", "|", "|&")
REDIRECTS = ("file_redirect", "herestring_redirect", "heredoc_redirect")


class Syntax(NamedTuple):
    type: str
    text: str
    start: int
    is_named: bool
    children: list["Syntax"]

    def find(self, *types: str) -> Iterator["Syntax"]:
        """The outermost parts of these types."""
        for child in self.children:
            yield from (child,) if child.type in types else child.find(*types)


def parse(text: str, budget: Budget) -> Syntax:
    if len(text) > _MAX_SCRIPT:
        raise NotUnderstood("the command has a script of more than 64 KiB")
    # The parser's time and memory grow with the square of a pipeline's length.
    budget.spend(20 * len(text) + 5 * text.count("|") ** 2)
    # The parser misreads a backslash that is alone on its line, and refuses one at the end of the script.
    text = re.sub(r"(?<=[ \t]\\\n)(?:[ \t]*+\\\n)++", "", text) + "\n\n"
    # One byte for each character, and no white space but bash's.
    source = re.sub(r"[^ -~\t\n]", "%", re.sub(r"\\[\\ \t]", r"\\%", text)).encode()

    errors = []

    def watch(_: object, message: str) -> None:
        """Recovering from errors can take gigabytes, so the text ends at the first. Only the log tells of it.

        The parser's `progress_callback` is made for this, but it crashes the interpreter in tree-sitter 0.27.
        """
        if message.startswith(_RECOVERING):
            errors.append(message)

    def read(offset: int, _: object) -> bytes:
        """On bad input the parser reads the same text again and again. An exception cannot pass through it."""
        budget.left -= _CHUNK
        return source[offset : offset + _CHUNK] if budget.left > 0 and not errors else b""

    def converted(node: Node, depth: int) -> Syntax:
        if depth > _MAX_DEPTH:
            raise TooMuchWork
        budget.spend(STEP // 2 + node.end_byte - node.start_byte)
        if any(_is_misread(child, node, text) for child in node.children):
            raise NotUnderstood(BAD_SYNTAX)
        children = [converted(child, depth + 1) for child in node.children if child.type != "comment"]
        return Syntax(node.type, text[node.start_byte : node.end_byte], node.start_byte, node.is_named, children)

    root = Parser(_BASH, logger=watch).parse(read).root_node
    budget.spend(0)
    if errors or root.has_error:
        raise NotUnderstood(BAD_SYNTAX)
    return converted(root, 0)


def _is_misread(node: Node, parent: Node, text: str) -> bool:
    """The parser ends some words, lines and here-documents elsewhere than bash, and misses commands in the latter."""
    start, end = node.start_byte, node.end_byte
    if node.type == "word" and text[start : start + 1] == "\n":
        return True
    if node.type != "heredoc_end" and _FALSE_BREAK.search(text[max(0, start - 3) : start + 1]):
        return parent.start_byte < start and parent.type not in ("string", "heredoc_body")
    if node.type == "heredoc_end":
        indent = text[text.rfind("\n", 0, start) + 1 : start]
        may_indent = any(child.type == "<<-" for child in parent.children)
        return bool(indent.lstrip("\t") if may_indent else indent) or text[end : end + 1] not in ("\n", "")
    if node.type == "heredoc_body":
        marker = next(child for child in parent.children if child.type == "heredoc_start")
        if not re.search(r"""['"\\]""", text[marker.start_byte : marker.end_byte]):
            parsed = [child for child in node.children if child.type != "heredoc_content"]
            edges = [start, *(edge for child in parsed for edge in (child.start_byte, child.end_byte)), end]
            plain = " ".join(text[first:last] for first, last in zip(edges[::2], edges[1::2], strict=True))
            return bool(re.search(r"`|\$\((?!\()|\\\n\t*\Z", re.sub(r"\\.", "", plain)))
    return False


def links_of(node: Syntax) -> Iterator[Syntax]:
    """Commands, operators and redirections in the order of the text. The parser groups them otherwise than bash."""
    if node.type == "heredoc_redirect":  # It holds the rest of its line.
        end = next(
            (i for i, child in enumerate(node.children) if child.type in (*OPERATORS, "pipeline", *REDIRECTS)), None
        )
        rest = [child for child in node.children[end:] if not child.type.startswith("heredoc_")] if end else []
        yield node._replace(children=[child for child in node.children if child not in rest])
        for child in rest:
            yield from links_of(child)
    elif node.type in CHAINS:
        for child in node.children:
            yield from links_of(child)
    else:
        yield node
