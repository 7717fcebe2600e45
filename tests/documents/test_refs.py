import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hyperchart._chart.ref_syntax import SIGNATURES, RefSyntaxError, parse_template
from hyperchart._chart.refs import Ref, Template

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


@pytest.mark.parametrize(
    ("call", "ref"),
    [
        ("arg()", Ref("arg")),
        ("arg('a', 'b.c')", Ref("arg", "a", ("b", "c"))),
        ('result( path = "x" , state = "m.s", )', Ref("result", "m.s", ("x",))),
        ("event('x')", Ref("event", None, ("x",))),
        ("item(path='id')", Ref("item", None, ("id",))),
        ("item(None, 'id')", Ref("item", None, ("id",))),
        ("artifact_of('s', 'doc', select='a.b')", Ref("artifact_of", "s", ("a", "b"), "doc")),
        ("join_result_of('m.s', skip_missing=True)", Ref("join_result_of", "m.s", skip_missing=True)),
        ("join_artifact_of('m.s', skip_missing=false)", Ref("join_artifact_of", "m.s")),
        ("json(failed_items('m'))", Ref("failed_items", "m", as_json=True)),
        ("json(ref=visit())", Ref("visit", as_json=True)),
        ("arg('}}')", Ref("arg", "}}")),
        (r"arg('é\'\u00e9\\')", Ref("arg", "é'é\\")),
        ("\n\tmessage_input(\n'GO')\n", Ref("message_input", "GO")),
    ],
)
def test_a_call_is_read_as_python_would_bind_it(call, ref):
    assert parse_template("${{" + call + "}}").parts == (ref,)


def test_text_around_refs_is_kept_and_each_ref_knows_its_place():
    found = parse_template("$${{ key() }}}} {{x}} ${ ${{ visit() }}", ("task",))
    assert found.parts == ("$", Ref("key", at=("task",)), "}} {{x}} ${ ", Ref("visit", at=("task",)))


def test_a_quoted_literal_inserts_itself_and_is_not_read_again():
    assert parse_template("a ${{ '${{' }} arg('x') }}").parts == ("a ${{ arg('x') }}",)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("${{ arg('x')", "found the end"),
        ("${{ arg('x) }}", "never closed"),
        ("${{ }}", "it is empty"),
        ("${{ secrets.TOKEN }}", "${{ '${{' }}"),
        ("${{ artifactOf('s') }}", "did you mean 'artifact_of'?"),
        ("${{ join_result_of('s', skipMissing=True) }}", "did you mean 'skip_missing'?"),
        ("${{ result(plan) }}", "'plan' is not quoted"),
        ("${{ result() }}", "needs 'state'"),
        ("${{ key('a', 'b') }}", "too many"),
        ("${{ arg('a', name='b') }}", "given twice"),
        ("${{ arg(name='a', 'b') }}", "follows keyword"),
        ("${{ arg(key()) }}", "must be a quoted name"),
        ("${{ event('a..b') }}", "empty step"),
        ("${{ arg(True) }}", "quoted name"),
        ("${{ join_result_of('s', skip_missing='yes') }}", "True or False"),
        (r"${{ arg('\d') }}", "unknown escape"),
        (r"${{ arg('\u12') }}", "unknown escape"),
        ("${{ arg(\u2018a\u2019) }}", "straight quotes"),
    ],
)
def test_a_bad_ref_is_explained(text, said):
    with pytest.raises(RefSyntaxError) as caught:
        parse_template(text)
    assert said in f"{caught.value.problem} {caught.value.fix}"


PIECES = [
    *SIGNATURES,
    "json",
    "${{",
    "}}",
    "(",
    ")",
    "()",
    ",",
    "=",
    "'",
    '"',
    "\\",
    "'a'",
    "path",
    "True",
    " ",
]


@seeded
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=12).map("".join))
def test_any_text_is_refused_or_reads_the_same_once_printed(text):
    try:
        found = parse_template("${{" + text + "}}")
    except RefSyntaxError as error:
        assert error.problem.isprintable() and error.fix
    else:
        assert parse_template(str(found)) == found


names = st.text(st.characters(exclude_characters="."), min_size=1, max_size=4)


@st.composite
def refs(draw):
    selector = draw(st.sampled_from(list(SIGNATURES)))
    takes = set(SIGNATURES[selector])
    return Ref(
        selector,
        draw(names) if takes & {"name", "state", "map", "message"} else None,
        tuple(draw(st.lists(names, max_size=2))) if takes & {"path", "select"} else (),
        draw(st.none() | names) if "artifact" in takes else None,
        "skip_missing" in takes and draw(st.booleans()),
        draw(st.booleans()),
    )


texts = st.text("${}' a\\\n", min_size=1, max_size=8)


@seeded
@given(texts, refs(), texts)
def test_a_printed_template_reads_back_equal(before, ref, after):
    template = Template((before, ref, after))
    assert parse_template(str(template)) == template
