"""The syntax of `${{ ... }}` inside strings.

    ref      = "${{" (string | call | "json(" call ")") "}}"
    call     = selector "(" [argument {"," argument} [","]] ")"
    argument = [name "="] (string | "True" | "False" | "None")

It looks like Python, but nothing is evaluated, and a text of any length is read in one pass.
"""

import re
from typing import NamedTuple, cast

from hyperchart._chart.hints import quote, suggest
from hyperchart._chart.refs import Ref, Selector, Template
from hyperchart._chart.source import At

OPEN = "${{"

SIGNATURES: dict[str, tuple[str, ...]] = {
    "arg": ("name", "path"),
    "result": ("state", "path"),
    "input": ("name", "path"),
    "event": ("path",),
    "visit": ("state",),
    "key": ("map",),
    "item": ("map", "path"),
    "artifact_of": ("state", "artifact", "select"),
    "join_artifact_of": ("state", "artifact", "skip_missing"),
    "join_result_of": ("state", "path", "skip_missing"),
    "failed_items": ("map",),
    "actor_input": ("path",),
    "message_input": ("message", "path"),
    "self": (),
}
_NEEDS_TARGET = {
    "result",
    "artifact_of",
    "join_artifact_of",
    "join_result_of",
    "failed_items",
    "message_input",
}
_CONSTANTS = {"True": True, "true": True, "False": False, "false": False, "None": None, "null": None}

_TOKEN = re.compile(r"""\s*+(\w++|'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+"|\}\}|.|\Z)""", re.DOTALL)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_AS_TEXT = "to write the characters ${{ themselves, use ${{ '${{' }}"


class RefSyntaxError(Exception):
    def __init__(self, problem: str, fix: str) -> None:
        super().__init__(problem)
        self.problem = problem
        self.fix = fix


class _Argument(NamedTuple):
    keyword: str | None
    value: str | bool | None


def parse_template(text: str, at: At = ()) -> Template:
    """Split text into literal runs and refs. Raises `RefSyntaxError`."""
    parts: list[str | Ref] = []
    literal: list[str] = []
    done = 0
    while (start := text.find(OPEN, done)) >= 0:
        literal.append(text[done:start])
        tokens = _Tokens(text, start)
        found = tokens.ref(at)
        done = tokens.end
        if isinstance(found, str):
            literal.append(found)
        else:
            parts += "".join(literal), found
            literal.clear()
    parts.append("".join(literal) + text[done:])
    return Template(tuple(part for part in parts if part != ""), at)


class _Tokens:
    """Reads one ref. `token` is the one not yet used, and `end` is the offset just after it."""

    def __init__(self, text: str, start: int) -> None:
        self.text = text
        self.start = start
        self.end = start + len(OPEN)
        self.token = ""
        self.advance()

    def advance(self) -> str:
        match = _TOKEN.match(self.text, self.end)
        assert match is not None
        used, self.token, self.end = self.token, match[1], match.end()
        return used

    def error(self, problem: str, fix: str) -> RefSyntaxError:
        close = self.text.find("}}", max(self.end - 2, self.start))
        written = self.text[self.start : close + 2 if close >= 0 else None]
        return RefSyntaxError(f"has a bad ref, {quote(written)}: {problem}", fix)

    def unexpected(self, wanted: str, fix: str) -> RefSyntaxError:
        if self.token in ("'", '"'):
            return self.error("a quote is never closed", f"add the closing {self.token}")
        return self.error(f"expected {wanted}, found {quote(self.token) if self.token else 'the end'}", fix)

    def ref(self, at: At) -> str | Ref:
        found = self.string() if self.at_string() else self.call(at, as_json=False)
        if self.token in (".", "["):
            raise self.unexpected(
                "'}}'", "give the path as an argument, as in result('plan', 'outline.title')"
            )
        if self.token != "}}":
            raise self.unexpected("'}}'", "a ref is one call, with no operators, closed by }}")
        return found

    def call(self, at: At, *, as_json: bool) -> Ref:
        if not self.token.isidentifier():
            raise self.unexpected("a selector", f"write a call such as arg('topic'); {_AS_TEXT}")
        selector = self.advance()
        if self.token != "(":
            raise self.unexpected("'('", f"write a call such as arg('topic'); {_AS_TEXT}")
        self.advance()
        if selector == "json":
            return self.json(at, nested=as_json)
        if selector not in SIGNATURES:
            raise self.error(
                f"there is no selector {quote(selector)}", suggest(selector, [*SIGNATURES, "json"])
            )
        arguments = []
        while self.token != ")":
            arguments.append(self.argument())
            if self.token == ",":
                self.advance()
            elif self.token != ")":
                raise self.unexpected("',' or ')'", "separate arguments with commas, and close the call")
        self.advance()
        return self.bind(selector, arguments, at, as_json=as_json)

    def json(self, at: At, *, nested: bool) -> Ref:
        if nested:
            raise self.error("json() is applied twice", "remove one json()")
        if self.token == "ref":
            self.advance()
            if self.advance() != "=":
                raise self.error("json() takes a ref", "write, for example, json(result('plan'))")
        inner = self.call(at, as_json=True)
        if self.token == ",":
            self.advance()
        if self.token != ")":
            raise self.unexpected("')'", "json() takes exactly one ref")
        self.advance()
        return inner

    def argument(self) -> _Argument:
        keyword = None
        if self.token.isidentifier() and self.token not in _CONSTANTS:
            keyword = self.advance()
            if self.token == "(":
                raise self.error("only json() takes another ref", "give a quoted name or path")
            if self.token != "=":
                raise self.error(f"{quote(keyword)} is not quoted", "put each name and path in quotes")
            self.advance()
        if self.at_string():
            return _Argument(keyword, self.string())
        if self.token in _CONSTANTS:
            return _Argument(keyword, _CONSTANTS[self.advance()])
        raise self.unexpected("a quoted argument", "put each name and path between straight quotes, ' or \"")

    def at_string(self) -> bool:
        return len(self.token) > 1 and self.token[0] in "'\""

    def string(self) -> str:
        body = self.advance()[1:-1]
        if "\\" not in body:
            return body
        if all(escaped in "\\'\"abfnrtvxuU" for escaped in _ESCAPE.findall(body)):
            try:
                return body.encode("ascii", "backslashreplace").decode("unicode_escape")
            except UnicodeDecodeError:
                pass
        raise self.error("a string has an unknown escape", "write a backslash as \\\\")

    def bind(self, selector: str, arguments: list[_Argument], at: At, *, as_json: bool) -> Ref:
        parameters = SIGNATURES[selector]
        usage = f"write {selector}({', '.join(parameters)})"
        if len(arguments) > len(parameters):
            raise self.error(f"{selector}() is given too many arguments", usage)
        given: dict[str, str | bool | None] = {}
        for index, (keyword, value) in enumerate(arguments):
            name = keyword or parameters[index]
            if name not in parameters:
                raise self.error(f"{selector}() has no parameter {quote(name)}", suggest(name, parameters))
            if name in given:
                raise self.error(f"'{name}' is given twice", usage)
            if keyword is None and index and arguments[index - 1].keyword:
                raise self.error("a positional argument follows a keyword", usage)
            if name == "skip_missing":
                if not isinstance(value, bool):
                    raise self.error("'skip_missing' must be True or False", "write skip_missing=True")
            elif isinstance(value, bool) or value == "":
                raise self.error(f"'{name}' must be a quoted name, and not empty", usage)
            given[name] = value
        skip_missing = bool(given.pop("skip_missing", False))
        texts = {name: value for name, value in given.items() if isinstance(value, str)}
        dotted = texts.pop("path", None) or texts.pop("select", None)
        path = tuple(dotted.split(".")) if dotted else ()
        artifact = texts.pop("artifact", None)
        target = next(iter(texts.values()), None)
        if "" in path:
            raise self.error("the path has an empty step", "join field names with single dots")
        if target is None and selector in _NEEDS_TARGET:
            raise self.error(f"{selector}() needs '{parameters[0]}'", usage)
        return Ref(cast(Selector, selector), target, path, artifact, skip_missing, as_json, at=at)
