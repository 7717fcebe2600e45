"""The paths of declared files, as they are rendered."""

from hyperchart._chart import model
from hyperchart._chart.refs import Template

COPIES = ".hyperchart-copies-"
"""Begins the name of a folder in which an action finds several versions of one path."""


def straying(template: Template, path: str) -> str | None:
    """How the values of the template's refs took the rendered path where its own text does not go."""
    written = "".join(part if isinstance(part, str) else "x" for part in template.parts)
    if path.split("/").count("..") > written.split("/").count(".."):
        problem = "adds '..' to"
    elif path.startswith("/") and not written.startswith("/"):
        problem = "makes an absolute path of"
    else:
        return None
    return f"the path {path!r} is refused: a value {problem} {str(template)!r}; give a plain relative name"


def first_straying(
    code: model.Action | model.Guard, artifacts: dict[str, str], reads: list[tuple[int | None, str]]
) -> str | None:
    """`reads` is what `Request.plain_reads` gives."""
    pairs = [(artifact.path, artifacts[name]) for name, artifact in code.artifacts.items()]
    if isinstance(code, model.READERS):
        templates = (read for read in code.reads if isinstance(read, Template))
        for position, path in reads:
            if entry := next(templates, None) if position is None else code.reads[position]:
                pairs.append((entry if isinstance(entry, Template) else Template((entry,)), path))
    return next(filter(None, (straying(*pair) for pair in pairs)), None)
