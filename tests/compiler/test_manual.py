"""Every code has an entry in the manual, and every example there does what it says."""

import copy
import random
import re
from pathlib import Path

import pytest
from support.checking import diagnostics, from_yaml, ref

from hyperchart import _compiler
from hyperchart._loading.charts import load_file

DOCS = Path(__file__).parents[2] / "docs"
ENTRIES = {
    section.partition("\n")[0]: (page, *re.findall(r"```yaml\n(.*?)```", section, re.S))
    for page in ("rules", "refs", "types", "actors", "warnings")
    for section in (DOCS / "diagnostics" / f"{page}.md").read_text(encoding="utf-8").split("\n## ")[1:]
}


@pytest.mark.parametrize("code", ENTRIES)
def test_the_wrong_example_has_that_mistake_and_the_right_one_has_none(code):
    page, wrong, right = ENTRIES[code]
    found = diagnostics(from_yaml(wrong))
    assert {(each.code, each.severity) for each in found} == {
        (code, "warning" if page == "warnings" else "error")
    }
    assert all(each.fix and each.at for each in found)
    assert diagnostics(from_yaml(right)) == ()


def test_the_manual_lists_exactly_the_codes_that_the_compiler_gives():
    sources = "".join(
        file.read_text(encoding="utf-8") for file in Path(_compiler.__file__).parent.glob("*.py")
    )
    shared_with_the_parser = {"INVALID_FIELD"}
    assert set(re.findall(r'"([A-Z]+(?:_[A-Z]+)+)"', sources)) - shared_with_the_parser == set(ENTRIES)


def test_the_introduction_shows_what_is_printed(tmp_path, monkeypatch):
    text, printed = re.findall(
        r"```\w+\n(.*?)```", (DOCS / "diagnostics.md").read_text(encoding="utf-8"), re.S
    )
    monkeypatch.chdir(tmp_path)
    Path("release.yaml").write_text(text, encoding="utf-8")
    (found,) = _compiler.check(load_file(Path("release.yaml"))).diagnostics
    assert f"{found}\n".removeprefix(f"{Path.cwd()}/") == printed


def places(value):
    """Every (container, key) in a document."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def random_ref(rng, words):
    selector = rng.choice(
        [
            "arg",
            "result",
            "input",
            "event",
            "visit",
            "key",
            "item",
            "artifact_of",
            "join_artifact_of",
            "join_result_of",
            "failed_items",
            "actor_input",
            "message_input",
            "self",
        ]
    )
    arguments = [repr(".".join(rng.choices(words, k=rng.choice([1, 1, 2])))) for _ in range(rng.randrange(3))]
    return ref(f"{selector}({', '.join(arguments)})")


@pytest.mark.seeds(quick=3_000, long=30_000)
def test_no_damage_to_a_chart_makes_check_raise(seeds):
    charts = [from_yaml(text) for _, *texts in ENTRIES.values() for text in texts]
    parts = [(key, holder[key]) for each in charts for holder, key in places(each)]
    by_key = {}
    for key, part in parts:
        by_key.setdefault(key, []).append(part)
    states = [state for table in by_key["states"] for state in table.values()]
    codes = set()
    for rng in map(random.Random, seeds):
        document = copy.deepcopy(rng.choice(charts))
        for _ in range(rng.randint(1, 5)):
            if not (spots := list(places(document))):
                break
            holder, key = rng.choice(spots)
            words = [word for _, word in spots if isinstance(word, str)]
            match rng.randrange(8):
                case 0:
                    del holder[key]
                case 1:
                    holder[key] = rng.choice([None, "", 0, True, [], {}, "a.b", *words])
                case 2 | 3:
                    holder[key] = copy.deepcopy(rng.choice(by_key.get(key, states)))
                case 4 if isinstance(holder, dict):
                    field, part = rng.choice(parts)
                    holder[str(field)] = copy.deepcopy(part)
                case 5 if tables := [h[k] for h, k in spots if k == "states" and isinstance(h[k], dict)]:
                    table = rng.choice(tables)
                    table[rng.choice([*table, "extra", ""])] = copy.deepcopy(rng.choice(states))
                case _:
                    texts = [(h, k) for h, k in spots if isinstance(h[k], str) and "${{" in h[k]]
                    holder, key = rng.choice(texts or spots)
                    holder[key] = random_ref(rng, words)
        codes.update(each.code for each in diagnostics(document))
    assert len(codes & set(ENTRIES)) > 45, "the damage should get past the parser to most rules"
