import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hyperchart import _limits
from hyperchart._errors import HyperchartError
from hyperchart._loading import yaml_fast, yaml_reader, yaml_syntax
from hyperchart._loading.documents import parse_json, read_data
from hyperchart._loading.json_reader import read_json
from hyperchart._loading.yaml_reader import read_yaml
from hyperchart._values import require_json

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


def parse_yaml(text, file):
    return read_yaml(text, file).data


@pytest.mark.parametrize(
    ("text", "data"),
    [
        (
            "{thinking: off, on: [YES, NO, y], day: 2026-01-01}",
            {"thinking": "off", "on": ["YES", "NO", "y"], "day": "2026-01-01"},
        ),
        (
            "[1_000, 12:30, 0b1, =, <<, 1.2.3, \u0663]",
            ["1_000", "12:30", "0b1", "=", "<<", "1.2.3", "\u0663"],
        ),
        ("[010, 0o10, 0x10, -1e3, .5, +1, TRUE, ~, '1']", [10, 8, 16, -1000.0, 0.5, 1, True, None, "1"]),
        ("{1: a, 007: b, true: c, null: d}", {"1": "a", "007": "b", "true": "c", "null": "d"}),
        ("[!!str 1, !!int '2', ! 3]", ["1", 2, "3"]),
        ("%YAML 1.1\n---\n[yes]", ["yes"]),
        ("---\na: 1\n---\n", {"a": 1}),
        ("# nothing\n", None),
        ("a:\t\n  b:\t'x'\t# why\n\t\n  c: d\te\t\n", {"a": {"b": "x", "c": "d\te"}}),
        ("a: |\r\n  x\r\n  y\r\n", {"a": "x\ny\n"}),
        (r'["\ud83d\ude00", "\ud800", "\0"]', ["\U0001f600", "\ud800", "\0"]),
        ("[&a {x: 1, y: 1}, {y: 2, <<: [*a, {x: 3, z: 3}]}]", [{"x": 1, "y": 1}, {"y": 2, "x": 1, "z": 3}]),
        ("{'<<': 1}", {"<<": 1}),
        ("[nc, :8080, ::1, a?b, http://h:1/?q]", ["nc", ":8080", "::1", "a?b", "http://h:1/?q"]),
        ("[&a.b 1, *a.b, &é 2, *é]", [1, 1, 2, 2]),
        ("a: &ns:name text", {"a": "text"}),
        ("[&port :80, !!str :81]", [":80", ":81"]),
        ("a: |\n  \tmake\nb:\t[:1]", {"a": "\tmake\n", "b": [":1"]}),
    ],
)
def test_yaml_is_read_by_the_core_schema(text, data):
    assert json.dumps(parse_yaml(text, "f.yaml")) == json.dumps(data)
    assert parse_yaml(text, "f.yaml") == data


def test_an_alias_gives_a_copy():
    first, second = parse_yaml("[&a {x: []}, *a]", "f.yaml")
    assert first == second and first["x"] is not second["x"]


def test_json_may_have_tabs_surrogates_and_large_integers():
    text = '{\n\t"a":\t["\\ud83d\\ude00", "\\ud800", 1180591620717411303424]\n}'
    assert parse_json(text, "f.json") == {"a": ["\U0001f600", "\ud800", 2**70]}


@pytest.mark.parametrize(
    ("name", "content", "code", "line", "said"),
    [
        ("f.yaml", "a: 1\nb: 2\na: 3", "DUPLICATE_KEY", 3, "already on line 1"),
        ("f.yaml", "1: a\n'1': b", "DUPLICATE_KEY", 2, "'1'"),
        ("f.yaml", "a: 1\nb: {task: Do ${{ arg('x') }}}", "INVALID_YAML", 2, "quote the whole string"),
        ("f.yaml", "a: 1\r\nb: [${{ key() }}]", "INVALID_YAML", 2, "quote the whole string"),
        ("f.yaml", "a: '${{ arg('x') }}'", "INVALID_YAML", 1, "double quotes"),
        ("f.yaml", "a: {{ key() }}", "INVALID_YAML", 1, "a ref starts with ${{"),
        ("f.yaml", "a: Note: this", "INVALID_YAML", 1, "quote text that holds ': '"),
        ("f.yaml", "a:\n\tb: 1", "INVALID_YAML", 2, "spaces in place of tabs"),
        ("f.yaml", "a: 'open\nb: 2\n", "INVALID_YAML", 1, "close the quote"),
        ("f.yaml", 'a: "C:\\dir"', "INVALID_YAML", 1, "backslash"),
        ("f.yaml", "a: 1\nb: .inf", "INVALID_YAML", 2, "in quotes"),
        ("f.yaml", "a: " + "9" * 5000, "INVALID_YAML", 1, "in quotes"),
        ("f.yaml", "a: !!binary aGk=", "INVALID_YAML", 1, "'!!binary'"),
        ("f.yaml", "a: *.py", "INVALID_YAML", 1, "starts with *"),
        ("f.yaml", "&a [*a]", "INVALID_YAML", 1, "no complete anchor"),
        ("f.yaml", "```yaml\na: 1\n```", "INVALID_YAML", 1, "Markdown fence"),
        ("f.json", "```json\n{}\n```", "INVALID_JSON", 1, "Markdown fence"),
        ("f.yaml", "a:\xa01\nb: 2", "INVALID_YAML", 2, "no-break space on line 1"),
        ("f.yaml", "a: |\n \n  x\nb: [", "INVALID_YAML", 3, "block scalar"),
        ("f.yaml", "<<: 1", "INVALID_YAML", 1, "only merge mappings"),
        ("f.yaml", "a: 1\n---\nb: 2", "INVALID_YAML", 2, "second document"),
        ("f.yaml", "a: 1\nb: \x1b[0m", "INVALID_YAML", 2, "U+001B"),
        ("f.yaml", 'a: "\\UFFFFFFFF"', "INVALID_YAML", 1, "escape"),
        ("f.yaml", "a: 1\nb: caf\xe9".encode("latin-1"), "UNREADABLE_FILE", 2, "UTF-8"),
        ("f.yaml", "a: 1".encode("utf-16"), "UNREADABLE_FILE", 1, "UTF-8"),
        (
            "f.json",
            '{"a": "}\\"",\n "b": [{"a": 1}],\n "\\u0061": 3}',
            "DUPLICATE_KEY",
            3,
            "already on line 1",
        ),
        ("f.json", '{"a": 1,\n "b": NaN}', "INVALID_JSON", 2, "'NaN'"),
        ("f.json", "[1,\n 1e999]", "INVALID_JSON", 2, "'1e999'"),
        ("f.json", "[" + "9" * 5000 + "]", "INVALID_JSON", 1, "in quotes"),
        ("f.json", '{"a": 1,}', "INVALID_JSON", 1, "remove the comma"),
        ("f.json", '{\n// why\n"a": 1}', "INVALID_JSON", 2, "remove the comment"),
        ("f.json", "", "INVALID_JSON", 1, "empty"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_bad_file_is_refused_at_its_line(tmp_path, name, content, code, line, said):
    file = tmp_path / name
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(HyperchartError) as caught:
        read_data(file)
    assert caught.value.code == code
    assert caught.value.message.startswith(f"{file}:{line}: ")
    assert said in caught.value.message


def test_a_missing_file_is_refused_by_name(tmp_path):
    with pytest.raises(HyperchartError, match=r"gone\.yaml: the file cannot be read"):
        read_data(tmp_path / "gone.yaml")


@pytest.mark.parametrize("read", [parse_json, parse_yaml])
def test_data_nests_as_deep_as_the_journal_takes_and_no_deeper(read):
    require_json(read("[" * 120 + "]" * 120, "f"), "it")
    with pytest.raises(HyperchartError, match="120 levels"):
        read("[" * 121 + "]" * 121, "f")


values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=8,
)


@seeded
@given(values)
def test_json_text_gives_the_same_data_and_lines_through_both_readers(data):
    text = json.dumps(data, indent=1)
    as_json, as_yaml = read_json(text, "f"), read_yaml(text, "f")

    def lines(place):
        return place.line, {key: lines(inner) for key, inner in (place.inner or {}).items()}

    assert as_json.data == as_yaml.data == data
    assert lines(as_json.places()) == lines(as_yaml.places())


PIECES = [
    *"{}[],:\"'\\#|>?-%!&*\t\r\n \xa0\x85\ufeff",
    *(
        ": ",
        "- ",
        "\n  ",
        "&a ",
        "*a",
        "<<: ",
        "!!int ",
        "!!map ",
        "!e!x ",
        "!<x> ",
        "!%ff ",
        "---\n",
        "%YAML ",
    ),
    *("%TAG ", "a", '"a"', "1", "1e999", "NaN", "null", "${{", "\\u", "\\ud800"),
]


@pytest.mark.parametrize("read", [parse_json, parse_yaml])
@seeded
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_any_text_gives_plain_data_or_a_printable_refusal(read, text):
    try:
        data = read(text, "f")
    except HyperchartError as error:
        assert error.message.startswith("f:") and error.message.isprintable()
    else:
        require_json(data, "it")


@pytest.mark.parametrize("around", ["k: %s\nz: 1", "k:\n  - %s\n", "k: [a, %s]", "k: {a: %s}", 'k: "%s"'])
@seeded
@given(st.lists(st.sampled_from(PIECES), max_size=4).map("".join))
def test_the_fast_parser_never_changes_what_valid_yaml_means(around, text):
    try:
        expected = yaml_reader._build(yaml_syntax.parse(around % text, "f"), around % text, "f").data
    except HyperchartError:
        return
    assert parse_yaml(around % text, "f") == expected


@pytest.mark.parametrize(
    "text",
    [
        "[1, 2, 3, 4, 5, 6]",
        "a: {b: 1, c: [2, {}]}\nd: 'x, y, z: - -'",
        "- - a\n  - b: &x 1\n- |\n  - a\n  - b\n-\n",
        r'["\ud83d\ude00", :80, &a.b x, "\\ud", [y]]',
    ],
)
def test_yaml_values_are_counted_exactly_before_they_are_built(monkeypatch, text):
    monkeypatch.setattr(_limits, "DOCUMENT_VALUES", 6)
    assert parse_yaml(text, "f")
    monkeypatch.setattr(_limits, "DOCUMENT_VALUES", 5)
    with pytest.raises(HyperchartError, match="more than 5 values"):
        yaml_fast.check_count(text, "f")


def test_yaml_is_read_without_libyaml(monkeypatch):
    monkeypatch.delattr("yaml.CBaseLoader")
    assert parse_yaml("a: [1, !!str 2, 'x']", "f") == {"a": [1, "2", "x"]}
