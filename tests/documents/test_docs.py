import re
from pathlib import Path

import pytest
from support.cli import Project
from support.manual import follow

import hyperchart
from hyperchart._chart import forms
from hyperchart._chart.document_schema import document_schema
from hyperchart._chart.ref_syntax import SIGNATURES
from hyperchart._chart.schemas import mismatch
from hyperchart._chart.source import ChartError
from hyperchart._compiler import check
from hyperchart._loading.charts import load_file

DOCS = Path(__file__).parents[2] / "docs"
REFERENCE = (DOCS / "chart-format.md").read_text(encoding="utf-8")
_, *SECTIONS = re.split(r"^## ", (DOCS / "diagnostics/documents.md").read_text(encoding="utf-8"), flags=re.M)
SCHEMA = document_schema()


def blocks(text):
    return re.findall(r"^```(yaml|json)\n(.*?)^```", text, flags=re.M | re.S)


EXAMPLES = {section.split()[0]: blocks(section) for section in SECTIONS}


def errors(folder, suffix, text):
    file = folder / f"chart.{suffix}"
    file.write_text(text, encoding="utf-8")
    try:
        source = load_file(file)
    except ChartError as error:
        return error.diagnostics
    found = [
        each for each in check(source).diagnostics if each.severity == "error" or each in source.diagnostics
    ]
    assert found or mismatch(SCHEMA, source.document) is None
    return found


@pytest.mark.parametrize("code", [code for code, examples in EXAMPLES.items() if examples])
def test_the_wrong_example_of_a_code_gives_it_and_the_right_one_is_valid(tmp_path, code):
    wrong, right = EXAMPLES[code]
    found = errors(tmp_path, *wrong)
    if code == "TOO_MANY_MISTAKES":
        assert code in {each.code for each in found}
    else:
        assert [each.code for each in found] == [code]
    assert errors(tmp_path, *right) == []


def test_the_other_codes_are_shown_by_commands(tmp_path):
    others = [section for section in SECTIONS if not blocks(section)]
    assert all(section.count("```console") == 2 for section in others)
    follow("".join(others), Project(tmp_path))


def test_every_code_of_the_readers_has_an_entry():
    package = Path(hyperchart.__file__).parent
    files = [*package.glob("_loading/*.py"), package / "_chart/cursor.py", *package.glob("_chart/parse*.py")]
    source = "".join(file.read_text(encoding="utf-8") for file in files)
    assert set(re.findall(r'"([A-Z]+(?:_[A-Z]+)+)"', source)) == set(EXAMPLES)


def test_every_example_in_the_reference_is_a_valid_chart(tmp_path):
    assert blocks(REFERENCE)
    for suffix, text in blocks(REFERENCE):
        if named := re.match(r"# (\S+\.yaml)\n", text):
            (tmp_path / named[1]).write_text(text, encoding="utf-8")
        assert errors(tmp_path, suffix, text) == []


def test_the_reference_names_every_field_and_gives_every_signature():
    prose = re.sub(r"^```.*?^```", "", REFERENCE, flags=re.M | re.S)
    words = set(re.findall(r"[$\w]+", " ".join(re.findall(r"`([^`]+)`", prose))))
    assert {field for form in forms.FORMS.values() for field in form} <= words
    for selector, parameters in SIGNATURES.items():
        assert f"`{selector}({', '.join(parameters)})`" in prose.replace("?", "")
