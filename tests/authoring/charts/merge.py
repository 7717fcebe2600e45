"""A correct chart that decides with expressions. The tests of mistakes each change one line of it."""

from typing import Literal

from pydantic import BaseModel, Field

import hyperchart as hc


class Job(BaseModel):
    branch: str
    reviewers: list[str] = []
    careful: bool = False
    rounds: int = 0
    tag: str | None = None


class File(BaseModel):
    path: str
    lines: int = Field(alias="lineCount")


class Diff(BaseModel):
    files: list[File]


class Review(BaseModel):
    text: str


@hc.function
def run_tests(branch: str) -> hc.Event[Literal["GREEN", "RED"]]:
    return hc.Event("RED" if branch == "broken" else "GREEN")


@hc.function
def changes(branch: str) -> Diff:
    return Diff(files=[File(path="a.py", lineCount=3), File(path="b.py", lineCount=len(branch) * 50)])


@hc.function
def look(paths: list[str]) -> Review:
    return Review(text=f"saw {' '.join(paths)}")


@hc.function
def summary(lines: int, notes: list[str], ranks: dict[str, int], tag: str) -> str:
    return f"{tag}: {lines} lines, {notes}, {ranks}"


job = hc.arg(Job)
diff = hc.state(changes(branch=job.branch), transitions={"DONE": "test"})
tests = run_tests(branch=job.branch)
test = hc.state(tests, transitions={"GREEN": "size", "RED": [hc.when(hc.visit() < 3, "repair"), "gave-up"]})
repair = hc.state(hc.wait(delay_ms=job.rounds + 1), transitions={"DONE": "test"})
big = hc.select(hc.result(diff).files, where=lambda file: file.lines > 200)
size = hc.choice(hc.when((hc.len(big) > 0) | hc.arg(Job).careful, "approve"), "merge")

files = hc.result(diff).files
hurried = ~job.careful & ~(job.rounds > 9)  # pyright: ignore[reportDeprecated]
approve = hc.state(
    look(paths=hc.select(big, lambda file: file.path.upper())),
    transitions={"DONE": [hc.when(hc.not_(job.careful) & (job.rounds == 0), "merge"), "announce"]},
)
announce = hc.state(
    hc.script("echo", ["-n", job.branch, job.reviewers]),
    transitions={"DONE": "merge"},
    on_error=[hc.when(files[0].path.startswith("a") & hurried, "merge"), "gave-up"],
)
sizes = hc.select(files, lambda file: file.lines)
reviews = [hc.result(approve, default=None)]
ranks: dict[str, int] = hc.select_dict(
    files,
    key=lambda file: file.path,
    value=lambda file: hc.len(hc.select(files, where=lambda other: other.lines > file.lines)),
)
merge = hc.state(
    summary(
        lines=hc.sum(sizes),
        notes=hc.select(reviews, lambda review: review.text, where=hc.is_not_none),
        ranks=ranks,
        tag=hc.or_(job.tag, hc.if_else(job.careful, "careful", "quick")),
    ),
    transitions={"DONE": "done"},
)
chart = hc.chart(
    id="merge",
    args=Job,
    output=hc.result(merge),
    initial="diff",
    states={
        "diff": diff,
        "test": test,
        "repair": repair,
        "size": size,
        "approve": approve,
        "announce": announce,
        "merge": merge,
        "done": hc.final(),
        "gave-up": hc.failed(),
    },
)
