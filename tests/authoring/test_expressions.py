"""Python forms of expressions give the document that YAML would, and a misuse never gives a chart."""

import enum
import functools
import operator
import random
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from pydantic import BaseModel, Field, create_model
from support import expressions
from support.expressions import parse_expression
from support.python_mistakes import MERGE

import hyperchart as hc
from hyperchart._chart import expressions as tree
from hyperchart._chart.ref_syntax import parse_template
from hyperchart._machine.calculation import ExpressionError, calculate

END = {"DONE": "done"}


class Level(enum.Enum):
    LOW = "low"
    HIGH = "high"


class File(BaseModel):
    path: str = ""
    size: int = Field(0, alias="sizeInBytes")
    tags: list[str] = []


class Odd(BaseModel):
    items: list[int] = [1]
    keys: str = "k"
    values: dict[str, int] = {"v": 2}
    get: int = 3
    split: File = File()
    dotted: int = Field(4, alias="a.b")


class Job(BaseModel):
    n: int = 2
    name: str = "Ada"
    ok: bool = True
    tag: str | None = None
    level: Level = Level.LOW
    files: list[File] = []
    by_name: dict[str, File] = {}
    by_line: dict[int, str] = {}
    odd: Odd = Odd()
    price: Decimal = Decimal(1)
    due: datetime | None = None
    seen: set[str] = set()


job = hc.arg(Job)
report = hc.artifact("report.json", File)
review = hc.state(hc.agent("reviewer", reply=File, artifacts={"report": report}), transitions=END)
NAMES = {**globals(), "timedelta": timedelta, **{name: getattr(job, name) for name in Job.model_fields}}


def document(output=None, **states):
    states = states or {"review": review}
    first = next(iter(states))
    return hc.chart(
        id="t", args=Job, output=output, initial=first, states={**states, "done": hc.final()}
    ).data()


def output_of(output, **args):
    chart = hc.chart(id="t", args=Job, output=output, initial="done", states={"done": hc.final()})
    return hc.run(chart, Job(**args)).output


FORMS = {
    "n < 3": "arg('n') < 3",
    "3 <= n": "arg('n') >= 3",
    "(n + 1) * 2 - 7 // n": "(arg('n') + 1) * 2 - 7 // arg('n')",
    "1 - (9 % n) / -n": "1 - 9 % arg('n') / -arg('n')",
    "'a' + name + 'b'": "'a' + arg('name') + 'b'",
    "[0] + odd.items": "[0] + arg('odd').items",
    "tag == None": "arg('tag') == None",
    "level != Level.HIGH": "arg('level') != 'high'",
    "level.value.upper()": "arg('level').upper()",
    "ok & (n > 1) & ~ok": "arg('ok') and arg('n') > 1 and not arg('ok')",
    "ok | ok & ~(n > 1)": "arg('ok') or arg('ok') and not arg('n') > 1",
    "(False | ok) & ok": "(False or arg('ok')) and arg('ok')",
    "hc.or_(tag, 'none') == name": "(arg('tag') or 'none') == arg('name')",
    "hc.not_(files)": "not arg('files')",
    "hc.is_in('a', name)": "'a' in arg('name')",
    "hc.not_in(n, (1, 2))": "arg('n') not in [1, 2]",
    "hc.is_none(tag) | hc.is_not_none(due)": "arg('tag') is None or arg('due') is not None",
    "hc.if_else(ok, files[0], files[-1]).size": (
        "(arg('files')[0] if arg('ok') else arg('files')[-1]).sizeInBytes"
    ),
    "files[1:][::2][n].size": "arg('files')[1:][::2][arg('n')].sizeInBytes",
    "(files + files)[0].size": "(arg('files') + arg('files'))[0].sizeInBytes",
    "by_name[name].size": "arg('by_name')[arg('name')].sizeInBytes",
    "by_name.get('a').size": "arg('by_name').get('a').sizeInBytes",
    "by_name.values()[0].size": "arg('by_name').values()[0].sizeInBytes",
    "name.split(',', maxsplit=1)[0].strip()": "arg('name').split(',', maxsplit=1)[0].strip()",
    "hc.literal(', ').join(by_name.keys())": "', '.join(arg('by_name').keys())",
    "hc.literal({'low': 1})[level]": "{'low': 1}[arg('level')]",
    "odd.keys": "arg('odd', 'keys')",
    "odd.split.size": "arg('odd', 'split.sizeInBytes')",
    "odd.values.values()": "arg('odd').values.values()",
    "odd.get + odd.items[0]": "arg('odd').get + arg('odd').items[0]",
    "odd.dotted": "arg('odd')['a.b']",
    "abs(n) + round(n / 3, 1)": "abs(arg('n')) + round(arg('n') / 3, 1)",
    "hc.max([], default=hc.min(n, 1))": "max([], default=min(arg('n'), 1))",
    "hc.sorted(hc.range(1, n), reverse=True)": "sorted(range(1, arg('n')), reverse=True)",
    "hc.int(name) + hc.float(hc.str(n))": "int(arg('name')) + float(str(arg('n')))",
    "hc.json(n + 1).strip()": "json(arg('n') + 1).strip()",
    "hc.t('{a}-{b}', a=name, b=ok) == name": "arg('name') + '-' + json(arg('ok')) == arg('name')",
    "hc.bind(File, path=name) == files[0]": (
        "{'path': arg('name'), 'sizeInBytes': 0, 'tags': []} == arg('files')[0]"
    ),
    "hc.len(hc.select(files, where=lambda f: f.size > 2))": (
        "len([f for f in arg('files') if f.sizeInBytes > 2])"
    ),
    "hc.any(hc.select(files, lambda f: f.size > 2))": "any(f.sizeInBytes > 2 for f in arg('files'))",
    "hc.select(files, lambda f: {'it': f})[0]['it'].size": (
        "[{'it': f} for f in arg('files')][0].it.sizeInBytes"
    ),
    "hc.select(by_name, lambda k: by_name[k].size)": (
        "[arg('by_name')[k].sizeInBytes for k in arg('by_name')]"
    ),
    "hc.select(files, lambda null: null.path)": "[null2.path for null2 in arg('files')]",
    "hc.select_dict(files, key=lambda f: f.path, value=lambda g: g.size, where=lambda h: ok)": (
        "{f.path: f.sizeInBytes for f in arg('files') if arg('ok')}"
    ),
    "hc.flatten(hc.select(files, lambda f: hc.select(f.tags, lambda t: f.path + t)))": (
        "[f.path + t for f in arg('files') for t in f.tags]"
    ),
    "hc.flatten([files, files])": "[each for part in [arg('files'), arg('files')] for each in part]",
    "hc.sum(n * each for each in (1, 2))": "sum([arg('n') * 1, arg('n') * 2])",
    "hc.is_in(name, {'a': 1}.keys())": "arg('name') in ['a']",
    "hc.run_id()": "run_id()",
    "hc.result(review, default=None)": "result('review', default=None)",
    "hc.result(review, default=File()).size": (
        "result('review', default={'path': '', 'sizeInBytes': 0, 'tags': []}).sizeInBytes"
    ),
    "hc.result(review, select=lambda f: f.size, default=n)": (
        "result('review', 'sizeInBytes', default=arg('n'))"
    ),
    "hc.result('review', 'path') + hc.result(review).path": (
        "result('review', 'path') + result('review').path"
    ),
    "hc.artifact_of(report, default=None)": "artifact_of('review', artifact='report', default=None)",
    "name + '}} ${{ \\'\"'": "arg('name') + '}} ${{ \\'\"'",
}


@pytest.mark.parametrize("python", FORMS)
def test_a_python_form_gives_the_expression_of_a_document(python):
    assert document(eval(python, NAMES))["output"] == f"${{{{ {FORMS[python]} }}}}"
    assert str(parse_expression(FORMS[python], ())) == FORMS[python]


MISUSES = {
    "1 if ok else 2": "hc.when",
    "ok and ok": "hc.when",
    "not ok": "hc.when",
    "0 < n < 3": "(a < b) & (b < c)",
    "n < 3 & ok": "brackets",
    "ok & n < 3": "brackets",
    "name == 'a' | name == 'b'": "brackets",
    "n == n | ok": "brackets",
    "~n < 3": "~(a < 3)",
    "'a' in name": "hc.is_in",
    "n in [1, 2]": "hc.is_in",
    "n in {1, 2}": "hc.is_in",
    "{name: 1}": "hc.literal(table)[ref]",
    "[1, 2][n]": "hc.literal(values)[ref]",
    "[n] == [1]": "hc.when",
    "max(n, 1)": "hc.max",
    "len(files)": "hc.len",
    "int(n)": "hc.int",
    "range(n)": "hc.range",
    "[f for f in files]": "hc.select",
    "dict(by_name)": "hc.select",
    "by_name.items()": "hc.select",
    "name.lowr()": "lower",
    "f'{n + 1}'": "hc.t",
    "n ** 2": "function",
    "hc.when(tag is None, 'a')": "hc.is_none",
    "hc.when((tag is None) | ok, 'a')": "hc.is_none",
    "hc.when(ok & isinstance(tag, str), 'a')": "hc.literal(False)",
    "hc.if_else(tag is not None, 1, 2)": "hc.is_not_none",
    "hc.not_(tag is None)": "hc.is_none",
    "hc.any([tag is None, ok])": "hc.is_none",
    "hc.select(files, where=lambda f: f.path is None)": "hc.is_none",
    "hc.select(files, lambda f: f.path is None)": "hc.is_none",
    "hc.when(~int(True), 'a')": "not flag",
    "~int(False) & ok": "not flag",
    "hc.when('n < 3', 'a')": "hc.when(hc.visit() < 3",
    "hc.when(lambda: ok, 'a')": "build it from refs",
    "hc.when(ok, hc.when(ok, 'a'))": "join conditions",
    "hc.choice(hc.if_else(ok, 'a', 'b'))": "hc.when",
    "hc.select(files, where=ok)": "lambda",
    "hc.select(files, str)": "lambda",
    "hc.select(files, lambda a, b: a)": "one argument",
    "hc.wait(n)": "delay_ms=ref",
    "hc.wait(until=datetime(2030, 1, 1))": "time zone",
    "due + timedelta(days=1)": "is text in a chart",
    "document(hc.max(hc.select(files, lambda f: [price, f.path])))": "is text in a chart",
    "document(hc.max(by_line))": "keys are text",
    "document(hc.sorted(by_line.keys()))": "keys are text",
    "document(price > price)": "is text in a chart",
    "document(hc.max(hc.select(files, lambda f: price)))": "is text in a chart",
    "document(seen <= seen)": "is a list in a chart",
    "document(by_name | by_name)": "would not merge",
    "document((n + 1).size)": "int has no field 'size'",
    "document(hc.select(files, (kept := []).append) + kept)": "outside the lambda",
    "functools.reduce(operator.add, [n] * 5000)": "hc.sum",
    "functools.reduce(lambda x, _: x + x, range(40), n)": "CHART_TOO_LARGE",
}


@pytest.mark.parametrize("python", MISUSES)
def test_a_misuse_is_refused_with_the_form_to_write(python):
    with pytest.raises(hc.ChartError) as refused:
        eval(python, NAMES | {"document": document})
    assert MISUSES[python] in str(refused.value)


def test_many_conditions_can_be_joined():
    assert output_of(functools.reduce(operator.or_, [job.n == each for each in range(300)]), n=299) is True


def test_an_inner_variable_never_hides_an_outer_one_of_the_same_name():
    def above(limit):
        return hc.select(job.odd.items, where=lambda x: x > limit)

    assert output_of(hc.select(job.odd.items, lambda x: above(x)), odd=Odd(items=[1, 2])) == [[2], []]


def test_a_template_in_an_expression_is_the_text_that_it_is_alone():
    text = hc.t("{a} {b} {c}", a=hc.arg("ok"), b=hc.arg("name"), c=hc.arg("n"))
    assert output_of([text, text.strip(), hc.json(text)]) == ["true Ada 2", "true Ada 2", '"true Ada 2"']


def test_routes_and_settings_give_the_fields_of_a_document():
    late, written = hc.visit() > 2, "${{ visit() > 2 }}"
    routes = [hc.when(late, "done", input={"n": job.n}), hc.when(late, hc.transition("done")), "done"]
    entries = [
        {"if": written, "target": "done", "input": {"n": "${{ arg('n') }}"}},
        {"if": written, "target": "done"},
        {"target": "done"},
    ]
    inside = {"initial": "done", "states": {"done": hc.final()}}
    states = document(
        choice=hc.choice(*routes, input={"n": int}),
        script=hc.state(
            hc.script("echo", ["${{", job.n, job.odd.items, hc.t("-{a}", a=job.name), ["x", 1]]),
            transitions={"DONE": routes},
            on_error=({"if": late, "target": "done"}, {"target": "done"}),
            after=hc.after(delay_ms=job.n * 10, target="done"),
            retries=job.n,
        ),
        agent=hc.state(hc.agent("a", model=job.name, reads=[hc.artifact_of("x", default=None), None])),
        fixed=hc.state(hc.wait(until=datetime(2030, 1, 1, tzinfo=UTC))),
        due=hc.state(hc.wait(until=job.due)),
        map=hc.map(over=job.files, concurrency=job.n, on_done=routes, **inside),
        sub=hc.subchart(hc.chart(id="inner", **inside), on_done=routes, on_failed=routes),
    )["states"]
    script = states["script"]
    assert states["choice"] == {"kind": "choice", "input": {"n": {"type": "integer"}}, "choices": entries}
    assert script["transitions"]["DONE"] == states["map"]["on_done"] == states["sub"]["on_failed"] == entries
    assert script["on_error"] == entries[1:]
    assert script["action"]["args"] == [
        *("${{ '${{' }}", "${{ arg('n') }}", "${{ arg('odd', 'items') }}", "-${{ arg('name') }}", "x", "1")
    ]
    assert script["after"]["delay_ms"] == "${{ arg('n') * 10 }}"
    assert script["retries"] == states["map"]["concurrency"] == "${{ arg('n') }}"
    assert states["agent"]["action"]["model"] == "${{ arg('name') }}"
    assert states["agent"]["action"]["reads"] == ["${{ artifact_of('x', default=None) }}"]
    assert states["fixed"]["action"]["until"] == "2030-01-01T00:00:00Z"
    assert states["due"]["action"]["until"] == "${{ arg('due') }}"


def test_an_item_is_found_by_an_expression_that_is_written_again():
    def over(limit):
        return hc.select(job.files, where=lambda file: file.size > limit)

    def chart(limit):
        pick = hc.choice(hc.when(hc.item(over(limit)).size > 9, "done"), "done")
        inside = {"pick": pick, "done": hc.final()}
        return document(each=hc.map(over=over(1), initial="pick", states=inside, on_done="done"))

    written = chart(1)["states"]["each"]["states"]["pick"]["choices"][0]["if"]
    assert written == "${{ item('each').sizeInBytes > 9 }}"
    with pytest.raises(hc.ChartError, match="INVALID_MAP_REF"):
        chart(2)


@pytest.mark.parametrize(
    ("args", "output"),
    [
        ({"branch": "fix"}, "quick: 153 lines, [], {'a.py': 1, 'b.py': 0}"),
        ({"branch": "feature", "tag": "v1"}, "v1: 353 lines, ['saw B.PY'], {'a.py': 1, 'b.py': 0}"),
        ({"branch": "", "careful": True}, "careful: 3 lines, ['saw '], {'a.py': 0, 'b.py': 1}"),
        ({"branch": "broken"}, None),
    ],
)
def test_a_chart_with_conditions_runs(write, args, output):
    run = hc.run(write("merge.py", MERGE), args)
    assert (run.output if run.status == "complete" else None) == output
    assert output or sum(fact["kind"] == "chosen" for fact in run.log()) == 3


OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "in": hc.is_in,
    "not in": hc.not_in,
    "is": lambda a, _: hc.is_none(a),
    "is not": lambda a, _: hc.is_not_none(a),
}
Record = create_model("Record", path=str, lines=int, items=bool)
Kinds = create_model(
    "Kinds",
    int=int,
    number=float,
    text=str,
    bool=bool,
    maybe=int | None,
    ints=list[int],
    texts=list[str],
    counts=dict[str, int],
    file=Record,
    files=list[Record],
)


class Translation:
    """Writes an expression in Python as the manual's table says."""

    def __init__(self):
        self.same_text = True
        """False once a part has only a form that means the same, as `a < b < c` has."""

    def of(self, expr, names):
        if isinstance(expr, tree.Comprehension):
            return self.comprehension(expr, expr.clauses, names)
        inner = [self.of(each, names) for each in tree.children(expr)]
        match expr:
            case tree.Ref(target=name, path=path):
                ref = functools.reduce(getattr, (name, *path), hc.arg(Kinds))
                return hc.json(ref) if expr.as_json else ref
            case tree.Constant(value):
                return hc.literal(value)
            case tree.Variable(name):
                return names[name]
            case tree.ListOf():
                return hc.literal(inner)
            case tree.DictOf(entries) if all(isinstance(key, tree.Constant) for key, _ in entries):
                self.same_text &= len({key for key, _ in entries}) == len(entries)
                return hc.literal(
                    {key.value: value for (key, _), value in zip(entries, inner[1::2], strict=True)}
                )
            case tree.DictOf():
                self.same_text = False
                pairs = list(zip(inner[::2], inner[1::2], strict=True))
                return hc.select_dict(pairs, key=lambda pair: pair[0], value=lambda pair: pair[1])
            case tree.Index(key=key):
                return inner[0][key.value if isinstance(key, tree.Constant) else inner[1]]
            case tree.Slice():
                bounds = [bound and self.of(bound, names) for bound in (expr.start, expr.stop, expr.step)]
                return inner[0][slice(*bounds)]
            case tree.Unary(sign):
                return {"not": hc.not_, "-": operator.neg, "+": operator.pos}[sign](*inner)
            case tree.Binary(sign) | tree.Compare(rest=[(sign, _)]):
                return OPERATORS[sign](*inner)
            case tree.Compare(rest=rest):
                self.same_text = False
                return hc.and_(*(OPERATORS[sign](*inner[n : n + 2]) for n, (sign, _) in enumerate(rest)))
            case tree.Logic(word, [first, *_]):
                self.same_text &= not (isinstance(first, tree.Logic) and first.operator == word)
                return getattr(hc, f"{word}_")(*inner)
            case tree.IfElse():
                return hc.if_else(*inner)
        owner, name = (hc, expr.function) if isinstance(expr, tree.Call) else (inner.pop(0), expr.name)
        for given in expr.arguments[:1]:
            if isinstance(given, tree.Comprehension):
                is_generator = name in ("any", "all", "sum", "min", "max") and len(inner) == 1
                self.same_text &= given.lazy == is_generator
        count = len(expr.arguments)
        keywords = {key: value for (key, _), value in zip(expr.keywords, inner[count:], strict=True)}
        return getattr(owner, name)(*inner[:count], **keywords)

    def comprehension(self, expr, clauses, names):
        clause, *rest = clauses
        name = clause.target if isinstance(clause.target, str) else "pair"
        self.same_text &= name == clause.target and name not in names

        def function(make, part):
            def build(element):
                if name == clause.target:
                    return make(part, names | {name: element})
                return make(part, names | {each: element[n] for n, each in enumerate(clause.target)})

            return eval(f"lambda {name}: build({name})", {"build": build})

        over = self.of(clause.over, names)
        where = function(self.of, clause.conditions[0]) if clause.conditions else None
        if rest:
            return hc.flatten(
                hc.select(over, function(functools.partial(self.comprehension, expr), rest), where=where)
            )
        if expr.key is None:
            return hc.select(over, function(self.of, expr.element), where=where)
        return hc.select_dict(
            over, key=function(self.of, expr.key), value=function(self.of, expr.element), where=where
        )


def outcome(expr, given):
    try:
        return calculate(expr, lambda ref: functools.reduce(operator.getitem, ref.path, given[ref.target]))
    except (ExpressionError, KeyError):
        return ExpressionError


def test_a_generated_expression_comes_back_from_its_python_form():
    rng, same_text = random.Random(13), 0
    for _ in range(150):
        expr = parse_expression(f"[{expressions.expression(rng, rng.choice(expressions.KINDS))}]", ())
        translation = Translation()
        output = translation.of(expr, {})
        chart = hc.chart(id="t", args=Kinds, output=output, initial="done", states={"done": hc.final()})
        [written] = parse_template(chart.data()["output"]).parts
        if translation.same_text:
            assert str(written) == str(expr)
            same_text += 1
        else:
            given = expressions.arguments(rng)
            assert outcome(written, given) == outcome(expr, given), f"{expr}\n{written}"
    assert same_text > 90
