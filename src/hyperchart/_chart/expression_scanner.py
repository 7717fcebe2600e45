"""Finding where an expression ends, and making it safe to hand to `ast`.

Python's parser never sees the author's text itself. It gets a *mask* of the same length, on one line and in
ASCII, in which strings are blank. So a column in the mask is an offset in the text, a string may span lines,
names are not normalised, and nothing is left that Python would warn about.
"""

import re
from keyword import iskeyword

from hyperchart import _limits
from hyperchart._chart.hints import quote
from hyperchart._chart.source import place_in_text

OPEN = "${{"
AS_TEXT = "to write the characters ${{ themselves, use ${{ '${{' }}"

_TOKEN = re.compile(
    r"""\s*+(?:
      (?P<string>(?P<prefix>[A-Za-z]{0,2})(?P<quoted>
          '''(?:[^'\\]++|\\.|'(?!''))*+''' | \"\"\"(?:[^"\\]++|\\.|"(?!""))*+\"\"\"
        | '(?:[^'\\]++|\\.)*+' | "(?:[^"\\]++|\\.)*+"))
    | (?P<number>(?:[0-9][0-9_]*+\.?+|\.(?=[0-9]))[0-9_]*+(?:[eE][-+][0-9])?+\w*+)
    | (?P<word>\w++)
    | (?P<sign>[=!]==|&&|\|\||\?[?.]|=[><]|<>|\*\*|<<|>>|[:=!<>]=|.|\Z)
    )""",
    re.DOTALL | re.VERBOSE,
)
_NUMBER = r"0[xX][0-9a-fA-F_]+|0[oO][0-7_]+|0[bB][01_]+|[0-9_.]+(?:[eE][-+]?[0-9_]+)?"
_ESCAPE = r"(?s)\\(.)"
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_SIGNS = frozenset([*"+-*/%<>,.:", "==", "!=", "<=", ">="])
_SLIPS = {
    "&&": "write 'and'",
    "&": "write 'and'",
    "||": "write 'or'",
    "|": "write 'or'; there are no filters, so call a function, as in len(x)",
    "!": "write 'not'",
    "~": "write 'not'",
    "=": "write '==' to compare",
    ":=": "nothing can be assigned; write the value out each time",
    "===": "write '=='",
    "!==": "write '!='",
    "<>": "write '!='",
    "≠": "write '!='",
    "=<": "write '<='",
    "≤": "write '<='",
    "≥": "write '>='",
    "=>": "write '>=' to compare, or a comprehension such as [f.path for f in files]",
    "?": "write 'a if condition else b'",
    "??": "write 'b if a is None else a'",
    "?.": "write x.get('name'), or test 'x is not None' first",
    "**": "multiply with '*', or write the number out",
    "#": "an expression has no comments; put it outside the ${{ }}",
    "$": f"write the inner expression without its own ${{{{ }}}}; {AS_TEXT}",
    **dict.fromkeys("`\u2018\u2019\u201c\u201d", "put text between straight quotes, ' or \""),
}
_WORDS = {
    **{word.upper(): f"'{word}'" for word in ("and", "or", "not", "in", "is")},
    "contains": "'part in whole'",
}
"""Other languages' operators."""
_OPERATORS = "the operators are == != < <= > >= in is and or not + - * / // %"


class RefSyntaxError(Exception):
    """`problem` continues a sentence about the field, and names the line and column in its text."""

    def __init__(self, problem: str, fix: str, before: str) -> None:
        super().__init__(problem)
        self.problem = problem
        self.fix = fix
        self.before = before
        """The text up to the character at fault."""


def _ends_a_value(token: str) -> bool:
    return token[-1:] in (")", "]", "}", "'", '"') or (token[-1:].isalnum() and not iskeyword(token))


class Scan:
    """One expression of a text, from `start` to its `}}`."""

    def __init__(self, text: str, start: int) -> None:
        self.text = text
        self.start = start
        """Where its first token is, and so the mask's first column."""
        self.end = start
        """The offset just after it."""
        self.strings: dict[int, tuple[str, int]] = {}
        """By its column, each string's value, and the column of the token after it."""
        self._pieces: list[str] = []
        self._open: list[tuple[str, int, bool]] = []
        """The brackets that are open: each with its offset, and whether it begins a call."""
        self._scan()
        self.mask = "".join(self._pieces)

    def error(self, offset: int, problem: str, fix: str) -> RefSyntaxError:
        text = self.text
        # What is missing has no character of its own, so the nearest one stands for it.
        rest = text[offset:].lstrip()
        before = text[: len(text) - len(rest)] if rest else text.rstrip()[:-1]
        first, close = max(self.start, offset - 30), text.find("}}", offset)
        near = ("…" if first > self.start else "") + text[first : close if close >= 0 else None].strip()
        problem = f"has a bad expression at {place_in_text(before)}, in {quote(near)}: {problem}"
        return RefSyntaxError(problem, fix, before)

    def _scan(self) -> None:
        earlier = previous = ""
        string: int | None = None
        for count in range(_limits.EXPRESSION_TOKENS + 1):
            match = _TOKEN.match(self.text, self.end)
            assert match is not None and match.lastgroup is not None
            kind = match.lastgroup
            if kind == "string" and iskeyword(match["prefix"]):  # As in `x in'abc'`.
                kind = "prefix"
            token, (offset, end) = match[kind], match.span(kind)
            if count:
                self._pieces.append(" " * (offset - self.end))
            else:
                self.start = offset
            self.end = end
            if string is not None:
                self.strings[string], string = (self.strings[string][0], offset - self.start), None
            if not self._open and self.text.startswith("}}", offset):
                self.end = offset + 2
                return
            masked = token
            if kind == "string":
                if previous[-1:] == "'" == token[0] and self.text[offset - 1] == "'":
                    fix = """to have a ' in text, put the text in double quotes, as in "it's\""""
                    raise self.error(offset - 1, "'' does not stand for a quote here", fix)
                string = offset - self.start
                self.strings[string] = self._string(match["prefix"], match["quoted"], offset), 0
                masked = token[-1] + " " * (len(token) - 2) + token[-1]
            elif kind == "number":
                self._number(token, offset)
            elif kind == "sign":
                self._sign(token, offset, earlier, previous)
            else:
                masked = self._word(token, offset, previous)
            self._pieces.append(masked)
            earlier, previous = previous, token
        problem = f"it has more than {_limits.EXPRESSION_TOKENS:,} names, numbers, texts and signs"
        raise self.error(self.start, problem, "work it out in a function, or pass the data as an argument")

    def _string(self, prefix: str, quoted: str, offset: int) -> str:
        body = quoted[3:-3] if quoted[:3] in ("'''", '"""') else quoted[1:-1]
        if prefix.lower() in ("f", "fr", "rf", "t"):
            fix = "join text with '+' and str(), or put each value in its own ${{ }} within the text"
            raise self.error(offset, "an expression has no f-strings", fix)
        if prefix.lower() not in ("", "r", "u"):
            raise self.error(offset, f"{prefix!r} cannot come before a string", "remove it")
        if "\\" not in body or prefix.lower() == "r":
            return body
        if all(escaped in "\\'\"abfnrtvxuU" for escaped in re.findall(_ESCAPE, body)):
            try:
                return body.encode("ascii", "backslashreplace").decode("unicode_escape")
            except UnicodeDecodeError:
                pass
        raise self.error(offset, "a string has an unknown escape", "write a backslash as \\\\")

    def _number(self, token: str, offset: int) -> None:
        if len(token) > _limits.EXPRESSION_DIGITS:
            problem = f"a number has more than {_limits.EXPRESSION_DIGITS} digits"
            raise self.error(offset, problem, "write it as text")
        if not re.fullmatch(_NUMBER, token):
            fix = "write a number such as 3 or 0.5, with a space after it; put text in quotes"
            raise self.error(offset, f"{quote(token)} is no number", fix)

    def _word(self, token: str, offset: int, previous: str) -> str:
        if previous == "." and (iskeyword(token) or token.startswith("__") or not token.isidentifier()):
            raise self.error(offset, f"{quote(token)} cannot follow a dot", f"write [{quote(token)}]")
        if not token.isidentifier():
            raise self.error(offset, f"{quote(token)} is no name", "put text in quotes")
        if token in _WORDS and previous != "." and _ends_a_value(previous):
            raise self.error(offset, f"{token!r} is no operator here", f"write {_WORDS[token]}")
        if token == "lambda":
            fix = "write a comprehension, such as [f.path for f in files if f.big]"
            raise self.error(offset, "an expression has no lambdas", fix)
        return token if token.isascii() else "_" * len(token)

    def _sign(self, token: str, offset: int, earlier: str, previous: str) -> None:
        if token in _CLOSERS:
            self._open.append((token, offset, token == "(" and previous.isidentifier()))
            if len(self._open) > _limits.EXPRESSION_DEPTH:
                raise self.too_deep(offset)
        elif token in (")", "]", "}", "") and self._open:
            opener, opened, _ = self._open.pop()
            if token != _CLOSERS[opener]:
                raise self.error(opened, f"{opener!r} is never closed", f"add the {_CLOSERS[opener]!r}")
        elif token in ("", "}"):
            found = repr(token) if token else "the end"
            raise self.error(offset, f"expected '}}}}', found {found}", f"close it with }}}}; {AS_TEXT}")
        elif token in (")", "]"):
            raise self.error(offset, f"{token!r} closes nothing", "remove it")
        elif token in ("'", '"'):
            raise self.error(offset, "a quote is never closed", f"add the closing {token}{self._cut_short()}")
        elif token == "=" and earlier in ("(", ",") and self._open and self._open[-1][2]:
            pass  # It names an argument.
        elif token not in _SIGNS:
            raise self.error(offset, f"{token!r} is no operator here", _SLIPS.get(token, _OPERATORS))

    def _cut_short(self) -> str:
        if "}}" in self.text[self.start :]:
            return ""
        return "; if the text holds ' #', which begins a comment in YAML, put the whole value in quotes"

    def too_deep(self, offset: int) -> RefSyntaxError:
        problem = f"it is nested more than {_limits.EXPRESSION_DEPTH} levels deep"
        return self.error(offset, problem, "use sum([...]) or join for a long chain, or a function")
