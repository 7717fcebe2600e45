import random

import pytest

from hyperchart._actions.agents.definitions import _read
from hyperchart._errors import HyperchartError
from hyperchart._values import require_json

KEYS = ["name: ", "model: ", "tools: ", "thinking: ", "description: ", "systemPromptMode: ", "  ", "- ", ""]
PIECES = [
    *"[]{}(),:'\"#|>?~%\t\r\0\x85\xa0\ufeff ",
    *(
        "a",
        ": ",
        "&a ",
        "*a",
        "<<: ",
        "!!bool ",
        "!!float ",
        "!x ",
        "---",
        "...",
        "2026-13-45",
        "{[{a: 1}]: 1}",
    ),
    *('"\\U99999999"', '"\\ud800"', "%YAML 1.3"),
]


def read(folder, frontmatter):
    (file := folder / "worker.md").write_text(f"---\n{frontmatter}\n---\nCount.", encoding="utf-8")
    return _read(file)


def test_any_frontmatter_gives_plain_data_or_a_refusal_that_names_the_file(tmp_path):
    rng, refused = random.Random(1), 0
    for _ in range(1_500):
        lines = [key + "".join(rng.choices(PIECES, k=rng.randrange(4))) for key in rng.sample(KEYS, 3)]
        try:
            require_json(read(tmp_path, "\n".join(lines)), "the definition")
        except HyperchartError as error:
            assert error.code == "INVALID_AGENT" and "worker.md:" in error.message, lines
            refused += 1
    assert 0 < refused < 1_400


@pytest.mark.parametrize("space", [" ", "", "\xa0"])
def test_a_value_is_the_text_that_was_typed(tmp_path, space):
    found = read(
        tmp_path, f"description: x\nmodel:{space}2026-01-01\nrole: 1.50\nthinking: False\ntoolset: ~"
    )
    assert found == {"prompt": "Count.", "model": "2026-01-01", "role": "1.50", "thinking": "off"}


def test_merges_that_double_are_not_written_out(tmp_path):
    doubling = "".join(f"\n  a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}" for n in range(60))
    assert read(tmp_path, f"name:\n  a0: &a0 {{x: 1}}{doubling}") == {"prompt": "Count."}
