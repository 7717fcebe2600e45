"""An expression that passes `check` under full schemas meets no value of a wrong type."""

import random
import re

import pytest
from msgspec import UNSET
from support import expressions
from support.checking import chart, closed, diagnostics, ref, step
from support.expressions import parse_expression

from hyperchart._chart.schemas import mismatch
from hyperchart._machine.calculation import ExpressionError, calculate, holds

STRING, INTEGER, NULL = {"type": "string"}, {"type": "integer"}, {"type": "null"}


def list_of(item):
    return {"type": "array", "items": item}


def optional(schema):
    return {"anyOf": [schema, NULL]}


FILE = closed(path=STRING, lines=INTEGER, score=optional({"type": "number"}))
REPLY = closed(
    s=STRING,
    n=INTEGER,
    x={"type": "number"},
    ok={"type": "boolean"},
    level={"enum": ["a", "b", ""]},
    mixed={"enum": [0, 1, "a", True, None, [1], {"path": 1}]},
    maybe=optional(INTEGER),
    note=optional(STRING),
    flag=optional({"type": "boolean"}),
    file=optional({"$ref": "#/$defs/File"}),
    files=list_of({"$ref": "#/$defs/File"}),
    scores=list_of(optional(INTEGER)),
    names=optional(list_of(STRING)),
    counts={"type": "object", "additionalProperties": INTEGER},
    pair={"type": "array", "prefixItems": [STRING, INTEGER], "items": False, "minItems": 2},
    either={"anyOf": [closed(kind={"const": "a"}, v=INTEGER), closed(kind={"const": "b"}, v=STRING)]},
) | {"$defs": {"File": FILE}}
SCALARS = {
    "string": ["", "a", "b", "1"],
    "integer": [0, 1, 2, -1, 2.0],
    "number": [0, 1, 0.5],
    "boolean": [True, False],
    "null": [None],
}


def value_of(rng, schema):
    if "$ref" in schema or "anyOf" in schema:
        return value_of(rng, rng.choice(schema.get("anyOf", [FILE])))
    if "type" not in schema:
        return rng.choice(schema.get("enum") or [schema["const"]])
    if "properties" in schema:
        return {name: value_of(rng, each) for name, each in schema["properties"].items()}
    if schema["type"] == "object":
        return {name: value_of(rng, INTEGER) for name in rng.sample("ab", rng.randrange(3))}
    if schema["type"] == "array":
        return [
            value_of(rng, each) for each in schema.get("prefixItems") or [schema["items"]] * rng.randrange(3)
        ]
    return rng.choice(SCALARS[schema["type"]])


# A capital stands for an expression of that sort, `$` for the result, and `@` for one value throughout a
# form. The sorts are loose on purpose: many of these may be None or of two types, or are tested wrongly.
# The forms before the `|` have no parts.
FORMS = {
    "N": "0; 1; -1; 0.5; $.n; $.x; $.pair[1]; result('a', 'n', default=0) | N + N; N - N; N * N; N / N; "
    "N // N; N % N; -N; abs(N); round(N); round(N, N); int(T); int(B); float(N); len(L); len(T); "
    "len(D); sum(L); L[N]; min(N, N); max(L, default=N); D[T]; D.get(T, N); D.get('a'); (U or N); "
    "(N if B else N); $.pair[N]; U; (@ + 1 if G else N); (N if G else -@); "
    "($.either.v if $.either.kind == 'a' else N); [N, T][N]; [T, N][-1]",
    "T": "'a'; ''; $.s; $.level; $.pair[0]; $.either.kind | T + T; T * N; T[N]; T[N:]; str(U); json(L); "
    "T.strip(U); T.upper(); T.replace(T, T); T.join(S); S[N]; ($.note or T); (T if B else T); "
    "(@.lower() if G else T); min(S); ($.file.path if $.file else T); {'a': T, 'b': N}[T]; "
    "(U and T)",
    "B": "True; $.ok; $.maybe is None | N < N; T >= T; N < N <= N; L < L; [N, T] < [N, U]; U == U; "
    "T in S; T in T; U in D; U in L; (not U); (B and B); (B or B); (U or B); any(S); "
    "all(v > N for v in L); T.startswith(T); G; T.endswith(S); (G and @ < N); (G or @ < N); "
    "(G and @ < T); (G and @); ((G or G) and @ > N); B < B; (G and G and @ > N); "
    "(not (G and B) or @ > N); ($.either.kind != 'a' or $.either.v > N); "
    "($.file is not None and $.file.lines > N); ($.file is None and $.file.lines > N)",
    "L": "[]; [1, 2]; $.counts.values(); [f.lines for f in $.files] | [N, N]; L + L; L * N; L[N:N]; "
    "range(N); sorted(L, reverse=B); [v * N for v in L if B]; $.scores; "
    "[v for v in $.scores if v is not None]; D.values(); [f.score for f in $.files if f.score]; "
    "[g.score for g in [f for f in $.files if f.score != None]]; "
    "[v for v in $.scores if v for v in L]; [v for v in L if v for v in $.scores]; "
    "[b for a, b in [$.pair]]; [a for a, b in [[N, T], [U, N]]]; (L if B else L); sum([L, L], []); "
    "(U or L)",
    "S": "['a']; $.counts.keys(); ($.names or []) | T.split(); T.split(T, N); T.splitlines(); [T, T]; "
    "S + S; sorted(T); [k for k in D]; [f.path for f in $.files if B]; $.names; sorted(S)",
    "D": "$.counts; {'a': 1} | {T: N}; {'a': N, 'b': U}; {k: N for k in S}; (D if B else D); ($.file or D)",
    "U": "$.maybe; $.note; $.flag; $.mixed; $.either.v; $.counts.get('a'); $.scores[0]; $.file; None; "
    "result('a', 'n', default=None); $.get('maybe'); $.files[0].score; $.file.score",
    "G": "@ is None; @ is not None; @; (not @); @ == 1; @ != None; @ != 0; @ in [1, 2]; "
    "@ not in [None, 'a']; @ == 'a'; @ == True; None != @ != 1",
}
LEAVES = {sort: forms.partition(" | ")[0].split("; ") for sort, forms in FORMS.items()}
BRANCHES = {sort: forms.rpartition(" | ")[2].split("; ") for sort, forms in FORMS.items()}


def generate(rng, sort, depth):
    if rng.random() < 0.04:
        sort = rng.choice("NTBLSDU")
    form = rng.choice((BRANCHES if depth > 0 else LEAVES)[sort])
    form = re.sub(r"\bG\b", lambda _: rng.choice(LEAVES["G"]), form).replace(
        "@", f"({rng.choice(LEAVES['U'])})"
    )
    return re.sub(r"\b[NTBLSDU]\b", lambda m: f"({generate(rng, m[0], depth - rng.randint(1, 2))})", form)


def value_at(value, path):
    for key in path:
        if not isinstance(value, dict):
            raise ExpressionError(f"{value} has no fields", wrong_type=True)
        if key not in value:
            raise ExpressionError(f"{key} is absent")
        value = value[key]
    return value


def result_reader(result, has_run):
    return lambda ref: value_at(result, ref.path) if has_run or ref.default is None else UNSET


def argument_reader(given):
    return lambda ref: value_at(given, (ref.target, *ref.path))


def refused(texts):
    """Those of the expressions that `check` finds fault with. Every other one is a condition."""
    states = {"a": step("s0", action={"reply": REPLY})}
    for n, text in enumerate(texts):
        then = f"s{n + 1}" if n + 1 < len(texts) else "done"
        choice = {"kind": "choice", "choices": [{"if": ref(text), "target": then}, then]}
        states[f"s{n}"] = choice if n % 2 else step(then, reads=f"[{text}]")
    found = [each for each in diagnostics(chart(states)) if each.severity == "error"]
    assert {each.code for each in found} <= {
        *("TYPE_MISMATCH", "MAYBE_NONE", "NO_SUCH_FIELD", "NOT_IN_ENUM", "NOT_A_CONDITION")
    }
    return {int(each.path[1:]) for each in found}


def wrong_type(work_out, text, readers):
    expr = parse_expression(text)
    for read in readers:
        try:
            work_out(expr, read)
        except ExpressionError as error:
            if error.wrong_type:
                return error
    return None


@pytest.mark.slow
@pytest.mark.parametrize("batches", [30, pytest.param(120, marks=pytest.mark.slow)])
def test_what_passes_check_raises_no_type_error(batches):
    rng, size = random.Random(batches), 30
    passed = rightly_refused = 0
    for _ in range(batches):
        results = [value_of(rng, REPLY) for _ in range(10)]
        assert not mismatch({**list_of(REPLY), "$defs": REPLY["$defs"]}, results)
        readers = [result_reader(result, n % 2) for n, result in enumerate(results)]
        sorts = ["B" if n % 2 else rng.choice("NTBLSD") for n in range(size)]
        texts = [generate(rng, sort, rng.randint(1, 3)).replace("$", "result('a')") for sort in sorts]
        faulty = refused(texts)
        for n, text in enumerate(texts):
            error = wrong_type(holds if n % 2 else calculate, text, readers)
            assert n in faulty or error is None, text
            passed += n not in faulty
            rightly_refused += error is not None
    # Refusing everything would be sound too.
    assert passed > 0.4 * batches * size
    assert rightly_refused > 0.5 * (batches * size - passed)


@pytest.mark.parametrize("mistakes", [0, 0.15])
def test_over_the_whole_language_check_accepts_what_is_well_typed_and_nothing_that_fails(mistakes):
    rng, passed = random.Random(5), 0
    declared = {name: {"schema": schema} for name, schema in expressions.SCHEMAS.items()}
    for _ in range(10):
        texts = [expressions.expression(rng, rng.choice(expressions.KINDS), 3, mistakes) for _ in range(30)]
        output = [ref(text) for text in texts]
        found = diagnostics(chart({"a": step()}, args=declared, output=output))
        faulty = {each.at[-1]: each.code for each in found if each.severity == "error"}
        # A dict that is written out may lack the key that is read from it.
        assert mistakes or set(faulty.values()) <= {"NO_SUCH_FIELD"}
        readers = [argument_reader(expressions.arguments(rng)) for _ in range(5)]
        for n, text in enumerate(texts):
            assert n in faulty or wrong_type(calculate, text, readers) is None, text
        passed += len(texts) - len(faulty)
    assert passed > 120
