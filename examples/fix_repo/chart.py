"""Fix every module of a git repository, each by an agent in a worktree of its own.

    hyperchart run PATH/TO/fix_repo/chart.py --model PROVIDER:MODEL --max-cost 20 \\
        --arg modules='src/*.py' --arg test='pytest -q -k "$NAME"'

The tests are the guard. A module that stays broken does not stop the rest, a conflict goes to an agent,
and a person approves the result, which is on the branch `hyperchart/RUN`. Your checkout is not touched.
"""

from pydantic import BaseModel, Field

import hyperchart as hc


class Job(BaseModel):
    modules: str = Field(description="A glob that matches each module, such as src/*.py or packages/*")
    test: str = Field(description="A shell command that tests one module, given as $MODULE and $NAME")
    goal: str = Field("Make its tests pass.", description="What to do to each module")
    setup: str = Field("true", description="A shell command that prepares each worktree")


class Module(BaseModel):
    path: str
    name: str


class Fix(BaseModel):
    summary: str = Field("", description="What was changed, in one sentence")


@hc.function
def find_modules(pattern: str) -> list[Module]:
    workdir = hc.context().workdir
    paths = [path.relative_to(workdir) for path in sorted(workdir.glob(pattern))]
    if not (
        modules := [Module(path=str(p), name=p.stem) for p in paths if not p.name.startswith((".", "_"))]
    ):
        raise ValueError(f"nothing that is committed matches {pattern!r}")
    return modules


@hc.function
def summarise(modules: list[Module], fixes: list[Fix], lost: list[hc.FailedItem]) -> str:
    reasons = {int(item.key): item.message.partition("\n")[0] for item in lost}
    fixed = [module for index, module in enumerate(modules) if index not in reasons]
    lines = [f"{len(fixed)} of {len(modules)} modules are fixed and merged."]
    lines += [f"- {module.path}: {fix.summary}" for module, fix in zip(fixed, fixes, strict=True)]
    lines += [f"- NOT FIXED {modules[index].path}: {why}" for index, why in reasons.items()]
    return "\n".join(lines)


job = hc.arg(Job)
scan = hc.state(find_modules(pattern=job.modules), transitions={"DONE": "modules"})
module = hc.item(hc.result(scan))
tests = hc.script(
    "sh", ["-c", 'eval "$TEST"'], env={"TEST": job.test, "MODULE": module.path, "NAME": module.name}
)

task = hc.t(
    "The module is {path}. {goal}\nTest it with: export MODULE='{path}' NAME='{name}'; {test}",
    path=module.path,
    name=module.name,
    goal=job.goal,
    test=job.test,
)
fix = hc.state(
    hc.agent("fixer", task=task, reply=Fix),
    validate=tests,
    retries=2,
    on_error="broken",
    transitions={"FIXED": "done"},
)
resolve = hc.state(
    hc.agent("resolver", task=hc.t("Resolve the conflict that merging {path} has met.", path=module.path)),
    validate=tests,
    retries=2,
    on_error="broken",
    transitions={"RESOLVED": "done"},
)
modules = hc.map(
    over=hc.result(scan),
    concurrency=4,
    worktree=hc.worktree(setup=hc.script("sh", ["-c", 'eval "$SETUP"'], env={"SETUP": job.setup})),
    on_conflict="resolve",
    initial="fix",
    states={"fix": fix, "resolve": resolve, "done": hc.final(), "broken": hc.failed()},
    on_done="summary",
)

summary = hc.state(
    summarise(
        modules=hc.result(scan),
        fixes=hc.join_result_of(fix, skip_missing=True),
        lost=hc.failed_items(modules),
    ),
    transitions={"DONE": "approve"},
)
approve = hc.state(
    hc.user(prompt=hc.t("{summary}\nApprove the run's branch?", summary=hc.result(summary))),
    transitions={"APPROVE": "approved", "REJECT": "rejected"},
)
chart = hc.chart(
    id="fix-repo",
    args=Job,
    output=hc.result(summary),
    initial="scan",
    states={
        "scan": scan,
        "modules": modules,
        "summary": summary,
        "approve": approve,
        "approved": hc.final(),
        "rejected": hc.failed(),
    },
)
