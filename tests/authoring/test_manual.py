import re
from pathlib import Path

import pytest
from support.cli import Project
from support.manual import ROOT, blocks, follow, page

import hyperchart as hc

INTRODUCTION, *SECTIONS = page("diagnostics/python.md").split("\n## ")
ENTRIES = {section.split()[0]: [block.text for block in blocks(section)] for section in SECTIONS}


@pytest.mark.parametrize("code", ENTRIES)
def test_the_wrong_example_gives_its_code_and_the_right_one_gives_none(checked, code):
    *start, _, end = blocks(INTRODUCTION)[0].text.splitlines(keepends=True)
    wrong, right = ("".join([*start, part, end]) for part in ENTRIES[code])
    assert {each.code for each in checked(wrong)} == {code}
    assert checked(right) == ()


def test_every_code_that_a_python_chart_can_get_has_an_entry():
    package = Path(hc.__file__).parent
    source = "".join(file.read_text(encoding="utf-8") for file in package.glob("_authoring/**/*.py"))
    manual = "".join(file.read_text(encoding="utf-8") for file in ROOT.glob("docs/diagnostics/*.md"))
    codes = set(re.findall(r'"([A-Z]+(?:_[A-Z]+)+)"', source)) - {"INVALID_ARGUMENTS", "IS_OP"}
    assert codes <= set(re.findall(r"^## (\w+)", manual, flags=re.M))


def test_the_guide_can_be_followed(tmp_path):
    follow(page("python.md"), Project(tmp_path))


def test_the_guide_names_every_public_function():
    functions = {name for name in hc.__all__ if name.islower()} - {"context"}
    assert functions <= set(re.findall(r"\w+", page("python.md")))
