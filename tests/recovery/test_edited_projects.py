"""Generated projects, edited at random: a run pays for what the edit reaches, and for nothing else.

A project is a keyed map of documents and a few other branches, side by side. Each branch is a chain of
functions and scripts. A step's output holds all that it depends on, so the outputs of a run from nothing say
which steps an edit reaches.
"""

import json
import random
from pathlib import Path

import pytest

import hyperchart as hc

EDITS = ("helper", "constant", "script", "input", "item", "argument", "comment")
NOTE = "def note(name):\n    with open('ran', 'a') as file:\n        file.write(name + '\\n')\n"


class Project:
    def __init__(self, rng):
        self.rng = rng
        self.constants, self.helpers, self.scripts = [0] * 3, [0] * 4, [0] * 2
        self.calls = [(rng.randrange(3), rng.choice([None, *range(n)])) for n in range(4)]
        """Each helper's constant, and the helper that it calls."""
        self.inputs = {"in/0/a.txt": 0, "in/1/a.txt": 0}
        self.items = {"p": 0, "q": 0}
        self.args = {"x": 0, "y": 0}
        self.comment = 0
        self.branches = {
            name: [self._step() for _ in range(rng.randint(1, 2))] for name in ("one", "two", "docs")
        }

    def _step(self):
        rng = self.rng
        code = ("script", rng.randrange(2)) if rng.random() < 0.3 else ("function", rng.randrange(4))
        return *code, rng.choice([None, 0, 1]), rng.choice([None, "x", "y"])

    def edit(self, kind, fresh):
        rng = self.rng
        if kind in ("helper", "constant", "script"):
            values = getattr(self, f"{kind}s")
            values[rng.randrange(len(values))] = fresh
        elif kind == "argument":
            self.args[rng.choice("xy")] = fresh
        elif kind == "input":
            self.inputs[f"in/{rng.randrange(2)}/{rng.choice('ab')}.txt"] = fresh
        elif kind == "comment":
            self.comment = fresh
        elif (how := rng.choice(["insert", "change", "remove"])) == "remove" and len(self.items) > 1:
            del self.items[rng.choice(list(self.items))]
        elif how == "change":
            self.items[rng.choice(list(self.items))] = fresh
        else:
            self.items = {f"n{fresh}": fresh} | self.items

    def write(self, folder):
        helpers = [f"# Version {self.comment}.\nimport values\n"]
        steps = ["from pathlib import Path\nimport helpers\n", NOTE]
        for n, (constant, other) in enumerate(self.calls):
            inner = "''" if other is None else f"h{other}()"
            helpers.append(f"def h{n}():\n    return 'h{self.helpers[n]}' + values.C{constant} + {inner}\n")
            steps.append(
                f"def f{n}(name, given, files):\n    note(name)\n"
                "    read = ''.join(file.read_text() for file in sorted(Path().glob(files)))\n"
                f"    return given + helpers.h{n}() + read\n"
            )
        reply = '{\\"type\\": \\"DONE\\", \\"output\\": \\"$given-s%d$(cat $files 2>/dev/null)\\"}'
        files = {
            "hyperchart.toml": "",
            "ran": "",
            "c.json": json.dumps(self._chart()),
            "values.py": "".join(f"C{n} = 'c{value}'\n" for n, value in enumerate(self.constants)),
            "helpers.py": "\n".join(helpers),
            "steps.py": "\n".join(steps),
            **{f"s{n}.sh": f'echo "$name" >> ran; echo "{reply % v}"' for n, v in enumerate(self.scripts)},
            **{name: f"i{value}" for name, value in self.inputs.items()},
        }
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)

    def _chain(self, branch):
        states, is_map = {"end": {"kind": "final"}}, branch == "docs"
        steps = self.branches[branch]
        for n, (kind, code, folder, arg) in enumerate(steps):
            before = f"all.{branch}{'.each' * is_map}.s{n - 1}"
            given = f"${{{{ result('{before}') }}}}" if n else "d${{ item().text }}" if is_map else "-"
            values = {
                "name": f"{'${{ key() }}' if is_map else branch}/{n}",
                "given": given + (f"a${{{{ arg('{arg}') }}}}" if arg else ""),
                "files": "none" if folder is None else f"in/{folder}/*.txt",
            }
            action = (
                {"kind": kind, "command": "sh", "args": [f"s{code}.sh"], "env": values}
                if kind == "script"
                else {"kind": kind, "module": "./steps.py", "name": f"f{code}", "args": values}
            )
            reads = [] if folder is None else [values["files"]]
            states[f"s{n}"] = {
                "action": action | {"reads": reads, "reply": {"type": "string"}},
                "cache": True,
                "transitions": {"DONE": f"s{n + 1}" if n + 1 < len(steps) else "end"},
            }
        return {"initial": "s0", "states": states}

    def _chart(self):
        items = [{"id": id, "text": text} for id, text in self.items.items()]
        docs = {"kind": "map", "over": items, "key": "${{ item().id }}", "on_done": "end"}
        regions = {name: {"kind": "compound", **self._chain(name)} for name in ("one", "two")}
        inside = {"each": docs | self._chain("docs"), "end": {"kind": "final"}}
        regions["docs"] = {"kind": "compound", "initial": "each", "states": inside}
        output = {
            f"{name}/{n}": f"${{{{ join_result_of('all.docs.each.s{n}') }}}}"
            if name == "docs"
            else f"${{{{ result('all.{name}.s{n}') }}}}"
            for name, steps in self.branches.items()
            for n in range(len(steps))
        }
        states = {"all": {"kind": "parallel", "states": regions, "on_done": "end"}, "end": {"kind": "final"}}
        args = {name: {"schema": {"type": "integer"}} for name in self.args}
        return {"id": "c", "args": args, "initial": "all", "states": states, "output": output}

    def by_step(self, output):
        found = {name: value for name, value in output.items() if not name.startswith("docs")}
        for n in range(len(self.branches["docs"])):
            found |= {f"{id}/{n}": value for id, value in zip(self.items, output[f"docs/{n}"], strict=True)}
        return found


def check(seed, edits, tmp_path, monkeypatch):
    project = Project(random.Random(seed))

    def inside(name, do):
        project.write(tmp_path / name)
        monkeypatch.chdir(tmp_path / name)
        run = do()
        assert run.status == "complete", run.error
        return run.output, sorted(Path("ran").read_text().split())

    def new_run():
        return hc.run("c.json", project.args)

    before = project.by_step(inside("redone", new_run)[0])
    inside("cached", new_run)
    for fresh, kind in enumerate(edits, 1):
        project.edit(kind, fresh)
        output, everything = inside(f"nothing{fresh}", new_run)
        after = project.by_step(output)
        assert everything == sorted(after)
        reached = sorted(step for step in after if after[step] != before.get(step))
        args = {"args": project.args} if kind == "argument" else {}
        redone = inside("redone", lambda args=args: hc.open_run("last").redo(stale=True, **args))
        assert redone == (output, reached), kind
        assert hc.open_run("last").explain().compatible
        assert inside("cached", new_run) == (output, reached), kind
        before = after


@pytest.mark.parametrize("seed", range(2))
def test_an_edit_costs_just_what_it_reaches(seed, tmp_path, monkeypatch):
    check(seed, random.Random(seed).sample(EDITS, len(EDITS)), tmp_path, monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2, 7))
def test_many_edits_cost_just_what_they_reach(seed, tmp_path, monkeypatch):
    check(seed, random.Random(seed).choices(EDITS, k=8), tmp_path, monkeypatch)
