"""What a function, guard, tool or contract reaches."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from hyperchart import _collector
from hyperchart._usercode import files, names, pytypes
from hyperchart._usercode.importing import LoadError
from hyperchart._usercode.parsing import tree_of
from hyperchart._usercode.reach.project import Module, Project
from hyperchart._usercode.reach.uses import Import, Uses
from hyperchart._usercode.reach.walk import ALL_VALUES, Walk
from hyperchart._values import Json

Others: TypeAlias = tuple[tuple[str, Path], ...]
"""The other modules that loading a chart imports, each with the folder that it is named from."""

_KEPT = 1024
_known: dict[object, tuple[files.Executed, Project, dict[str, str]]] = {}


def of_function(
    module: str, name: str, directory: Path, roots: Sequence[Path], others: Others = ()
) -> dict[str, str]:
    """For the function that `resolve` gives, as this process has loaded it.

    `others` may change what the function uses. One that does is imported, so that the function does the same
    in every process.
    """
    return _reach(
        module, name, f"{name}()", directory, roots, others, lambda: names.resolve(module, name, directory)
    )


def of_contract(
    contract: dict[str, Json], directory: Path, roots: Sequence[Path], others: Others = ()
) -> dict[str, str]:
    """For the type that `contract_type` gives."""

    def parts() -> object:
        kind = names.contract_type(contract, directory)
        return [*filter(pytypes.is_record, pytypes.walk(kind)), *pytypes.validators(kind)]

    return _reach(contract["module"], contract["name"], contract["name"], directory, roots, others, parts)


def changes(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    """Why two mappings differ, with the most telling cause first. Empty only if they are equal."""
    changed = [name for name in after if name in before and before[name] != after[name]]
    found = [(name, "changed") for name in changed]
    found += [(name, "is new") for name in after if name not in before]
    found += [(name, "is no longer used") for name in before if name not in after]
    named = [each for each in found if not each[0].startswith(ALL_VALUES)]
    return [" ".join(each) for each in named or found]


def _reach(
    module: str,
    name: str,
    subject: str,
    directory: Path,
    roots: Sequence[Path],
    others: Others,
    live: Callable[[], object],
) -> dict[str, str]:
    with files.lock, _collector.paused():  # Syntax trees are many objects, and no garbage.
        file = files.executed(names.namespace_of(module, directory))
        key = file.path, name, directory, tuple(roots), others
        if (known := _known.get(key)) and known[0] is file and known[1].stands():
            return dict(known[2])
        ours = None if file.path is None or files.is_installed(file.path) else file.path
        project = Project([*roots, directory])
        if ours and not project.owns(ours):
            # A chart that names a file elsewhere makes that file's folder its own.
            project.roots.append(ours.parent)
        walk = Walk(project)
        spelt = None if name in file.unnamed_types else tree_of(name)
        if ours and spelt:
            start, uses = project.module_at(ours), Uses(spelt.body)
            # A name that no statement binds was made by code, and any of the module may have had a part.
            uses.sees_everything = not any(use.dotted[0] in start.source.binders for use in uses.read)
            walk.follow(start, uses)
        elif ours or file.path is None:
            from hyperchart._usercode.reach.objects import Objects

            walk.values[subject] = [Objects(walk).follow(live())]
        for other in others:
            if (
                (named := _module(project, *other))
                and walk.is_changed_by(named)
                and not files.find(named.path)
            ):
                with suppress(LoadError):
                    names.namespace_of(*other)
                if not files.find(named.path):
                    others = tuple(each for each in others if each != other)
                return _reach(module, name, subject, directory, roots, others, live)
        place = f" in {os.path.relpath(ours, project.roots[0])}" if ours else ""
        found = walk.hashes(subject + place)
        if file.path is not None:
            if len(_known) >= _KEPT:
                del _known[next(iter(_known))]
            _known[key] = file, project, found
        return dict(found)


def _module(project: Project, name: str, directory: Path) -> Module | None:
    """The one that a chart names, if it is the project's."""
    if not name.startswith("."):
        return project.find(project.module_at(directory / "__init__.py"), Import(0, name))
    return project.module_at(path) if project.owns(path := names.file_of(name, directory)) else None
