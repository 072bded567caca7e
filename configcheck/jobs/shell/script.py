"""Follows a script's variables through a short list of forms. Any other form raises NotUnderstood.

Only a test for an empty value or for a file is worked out. What a statement that may not run has assigned is
unknown after it.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from typing import TYPE_CHECKING

from configcheck.jobs.shell.builtins import Builtins
from configcheck.jobs.shell.environment import LOADER_VARIABLES, UNKNOWN, Environment, NotUnderstood, shown
from configcheck.jobs.shell.files import ImageScript, NodeScript, Unread
from configcheck.jobs.shell.runs import Likelihood
from configcheck.jobs.shell.syntax import BAD_SYNTAX, CHAINS, OPERATORS, REDIRECTS, Syntax, links_of, parse
from configcheck.jobs.shell.words import ASSIGNMENT, expand, written_words
from configcheck.model.settings import may_be_collected

if TYPE_CHECKING:
    from configcheck.jobs.shell.programs import Container

_SIMPLE = ("command", "variable_assignment", "variable_assignments", "declaration_command", "unset_command")
_BRANCHES = ("if_statement", "elif_clause", "else_clause", "case_statement", "case_item", "negated_command")
_LOOPS = ("for_statement", "while_statement")
_SUBSHELLS = ("subshell", "command_substitution", "process_substitution")
_STATEMENTS = (*_SIMPLE, *CHAINS, *_BRANCHES, *_LOOPS, "c_style_for_statement", "subshell", "test_command", "do_group")
_NEVER_FAILS = re.compile(r"export |\w+=(?!.*(\$\(|`))\S*$", re.DOTALL)
_ARITHMETIC = re.compile(r"\(\(|\$\{(!|\w+:[^-+?])|\[\[.* -(eq|ne|[lg][te]|v) ", re.DOTALL)
_SIMPLE_TEST = re.compile(r'\[(\[?) +-([nzefr]) +("[\w/.${}:-]*"|[\w/.${}:-]+) +\]\]?')
_KEEP_ASSIGNMENTS = ("eval", "export", "exec", ":", "set")
"""Shells differ in how long an assignment lasts that stands before one of these, or before a function."""


class Shell:
    """One shell process."""

    def __init__(
        self, container: "Container", environment: Environment, arguments: list[str], *, is_bash: bool
    ) -> None:
        self._container, self._budget, self._environment = container, container.budget, environment
        self._arguments: list[str] | None = arguments
        """None once they may have changed."""
        self._is_bash = is_bash
        self._functions: dict[str, Syntax] = {}
        self._traps: list[list[str]] = []
        self._builtins = Builtins(container.budget)
        self._jumps = 0
        self._branches = 0
        self._exits = 0

    def run_to_end(self, text: str) -> None:
        for name in list(self._environment.variables):
            if name == "BASH_ENV" and self._container.files.image:  # NVIDIA's images set it.
                if self._is_bash and (path := self._environment.value(name)):
                    self._source(path)
            elif name in ("BASH_ENV", "SHELLOPTS", "BASHOPTS", "CDPATH") or name.startswith("BASH_FUNC_"):
                raise NotUnderstood(f"{shown(name)} is set, and changes what the shell does")
        self._block(parse(text, self._budget))
        # Some operators add their own program to the end of the command.
        self._container.record("", self._environment.for_child(), Likelihood.NONE)
        for handler, *signals in list(self._traps):
            before, first = self._environment.copy(), len(self._container.runs)
            self._block(parse(handler, self._budget))
            starts_job = any(
                run.likelihood >= Likelihood.PYTHON
                or (run.likelihood and run.environment.settings() != before.for_child().settings())
                for run in self._container.runs[first:]
            )
            changed = (
                name for name, now in self._environment.variables.items() if now is not before.variables.get(name)
            )
            if starts_job or (signals != ["EXIT"] and any("_" in name or name in before.variables for name in changed)):
                raise NotUnderstood("the command has a trap that sets variables or starts a program")
            del self._container.runs[first:]
        self._container.conditions -= self._exits

    # Statements

    def _block(self, node: Syntax) -> None:
        for child, following in zip(node.children, [*node.children[1:], None], strict=False):
            if following and following.type == "&":
                with self._subshell():
                    self._statement(child)
            elif child.type in (*_STATEMENTS, "compound_statement", "function_definition"):
                self._statement(child, is_last=node.type == "program" and not following)
            elif child.is_named:
                self._side_effects(child)

    def _statement(self, node: Syntax, given: str = "", *, is_last: bool = False) -> None:
        with self._container.step(self._environment):
            if node.type in _SIMPLE:
                self._command(node, given)
            elif node.type in CHAINS:
                self._chain(list(links_of(node)), is_last)
            elif node.type == "test_command" or node.text.startswith("(("):
                self._side_effects(node)
            elif node.type in ("compound_statement", "do_group"):
                self._block(node)
            elif node.type in _BRANCHES:
                self._branch(node)
            elif node.type in _SUBSHELLS:
                with self._subshell():
                    self._block(node)
            elif node.type in (*_LOOPS, "c_style_for_statement"):
                self._loop(node)
            elif node.type == "function_definition" and not self._branches and node.children[-1].type not in REDIRECTS:
                name, body = next(node.find("word")).text, node.children[-1]
                if self._functions.setdefault(name, body).text != body.text or name == "command_not_found_handle":
                    raise NotUnderstood(f"the command redefines {shown(name)}")
            else:
                raise NotUnderstood(BAD_SYNTAX)

    def _branch(self, node: Syntax) -> None:
        others = [child for child in node.children if child.type in ("elif_clause", "else_clause")]
        first = node._replace(children=node.children[: -len(others) - 1] if others else node.children)
        following = [child.type for child in node.children[2:4]]
        has_one_test = node.type == "if_statement" and (following[:1] == ["then"] or following == [";", "then"])
        holds = self._holds(node.children[1]) if has_one_test else None
        if holds:
            self._block(first)
        elif holds is False and all(clause.type == "else_clause" for clause in others):
            for clause in others:
                self._block(clause)
        else:
            for clause in (first, *others):
                self._maybe(clause)

    def _holds(self, node: Syntax) -> bool | None:
        """The answer of `[ -n "$NAME" ]` or `[ -f FILE ]`, if it is known."""
        if not (test := _SIMPLE_TEST.fullmatch(node.text)) or (test[1] and not self._is_bash):
            return None
        if "$" in test[3] and (":" in test[3] or not (test[1] or test[3].startswith('"'))):
            return None
        (word,) = expand(test[3], self._environment, self._budget, split=False)
        if test[2] in "nz":
            return None if word and not word.strip(UNKNOWN) else bool(word) == (test[2] == "n")
        return isinstance(self._container.read_script(word, self._environment, is_sourced=True), str) or None

    def _maybe(self, node: Syntax) -> None:
        """Its statements run in order, but they may stop anywhere."""
        before = self._environment.copy()
        self._container.conditions += 1
        self._branches += 1
        self._block(node)
        self._container.conditions -= 1
        self._branches -= 1
        self._environment.keep_what_agrees(before)

    @contextmanager
    def _subshell(self) -> Iterator[None]:
        outer, functions, branches = self._environment, self._functions, self._branches
        self._environment, self._functions, self._branches = outer.copy(), dict(functions), 0
        self._budget.spend(len(functions))
        yield
        self._environment, self._functions, self._branches = outer, functions, branches

    def _loop(self, node: Syntax) -> None:
        """A round sees what the one before it changed, so rounds are read until they teach us nothing."""
        if node.type == "for_statement":
            self._environment.forget([node.children[1].text], "it is the variable of a loop")
        elif node.type == "c_style_for_statement":
            self._builtins.arithmetic(node.text[: node.children[-1].start - node.start], self._environment)
            node = node._replace(
                children=[*node._replace(children=node.children[:-1]).find(*_SUBSHELLS), node.children[-1]]
            )
        known: object = None
        while known != (known := self._knowledge()):
            self._maybe(node)

    def _knowledge(self) -> object:
        variables = {name: (each.value, each.exported) for name, each in self._environment.variables.items()}
        return variables, self._environment.why_changed, len(self._builtins.special), len(self._container.files.written)

    def _chain(self, links: list[Syntax], is_last: bool) -> None:
        """In `a && b && c`, c sees all that b set. What comes after may not, unless nothing before b can fail."""
        commands: list[tuple[str, Syntax, list[Syntax]]] = []
        operator = ""
        for link in links:
            if link.type in OPERATORS:
                operator = link.type
            elif link.type in REDIRECTS:
                commands = commands or [("", link._replace(type="command", text="", children=[]), [])]
                commands[-1][2].append(link)
            else:
                commands.append((operator, link, []))
        operators = [operator for operator, _, _ in commands] + [""]
        is_conditional = not is_last or "||" in operators
        at_first_failure: Environment | None = None
        can_fail, previous = False, ""
        for index, (operator, node, redirects) in enumerate(commands):
            if not at_first_failure and (operator == "||" or (operator == "&&" and can_fail)):
                at_first_failure = self._environment.copy()
                self._container.conditions += is_conditional
                self._branches += 1
            if at_first_failure and operator in ("&&", "||"):
                if "||" in (operator, previous):  # There are two ways to get here.
                    self._environment.keep_what_agrees(at_first_failure)
                previous = operator
            is_piped = bool({"|", "|&"} & {operator, operators[index + 1]})
            given = "".join(self._redirect(redirect, node, redirects) for redirect in redirects)
            if is_piped:
                with self._subshell():
                    self._statement(node, given)
            else:
                before = self._environment.copy()
                self._statement(node, given)
                if not all(self._always_opens(redirect.text) for redirect in redirects):
                    self._environment.keep_what_agrees(before)  # It does not run if a file cannot be opened.
            succeeds = _NEVER_FAILS.match(node.text) if node.type in _SIMPLE else self._holds(node)
            can_fail |= is_piped or bool(redirects) or not succeeds
        if at_first_failure:
            self._container.conditions -= is_conditional
            self._branches -= 1
            self._environment.keep_what_agrees(at_first_failure)

    def _always_opens(self, redirect: str) -> bool:
        """In dash, `a &>file` runs a in the background."""
        return bool(re.search(r"(/dev/null|&\d)$", redirect)) and (self._is_bash or not redirect.startswith("&"))

    def _redirect(self, redirect: Syntax, command: Syntax, others: list[Syntax]) -> str:
        """Notes the file that is written. Returns the text that the command is given."""
        self._side_effects(redirect)
        if command.type == "command" and re.search(r" \{\w+\}$", command.text):  # {NAME}>file assigns NAME.
            raise NotUnderstood(BAD_SYNTAX)
        parts = [child for child in redirect.children if child.is_named and child.type != "file_descriptor"]
        if redirect.type != "file_redirect":
            if any(part.type in ("word", "string", "raw_string", "concatenation") for part in parts[1:]):
                raise NotUnderstood(BAD_SYNTAX)
            return redirect.text
        # The parser gives the words after a redirection to that redirection.
        if len(parts) > 1 and not command.text.startswith("echo"):
            raise NotUnderstood("the command has arguments after a redirection")
        given = command.text + "".join(other.text for other in others)
        self._budget.spend(len(given))
        for word in written_words(parts[0]._replace(children=parts[:1]), self._environment) if parts else ():
            if ">" in redirect.text:
                self._container.files.note_written(expand(word, self._environment, self._budget, split=False)[0], given)
        return ""

    def _side_effects(self, node: Syntax, pending: Sequence[str] = ()) -> None:
        """Words can start programs and assign variables. `pending` are the names that their command assigns."""
        self._budget.spend(len(node.text) + 20)
        text = node.text.lstrip()
        if node.type in _SUBSHELLS:
            if text.startswith("`") and re.search(r"\\[$`\\]", text):
                raise NotUnderstood(BAD_SYNTAX)
            with self._subshell():
                self._environment.forget(pending, "the command sets it and starts another program in one statement")
                self._block(node)
            return
        if node.type == "expansion" and (default := re.match(r"\$\{(\w+):?=", text)):
            if not self._environment.value(default[1]).strip(UNKNOWN):
                self._environment.forget([default[1]], "the command gives it a default, and the image may set it")
        elif node.type == "heredoc_body":  # The parser misses some of its expansions.
            self._builtins.arithmetic(" ".join(re.findall(r"\$\{[^}\n]*|\$(?:\(\(|\[).*", text)), self._environment)
        elif node.type in ("arithmetic_expansion", "subscript") or (node.is_named and _ARITHMETIC.match(text)):
            self._builtins.arithmetic(text, self._environment)
        for child in node.children:
            self._side_effects(child, pending)

    # Simple commands

    def _command(self, node: Syntax, given: str) -> None:
        parts = list(node.find("variable_assignment", *_SUBSHELLS))
        assigned = [part.children[0].text.partition("[")[0] for part in parts if part.type == "variable_assignment"]
        self._side_effects(node, assigned if len(assigned) > 1 else ())
        given += "".join(self._redirect(child, node, []) for child in node.children if child.type in REDIRECTS)
        if any(
            part.type in ("subscript", "array") for part in node.find("subscript", "array", "expansion", *_SUBSHELLS)
        ):
            if node.type == "command":
                raise NotUnderstood(BAD_SYNTAX)
            self._builtins.run(["declare", *re.split(r"\+?=", node.text)[0].split(), *assigned], self._environment)
            return
        written = written_words(node, self._environment)
        assignments = list(takewhile(ASSIGNMENT.match, written))
        timing = 2 if written[:2] == ["time", "-p"] else written[:1] == ["time"]
        words: list[str] = []
        for word in written[len(assignments) + timing :]:
            # `export` takes an assignment whole, but braces make several of it.
            is_whole = (
                node.type == "declaration_command" and ASSIGNMENT.match(word) and not re.search(r"(?<!\$)\{", word)
            )
            if word == '"$@"' and self._arguments is not None:
                words += self._arguments
            else:
                words += expand(word, self._environment, self._budget, split=not is_whole)
        own = self._environment.copy() if words else self._environment
        for word in assignments:
            self._builtins.assign(expand(word, own, self._budget, split=False)[0], own, export=bool(words))
            if not self._is_bash and (appended := re.match(r"(\w+)\+=", word)):
                own.forget([appended[1]], "the command uses += in sh, and only bash has it")
        if words[:1] == ["exec"] and words[1:]:
            self._container.start(words[1:], own.for_child(), given)
            self._builtin(["exit"])
        elif words and assignments and words[0] in ("source", ".") and words[0] not in self._functions:
            names = [word.partition("=")[0].rstrip("+") for word in assignments]
            self._environment.variables |= {name: own.variables[name] for name in names}
            self._builtin(words)
            self._environment.forget(names, "shells differ in how long an assignment before source lasts")
        elif words and assignments and (words[0] in self._functions or words[0] in _KEEP_ASSIGNMENTS):
            raise NotUnderstood(f"the command has an assignment before {shown(words[0])}")
        elif words and not self._builtin(words):
            self._container.start(words, own.for_child(), given)

    def _builtin(self, words: list[str]) -> bool:
        """False if it is a program."""
        name, *arguments = words
        has_own = name in self._functions or (name in ("source", ".") and arguments[1:])
        if has_own or name == "shift" or (name == "set" and "--" in arguments):
            self._arguments = None
        if name in self._functions:
            self._until_return(self._functions[name])
        elif name in ("source", ".") and arguments:
            before = self._environment.copy()
            self._source(arguments[0])
            if name == "source" and not self._is_bash:
                self._environment.keep_what_agrees(before, "the command uses source in sh, and only bash has it")
        elif name == "eval" and UNKNOWN in "".join(arguments):
            self._unread("the command runs eval on text that it builds when it runs", by_image=False)
        elif name == "eval":
            self._until_return(parse(" ".join(arguments), self._budget))
        elif name == "return":
            self._jumps += 1
        elif name == "exit" and not re.match(
            "[1-9]", "".join(arguments)
        ):  # The job may be done, so what follows may not run.
            self._exits += 1
            self._container.conditions += 1
        elif name == "trap" and not {"DEBUG", "RETURN"} & {word.upper() for word in arguments}:
            arguments = arguments[1:] if arguments[:1] == ["--"] else arguments
            self._traps += [arguments] if len(arguments) > 1 and arguments[0] != "-" else []
        elif name == "unset" and self._functions.keys() & arguments:
            raise NotUnderstood("the command unsets a function")
        else:
            return self._builtins.run(words, self._environment)
        return True

    def _source(self, path: str) -> None:
        text = self._container.read_script(path, self._environment, is_sourced=True)
        if isinstance(text, NodeScript) and text.doubted is None:
            text = Unread("it is a config file on the node, and not a script")
        if isinstance(text, NodeScript):
            self._source_from_node(path, text)
        elif isinstance(text, ImageScript):
            self._source_from_image(path, text)
        elif isinstance(text, str):
            self._until_return(parse(text, self._budget))
        else:
            why = f"cannot be read: {text.why}" if text else "may set it"
            self._unread(f"the command sources {shown(path)}, which {why}", by_image=not text)

    def _source_from_node(self, path: str, script: NodeScript) -> None:
        environment = self._environment
        self._block(parse(script, self._budget))
        others = (name for name in environment.variables if not (may_be_collected(name) or name in LOADER_VARIABLES))
        names = [*(script.doubted or ()), *(filter(str.isidentifier, others) if script.sets_others else ())]
        environment.forget(names, f"{shown(path)} on the node may set it, in a way that configcheck does not follow")
        self._container.record("", environment.for_child(), Likelihood.ANY_PROGRAM, is_sourced=True)

    def _source_from_image(self, path: str, script: ImageScript) -> None:
        shell, environment = vars(self) | {"_functions": dict(self._functions)}, self._environment.copy()
        if not self._container.can_follow(lambda: self._until_return(parse(script, self._budget))):
            vars(self).update(shell, _arguments=None)
            vars(self._environment).update(vars(environment))
            self._container.doubt_what_it_names(path, script, self._environment)

    def _unread(self, why: str, *, by_image: bool) -> None:
        """Such text is taken to set variables, and not to change what `export` does."""
        self._environment.forget_all(why, by_image=by_image)
        if not by_image:
            self._container.record("", self._environment.for_child(), Likelihood.ANY_PROGRAM, is_sourced=True)

    def _until_return(self, body: Syntax) -> None:
        before, jumps, functions = self._environment.copy(), self._jumps, len(self._functions)
        self._block(body) if body.type == "program" else self._statement(body)
        if self._jumps != jumps:
            if len(self._functions) != functions:
                raise NotUnderstood("the command may return before it defines a function")
            self._environment.keep_what_agrees(before)
