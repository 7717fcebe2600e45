import re

import pytest
from support.cli import Project
from support.manual import ROOT, follow, page

from hyperchart import _limits

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def test_the_readme_can_be_followed(tmp_path):
    follow(page("../README.md"), Project(tmp_path))


def anchors(file):
    headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), flags=re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("file", PAGES, ids=lambda file: file.name)
def test_every_link_leads_somewhere(file):
    prose = re.sub(r"^```.*?^```|`[^`\n]*`", "", file.read_text(encoding="utf-8"), flags=re.M | re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = file.parent / path if path else file
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = page("../README.md")
    assert [file.name for file in ROOT.glob("docs/*.md") if f"(docs/{file.name})" not in readme] == []


def test_the_manual_states_every_limit():
    stated = {int(number.replace(",", "")) for number in re.findall(r"\| (\d[\d,]*)", page("limits.md"))}
    units = (1, _limits.MIB, 1024 * _limits.MIB, 365 * 24 * 3600 * 1000)
    for name, value in vars(_limits).items():
        if name.isupper() and name != "MIB":
            assert any(value / unit in stated for unit in units), name


def test_the_architecture_names_only_modules_that_exist():
    named = re.findall(r"`((?:_\w+|testing)/[\w/]+\.py)`", page("architecture.md"))
    assert named and [name for name in named if not (ROOT / "src/hyperchart" / name).is_file()] == []
