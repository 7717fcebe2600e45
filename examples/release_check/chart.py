"""Is this git repository fit to release? Needs no model or key; run it from inside any repository.

Two checks run side by side, every changed file is inspected, a report is written, and a person decides.
"""

import json
import re
import subprocess
import tomllib
from pathlib import Path

from pydantic import BaseModel, Field

import hyperchart as hc

REPORT = "release-report.md"


class Release(BaseModel):
    since: str = Field("", description="The last release; by default the newest tag, or ten commits back")
    max_kib: int = Field(1024, description="The size above which a file is reported")


class Changes(BaseModel):
    since: str
    files: list[str]


class Inspection(BaseModel):
    file: str
    problems: list[str]


def git(*arguments: str) -> str:
    done = subprocess.run(["git", *arguments], cwd=hc.context().workdir, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr.strip())
    return done.stdout.rstrip("\n")


@hc.function
def find_changes(since: str) -> Changes:
    tags = git("tag", "--merged", "HEAD", "--sort=-creatordate").split()
    since = since or (tags or git("rev-list", "--abbrev-commit", "--max-count=11", "HEAD").split()[-1:])[0]
    names = git("diff", "-z", "--name-only", "--relative", "--diff-filter=d", "--end-of-options", since, "--")
    return Changes(since=since, files=[name for name in names.split("\0") if name])


@hc.function
def inspect(file: str, max_kib: int) -> Inspection:
    path = hc.context().workdir / file
    if not path.is_file():
        return Inspection(file=file, problems=[])
    if path.stat().st_size > max_kib * 1024:
        return Inspection(file=file, problems=[f"is larger than {max_kib} KiB"])
    content = path.read_bytes()
    problems: list[str] = []
    if re.search(rb"^<{7} ", content, re.MULTILINE):
        problems.append("has a merge conflict marker")
    if re.search(rb"^-{5}BEGIN [A-Z ]*PRIVATE KEY", content, re.MULTILINE):
        problems.append("holds a private key")
    try:
        if path.suffix == ".py":
            compile(content, file, "exec", dont_inherit=True)
        elif path.suffix in (".json", ".toml"):
            (json if path.suffix == ".json" else tomllib).loads(content.decode("utf-8-sig"))
    except (SyntaxError, ValueError) as error:
        problems.append(f"does not parse: {error}")
    return Inspection(file=file, problems=problems)


@hc.function(artifacts={"report": REPORT})
def write_report(since: str, uncommitted: str, whitespace: str, inspections: list[Inspection]) -> int:
    problems = [f"{each.file} {problem}" for each in inspections for problem in each.problems]
    problems += [f"not committed: {line[3:]}" for line in uncommitted.splitlines() if line[3:] != REPORT]
    problems += [line for line in whitespace.splitlines() if not line.startswith(("+", "-"))]
    lines = ["# Release check", "", f"{len(inspections)} files changed since {since}.", ""]
    lines += [f"- {problem}" for problem in problems] or ["No problems found."]
    Path(hc.context().workdir, REPORT).write_text("\n".join(lines) + "\n", encoding="utf-8")
    return len(problems)


args = hc.arg(Release)
changes = hc.state(find_changes(since=args.since), transitions={"DONE": "checks"})
changed = hc.result(changes)

status = hc.state(
    hc.script("git", ["status", "--porcelain"], exit_events={0: "DONE"}), transitions={"DONE": "done"}
)
whitespace = hc.state(
    hc.script("git", ["diff", "--check", changed.since, "--"], exit_events={0: "DONE", 2: "DONE"}),
    transitions={"DONE": "done"},
)
checks = hc.parallel(
    states={
        "committed": hc.compound(initial="status", states={"status": status, "done": hc.final()}),
        "tidy": hc.compound(initial="whitespace", states={"whitespace": whitespace, "done": hc.final()}),
    },
    on_done="files",
)

look = hc.state(inspect(file=hc.item(changed.files), max_kib=args.max_kib), transitions={"DONE": "done"})
files = hc.map(
    over=changed.files,
    concurrency=8,
    initial="inspect",
    states={"inspect": look, "done": hc.final()},
    on_done="report",
)

report = hc.state(
    write_report(
        since=changed.since,
        uncommitted=hc.result(status).stdout,
        whitespace=hc.result(whitespace).stdout,
        inspections=hc.join_result_of(look),
    ),
    transitions={"DONE": "approve"},
)
question = hc.t(
    "Problems found: {n} (see {file}). Ship it?", n=hc.result(report), file=hc.artifact_of(report)
)
approve = hc.state(hc.user(prompt=question), transitions={"SHIP": "approved", "HOLD": "held"})

chart = hc.chart(
    id="release-check",
    args=Release,
    output={"since": changed.since, "problems": hc.result(report)},
    initial="changes",
    states={
        "changes": changes,
        "checks": checks,
        "files": files,
        "report": report,
        "approve": approve,
        "approved": hc.final(notify=hc.notify(artifacts=[hc.artifact_of(report)])),
        "held": hc.failed(),
    },
)
