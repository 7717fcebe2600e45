"""What an action finds as it starts in the files that it depends on: its program's, and its `reads`."""

import os
from collections.abc import Sequence
from pathlib import Path

from hyperchart._actions.context import ActionContext
from hyperchart._actions.files.contents import AS_CODE, Folders
from hyperchart._chart import model
from hyperchart._machine.effects import Request, Work
from hyperchart._machine.facts import FileSet
from hyperchart._usercode import bytecode
from hyperchart._values import digest


def folders_of(context: ActionContext) -> Folders:
    return Folders(context.workdir, context.chart_dir, context.files.home)


def seen_by(
    code: model.Action | model.Guard, request: Request, work: Work, context: ActionContext
) -> tuple[FileSet, ...]:
    """Blocks. Each entry of `reads` is a set of its own, since many items may share one."""
    if not (request.reads or isinstance(code, model.Script)):
        return ()
    folders = folders_of(context)
    groups: list[tuple[str, ...]] = [(path,) for path in plain_reads(request)]
    if isinstance(code, model.Script):
        files = program_files(code, request, context.workdir, context.chart_dir / work.node.base, context)
        for file in (file for file, _ in files if file.suffix == ".py"):
            bytecode.remove_outdated(file)  # So that the text which is recorded is the one that runs.
        if names := tuple(sorted(folders.name_of(file) + AS_CODE * is_python for file, is_python in files)):
            groups.append(names)
    return tuple(file_set(entries, folders.scan(entries)) for entries in groups)


def file_set(entries: tuple[str, ...], files: dict[str, str]) -> FileSet:
    return FileSet(digest=digest((entries, files)), entries=entries, files=files)


def plain_reads(request: Request) -> list[str]:
    """An artifact that is read by a ref counts among the action's inputs instead."""
    return list(dict.fromkeys(path for _, path in request.plain_reads() if path))


def program_files(
    script: model.Script, request: Request, workdir: Path, chart_dir: Path, context: ActionContext
) -> Sequence[tuple[Path, bool]]:
    """Each with whether it is only run by Python."""
    from hyperchart._usercode import reach

    args = tuple(map(str, script.args)) if request.argv is None else request.argv
    env = {name: value for name, value in request.env.items() if isinstance(value, str)}
    roots = context.chart_dir, context.settings.project
    chart_dir = Path(os.path.normpath(chart_dir))
    return list(reach.script_files(script.command, args, workdir, chart_dir, roots, env).values())
