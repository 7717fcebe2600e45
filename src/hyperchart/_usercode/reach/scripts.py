"""The project's program files that a command names, and the modules that the Python ones import."""

import ast
import functools
import hashlib
import os
import re
import shlex
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from hyperchart._stamps import Stamp, stamp
from hyperchart._usercode.reach import syntax
from hyperchart._usercode.reach.project import Module, Project
from hyperchart._usercode.reach.sources import Source, source_from
from hyperchart._usercode.reach.uses import Import
from hyperchart._values import digest

_SUFFIXES = frozenset((
    ".awk", ".bash", ".c", ".cc", ".cjs", ".clj", ".cpp", ".cs", ".cts", ".dart", ".exs", ".fish", ".go",
    ".groovy", ".hs", ".jar", ".java", ".jl", ".jq", ".js", ".jsx", ".ksh", ".kts", ".lua", ".mjs", ".mk",
    ".mts", ".php", ".pl", ".ps1", ".py", ".pyz", ".r", ".rb", ".rs", ".scala", ".sed", ".sh", ".sql",
    ".swift", ".tcl", ".ts", ".tsx", ".zsh",
))  # fmt: skip
_SHELL = r"(ba|da|z|k|a)?sh"
_PYTHON = r"(python|pypy)[\d.]*t?"
_PYTHON_DOCUMENT = r"""(?ms)\bpython[^\n;&|<]*<<-?\s*['"]?(\w+)[^\n]*\n(.*?)^\s*\1$"""
"""A here-document that Python is given as its program."""
_ENVIRONMENTS = frozenset(("node_modules", "site-packages", "dist-packages"))
_VARIABLE = r"\$(?:\{(\w+)\}|(\w+))"
_RUNS_NEXT = frozenset(("", "run", "exec", "env", ";", "&&", "||", "|", "("))
"""The word after one of these is run, and not handed to a program."""
_INSTRUCTIONS = rb"(?m)\A#!.*|^# /// \w+\r?\n(?:#.*\n)*?# ///"
"""The comments that say how to run a file: a shebang, and inline script metadata."""


class ProgramFile(NamedTuple):
    path: Path
    is_python: bool
    """Whether it is only run by Python. To another program, such as a linter, its comments may matter."""


def script_files(
    command: str,
    args: Sequence[str],
    workdir: Path,
    chart_dir: Path,
    roots: Sequence[Path],
    env: Mapping[str, str] | None = None,
) -> dict[str, ProgramFile]:
    """The files by name: the path from `workdir`, or else from a root."""
    variables = {**(env or {}), "HYPERCHART_CHART_DIR": str(chart_dir), "PWD": str(workdir)}
    search = _Search(workdir.resolve(), [*roots, chart_dir], variables)
    search.command([command, *args])
    return dict(sorted(search.found.items()))


def file_hash(path: Path | str, stamped: Stamp = None) -> str:
    """A hash of a file's bytes. The file is not read again while its size and times stand."""
    return _file_hash(os.fspath(path), stamped or stamp(path))


@functools.lru_cache(maxsize=65536)
def _file_hash(path: str, _: Stamp) -> str:
    hashed = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:
        # `hashlib.file_digest` clears a buffer that costs more than a small file does.
        while block := file.read(65536):
            hashed.update(block)
    return hashed.hexdigest()


def code_hash(path: Path) -> str:
    """A hash of a Python file without its comments and layout, and without docstrings unless it uses them."""
    return _code_hash(path, stamp(path))


@functools.lru_cache(maxsize=65536)
def _code_hash(path: Path, _: Stamp) -> str:
    text = path.read_bytes()
    if (tree := source_from(text).tree) is None:
        return hashlib.sha256(text).hexdigest()
    words = [syntax.hash_of(tree.body), *map(bytes.hex, re.findall(_INSTRUCTIONS, text))]
    if re.search(rb"__doc__|doctest|getdoc", text):
        words += [ast.unparse(node) for node in ast.walk(tree) if syntax.does_nothing(node)]
    return digest(words)


class _Search:
    def __init__(self, workdir: Path, roots: Sequence[Path], variables: dict[str, str]) -> None:
        self.found: dict[str, ProgramFile] = {}
        self._roots = [workdir, *roots]
        self._folders = [workdir]
        """Where the command may be when it comes to a word."""
        self._variables = variables

    @functools.cached_property
    def _project(self) -> Project:
        return Project(self._roots, ())

    def command(self, words: Sequence[str]) -> None:
        runner = starter = program = ""
        for before, word in zip(("", *words), words, strict=False):
            name, equals, value = word.partition("=")
            if not re.fullmatch(r"-[^cm]+", before):  # An option may stand between a program and its file.
                program = os.path.basename(before)
            if runner == "sh" and re.fullmatch(r"-[a-z]*c[a-z]*", before):
                self.command(_words(word))
                for document in re.finditer(_PYTHON_DOCUMENT, word):
                    self._imports(self._folders[-1] / "-", textwrap.dedent(document[2]), self._folders[::-1])
            elif runner == "python" and re.fullmatch(r"-[A-Za-z]*c", before):
                self._imports(self._folders[-1] / "-c", word, self._folders[::-1])
            elif before == "-m" and (runner == "python" or "run" in words):
                self._module(word)
            elif runner == "python" and re.fullmatch(r"-m[\w.]+", word):
                self._module(word[2:])
            elif before in ("cd", "pushd"):
                self._folders += [path for path in self._paths(word)[:1] if os.path.isdir(path)]
            elif before not in (">", ">>", "&>", ">|"):
                if equals and name.isidentifier():
                    self._variables[name] = self._expanded(value)
                # A shell or Python takes its first word for a program, whatever the file is called.
                runs = bool(re.fullmatch(_SHELL, program)) or before in (".", "source")
                is_run = starter in _RUNS_NEXT or starter == "pytest" or bool(re.fullmatch(_PYTHON, starter))
                for path in self._paths(word) + (self._paths(value) if equals else []):
                    self._file(path, runs=runs, python=bool(re.fullmatch(_PYTHON, program)), is_run=is_run)
                if re.fullmatch(_SHELL, last := os.path.basename(word)):
                    runner = "sh"
                elif re.fullmatch(_PYTHON, last):
                    runner = "python"
            if not word.startswith("-") and not equals and (starter != "pytest" or word in _RUNS_NEXT):
                starter = os.path.basename(word)

    def _expanded(self, word: str) -> str:
        return re.sub(_VARIABLE, lambda found: self._variables.get(found[1] or found[2], found[0]), word)

    def _paths(self, word: str) -> list[Path]:
        # Test runners take `file.py::test`.
        word = self._expanded(word).partition("::")[0]
        if not word or len(word) > 4096 or "\0" in word or "\n" in word:
            return []
        return [Path(os.path.normpath(folder / word)) for folder in reversed(self._folders)]

    def _file(self, path: Path, *, runs: bool, python: bool, is_run: bool) -> None:
        if python and os.path.isdir(path):
            path /= "__main__.py"
        if not os.path.isfile(path):
            return
        path = path.parent.resolve() / path.name
        is_program = runs or python or path.suffix.lower() in _SUFFIXES or os.access(path, os.X_OK)
        if not is_program or not self._project.owns(path) or self._is_installed(path):
            return
        is_python = python or path.suffix == ".py" or b"python" in _shebang(path)
        self._add(self._project.name_of(path), ProgramFile(path, is_python and is_run))
        if is_python:
            self._imports(path, None, [path.resolve().parent])

    def _add(self, name: str, file: ProgramFile) -> None:
        if self.found.get(name, file).is_python or name not in self.found:
            self.found[name] = file

    def _is_installed(self, path: Path) -> bool:
        inside = [up for up in path.parents if up not in self._project.roots and self._project.owns(up)]
        return any(
            up.name in _ENVIRONMENTS or os.path.exists(up / "pyvenv.cfg") or os.path.exists(up / "conda-meta")
            for up in inside
        )

    def _module(self, name: str) -> None:
        if all(part.isidentifier() for part in name.split(".")):
            self._imports(self._folders[-1] / "-m", f"import {name}.__main__", self._folders[::-1])

    def _imports(self, start: Path, text: str | None, first: Sequence[Path]) -> None:
        entries = self._expanded(self._variables.get("PYTHONPATH", "")).split(os.pathsep)
        added = [path.resolve() for entry in entries for path in self._paths(entry)]
        latest = _latest(start, text, tuple(self._project.roots), (*first, *added))
        known = latest.get("search")
        if known is None or not known[0].stands():
            project = Project(self._project.roots, [*first, *added])
            module = project.module_at(start) if text is None else Module(start, _source(text), None)
            known = latest["search"] = project, _all_imported(project, module)
        for name, path in known[1].items():
            self._add(name, ProgramFile(path, is_python=True))


@functools.lru_cache(maxsize=256)
def _latest(*question: object) -> dict[str, tuple[Project, dict[str, Path]]]:
    """The place for the last answer to a question, which holds for as long as its files stand."""
    return {}


def _all_imported(project: Project, start: Module) -> dict[str, Path]:
    pending, seen = [start], {start}
    while pending:
        new = {module for module in _imported(project, pending.pop()) if module.path != module.folder} - seen
        seen |= new
        pending += sorted(new, key=lambda module: module.path)
    return {project.name_of(module.path): module.path for module in seen - {start}}


def _imported(project: Project, module: Module) -> Iterator[Module]:
    uses = module.source.everything
    named = [Import(0, start) for start, complete in uses.computed_imports if complete]
    for origin in (*uses.imports, *named):
        yield from project.loaded(module, origin)
    for start, complete in uses.computed_imports:
        yield from project.computed(module, start, complete)


def _source(text: str) -> Source:
    return source_from(text.encode(errors="replace"))


def _shebang(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            line = file.readline(256)
    except OSError:
        return b""
    return line if line.startswith(b"#!") else b""


def _words(text: str) -> list[str]:
    """The words of shell text, and after them those of the commands that are substituted inside quotes."""
    lexer = shlex.shlex(text.replace("\\\n", "").replace("`", " ; "), posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        words = list(lexer)
    except ValueError:
        words = re.findall(r"[^\s\"'();|&<>]+|>", text)
    inner = [word.partition("$(")[2] for word in words if "$(" in word]
    return words + [word for each in inner for word in re.findall(r"[^\s\"'();|&<>]+|>", each)]
