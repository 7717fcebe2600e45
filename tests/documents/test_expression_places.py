"""A mistake in an expression is reported where it stands in the file, however the text is spelt there."""

import json
import re

import pytest

from hyperchart._compiler import check
from hyperchart._loading.charts import load_file

HEAD = "id: c\ninitial: z\nstates:\n  z: {kind: final}\n"
OUTPUTS = [
    "${{ 1 && 2 }}",
    "é😀 and\n  more ${{ 1\n\n    && 2 }}",
    "|\n  one ${{ 1 }}\n\n    ${{ 1\n  && 2 }}",
    ">-  # folded\n  one\n  two ${{ 1 && 2 }}",
    "'it''s ${{ ''a'' && 2 }}'",
    '"a\\n\\"b\\" \\u00e9\\x20\\t \\\n  ${{ 1 && 2 }}"',
    '"\\ud83d\\ude00 ${{ 1 && 2 }}"',
    '{a: "${{ 1 }}", b: ["${{ 2 }}", "${{ 1 && 2 }}"]}',
    "&name !!str |\n  ${{ 1 && 2 }}",
    "\n  - &name a ${{ 1 && 2 }}\n  - *name",
]


def diagnostics(file, text):
    file.write_bytes(text.encode())
    return check(load_file(file)).diagnostics


def pointed_at(found, text):
    line, column = map(int, re.search(r"at line (\d+), column (\d+), in", found.message).groups())
    assert found.line == line
    return text.splitlines()[line - 1][column - 1 :]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("output", OUTPUTS)
def test_in_yaml(tmp_path, output, newline):
    text = f"{HEAD}output: {output}\n".replace("\n", newline)
    found = diagnostics(tmp_path / "c.yaml", text)
    assert found and all(pointed_at(each, text).startswith("&& 2") for each in found)


def test_in_a_sub_chart_of_json(tmp_path):
    inner = {"id": "i", "initial": "z", "states": {"z": {"kind": "final"}}, "output": '"😀"\n${{ 1 && 2 }}'}
    (tmp_path / "i.json").write_text(text := json.dumps(inner, indent=1))
    (found,) = diagnostics(tmp_path / "c.yaml", HEAD + "  s: {kind: subchart, chart: i.json, on_done: z}\n")
    assert found.file.endswith("i.json") and pointed_at(found, text).startswith("&& 2")


@pytest.mark.parametrize(
    ("output", "codes"),
    [
        ("PR #${{ 1 }}", ["EXPRESSION_IN_COMMENT"]),
        ("Fix\n  issue #12 of ${{ 1 }}", ["EXPRESSION_IN_COMMENT"]),
        ("${{ 'a #b' }}", ["INVALID_REF"]),
        ("1  # ${{ 2 }}", []),
        ("1  #one", []),
        ("'PR #${{ 1 }}'", []),
        ("|\n  PR #${{ 1 }}", []),
        ("1\n#output: ${{ 2 }}", []),
    ],
)
def test_a_comment_that_was_meant_as_text_is_reported(tmp_path, output, codes):
    found = diagnostics(tmp_path / "c.yaml", f"{HEAD}output: {output}\n")
    assert [each.code for each in found] == codes
    assert all("whole value in quotes" in each.fix for each in found)


@pytest.mark.parametrize(
    ("entry", "fix"),
    [
        ("if: visit() < 3", "write ${{ visit() < 3 }}"),
        ("if: '{{ visit() < 3 }}'", "write ${{ visit() < 3 }}"),
        ("if: true", "leave the 'if' out"),
        ("if: \u201c${{ visit() < 3 }}\u201d", "curly quotes"),
        ("when: ${{ visit() < 3 }}", "name it 'if'"),
    ],
)
def test_a_condition_in_another_form_is_shown_in_this_one(tmp_path, entry, fix):
    choice = f"  p:\n    kind: choice\n    choices:\n    - {entry}\n      target: z\n    - z\n"
    assert any(fix in each.fix for each in diagnostics(tmp_path / "c.yaml", HEAD + choice))
