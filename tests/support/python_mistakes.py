"""Mistakes in a Python chart, each as a change to a correct chart in `tests/authoring/charts`."""

from pathlib import Path
from typing import NamedTuple

SHOP = (Path(__file__).parents[1] / "authoring/charts/shop.py").read_text(encoding="utf-8")
MERGE = (Path(__file__).parents[1] / "authoring/charts/merge.py").read_text(encoding="utf-8")


class Mistake(NamedTuple):
    right: str
    wrong: str
    code: str | None
    """What `check` reports. None for code that only runs later."""
    at: str = ""
    """Text on the line that is blamed, if that is not the changed one."""
    chart: str = SHOP

    @property
    def text(self):
        assert self.chart.count(self.right) == 1, self.right
        return self.chart.replace(self.right, self.wrong)

    @property
    def line(self):
        offset = self.text.index(self.at) if self.at else self.chart.index(self.right)
        return self.text.count("\n", 0, offset) + 1

    @property
    def statement(self):
        """The lines of the top-level statement that was changed."""
        lines = self.text.splitlines()
        starts = [n for n, line in enumerate([*lines, "end"], 1) if line[:1].isalpha()]
        first = max(n for n in starts if n <= self.line)
        return range(first, min(n for n in starts if n > first))


def _who(value, code):
    return Mistake("who=order.customer", f"who={value}", code)


def _before_quote(statement, code):
    return Mistake("quote = hc.state(", f"{statement}\nquote = hc.state(", code)


def _merge(right, wrong, code, at=""):
    return Mistake(right, wrong, code, at, MERGE)


_LOG = 'hc.send(to=hc.self(), event=Till.LOG, input=Note(text="booked"), target="booked")'
_ROUTES = 'transitions={"REFUNDED": "done", "REFUSED": hc.transition("tell", input=hc.event(Note))}'

IN_THE_EDITOR = {
    "field of an argument": _who("order.custmer", "UNKNOWN_REF_FIELD"),
    "field of a result": _who("hc.result(quote).totl", "UNKNOWN_REF_FIELD"),
    "field of an item": Mistake("hc.item(lines).sku", "hc.item(lines).sk", "UNKNOWN_REF_FIELD"),
    "field of a message": Mistake("sku=sold.sku", "sku=sold.sk", "UNKNOWN_REF_FIELD"),
    "field in select": Mistake("it: it.text", "it: it.txt", "UNKNOWN_REF_FIELD"),
    "field of no reply": Mistake("hc.input(Note).text", "hc.result(cover).text", "UNKNOWN_REF_FIELD"),
    "model in text": _who("hc.result(quote)", "NOT_TEXT"),
    "list in text": _who("order.skus", "NOT_TEXT"),
    "optional in text": _who("order.coupon", "NOT_TEXT"),
    "map over text": Mistake("over=lines", "over=order.customer", "NOT_A_COLLECTION"),
    "wrong argument": Mistake("price(skus=order.skus)", "price(skus=order.budget)", "TYPE_MISMATCH"),
    "missing argument": Mistake("price(skus=order.skus)", "price()", "WRONG_ARGUMENTS"),
    "misspelt argument": Mistake("price(skus=order.skus)", "price(sku=order.skus)", "WRONG_ARGUMENTS"),
    "wrong argument of a guard": Mistake("budget=order.budget", "budget=order.customer", "TYPE_MISMATCH"),
    "missing argument of a guard": Mistake("(budget=order.budget)", "()", "WRONG_ARGUMENTS"),
    "misspelt argument of a guard": Mistake("budget=order.budget", "budgt=order.budget", "WRONG_ARGUMENTS"),
    "wrong field in bind": Mistake("number=order.customer", "number=order.skus", "TYPE_MISMATCH"),
    "missing field in bind": Mistake("Receipt, number=order.customer", "Receipt", "WRONG_ARGUMENTS"),
    "misspelt field in bind": Mistake("number=order.customer", "numbr=order.customer", "WRONG_ARGUMENTS"),
    "wrong input of an actor": Mistake("=2)(order.customer)", "=2)(order.budget)", "SCHEMA_MISMATCH"),
    "missing input of an actor": Mistake("=2)(order.customer)", "=2)()", "SCHEMA_MISMATCH"),
    "misspelt input of an actor": Mistake("=2)(order.customer)", "=2)(inpt='a')", "MODULE_LOAD_FAILED"),
    "event outside the Literal": Mistake('hc.Event("EMPTY"', 'hc.Event("NOTHING"', None),
    "guard of another reply": Mistake("affordable(budget=order.budget)", "numbered()", "TYPE_MISMATCH"),
    "wrong message input": Mistake("hc.bind(Receipt, number=order.customer)", "order", "TYPE_MISMATCH"),
    "wrong batch input": Mistake("inputs=lines", "inputs=order.skus", "SCHEMA_MISMATCH"),
    "unknown message": Mistake("event=Till.BOOK", "event=Till.BOK", "MODULE_LOAD_FAILED"),
    "namesake message": Mistake("event=Till.BOOK", "event=Depot.BOOK", "UNKNOWN_PROTOCOL_MESSAGE"),
    "foreign message": Mistake(
        '"tell": tell,',
        '"tell": tell, "x": hc.send(to=clerks, event=Depot.PACK, input=sold, target="done"),',
        "UNKNOWN_PROTOCOL_MESSAGE",
    ),
    "batch of void": Mistake(
        "Till.BOOK, inputs=lines", "Till.LOG, inputs=[Note()]", "INVALID_CALL_BATCH_REPLY"
    ),
    "batch of named": Mistake(
        "Till.BOOK, inputs=lines", "Till.REFUND, inputs=[Receipt(number='1')]", "INVALID_CALL_BATCH_REPLY"
    ),
    "call to self": Mistake(_LOG, _LOG.replace("hc.send", "hc.call"), "SELF_CALL_FORBIDDEN"),
    "target with named replies": Mistake(_ROUTES, 'target="done"', "INVALID_CALL_TRANSITIONS", "refund = "),
    "args of a run": Mistake('Order(customer="ada", skus=["tea", "milk"])', "Note()", None),
    "args of a sub-chart": Mistake("hc.bind(Note, text=hc.result(counted))", "order", "TYPE_MISMATCH"),
    "region": Mistake('"counting": counting}', '"counting": counting, "x": hc.final()}', "INVALID_REGION"),
    "on_reject": Mistake('on_reject="restart"', 'on_reject="again"', "INVALID_ON_REJECT"),
    "field in a condition": _merge("hc.arg(Job).careful", "hc.arg(Job).carful", "UNKNOWN_REF_FIELD"),
    "field in where": _merge("file.lines > 200", "file.lnes > 200", "UNKNOWN_REF_FIELD"),
    "field in a lambda": _merge("file.path.upper()", "file.pth.upper()", "UNKNOWN_REF_FIELD"),
    "field in an inner lambda": _merge("other.lines >", "other.size >", "UNKNOWN_REF_FIELD"),
    "field of an element": _merge("files[0].path", "files[0].name", "UNKNOWN_REF_FIELD"),
    "method": _merge(".startswith(", ".beginswith(", "REF_MISUSED"),
    "number below text": _merge("hc.visit() < 3", 'hc.visit() < "3"', "TYPE_MISMATCH"),
    "text above a number": _merge("job.rounds == 0", "job.branch > 0", "TYPE_MISMATCH"),
    "number equal to text": _merge("job.rounds == 0", 'job.rounds == "0"', "TYPE_MISMATCH"),
    "text plus a number": _merge("job.rounds + 1", "job.branch + 1", "TYPE_MISMATCH"),
    "text as a condition": _merge("hc.visit() < 3", "job.branch", "NOT_A_CONDITION"),
    "list as a condition": _merge("hc.visit() < 3", "job.reviewers", "NOT_A_CONDITION"),
    "visit as a condition": _merge("hc.visit() < 3", "hc.visit()", "NOT_A_CONDITION"),
    "length as a condition": _merge("hc.visit() < 3", "hc.len(job.branch)", "NOT_A_CONDITION"),
    "length of a number": _merge("hc.len(big) > 0", "hc.len(job.rounds) > 0", "TYPE_MISMATCH"),
    "text as a setting": _merge("delay_ms=job.rounds + 1", "delay_ms=job.branch", "SCHEMA_MISMATCH"),
    "expression as an argument": _merge("lines=hc.sum(sizes)", "lines=hc.str(sizes)", "TYPE_MISMATCH"),
    "one text as arguments": _merge('["-n", job.branch, job.reviewers]', '"-n"', "INVALID_FIELD"),
}

AT_IMPORT = {
    **{
        use: _before_quote(use, "REF_MISUSED")
        for use in (
            'f"{order.customer}"',
            'f"{order.budget:>4}"',
            "str(order.customer)",
            '"%s" % order.customer',
            '"%d" % order.budget',
            '"{}".format(order.customer)',
            "order.budget**2",
            "if order.coupon: pass",
            'order.coupon or "none"',
            "0 < order.budget < 9",
            '"tea" in order.skus',
            'order.customer in ["ada"]',
            'order.customer in {"ada"}',
            "len(order.skus)",
            "for sku in order.skus: pass",
            "order.customer.title()",
            'Path("out") / order.customer',
            'hc.t("{a}", a=order.customer).title()',
            'hc.agent("a", task=f"{order.customer!r}")',
            'hc.agent("a", task=f"{[order.customer]}")',
        )
    },
    "pool size": Mistake("Clerk, concurrency=2", "Clerk, concurrency=order.budget", "REF_NOT_ALLOWED"),
    "script command": _before_quote("hc.script(order.customer)", "REF_NOT_ALLOWED"),
    "missing placeholder": Mistake(", who=order.customer", "", "INVALID_TEMPLATE"),
    "unused placeholder": Mistake("who=order.customer", "who=order.customer, b=1", "INVALID_TEMPLATE"),
    "dotted placeholder": Mistake("{who}", "{who.name}", "INVALID_TEMPLATE"),
}

AT_CHECK = {
    # Python refuses these three itself, and gives a ref no say.
    "join": _before_quote('", ".join([order.customer])', "REF_MISUSED"),
    "in text": _before_quote('order.customer in "ada"', "REF_MISUSED"),
    "model of refs": _before_quote("Receipt(number=order.customer)", "REF_MISUSED"),
    "is": _before_quote("known = order.coupon is None", "REF_TESTED"),
    "isinstance": _before_quote("known = isinstance(order.coupon, str)", "REF_TESTED"),
    "match": _before_quote("match order.coupon:\n    case None: pass", "REF_TESTED"),
    "is in a lambda": _merge("file.path.upper()", '"?" if file.path is None else file.path', "REF_TESTED"),
    "is on an expression": _before_quote("known = order.skus[0].strip() is None", "REF_TESTED"),
    "is in a named function": _before_quote(
        "def mark(sku): return '?' if sku is None else sku\nhc.select(order.skus, mark)", "REF_TESTED"
    ),
    "no last entry": _merge('"repair"), "gave-up"]', '"repair")]', "MISSING_DEFAULT"),
    "unknown target": Mistake('"EMPTY": "empty"', '"EMPTY": "emty"', "UNKNOWN_TRANSITION_TARGET"),
    "never placed": _who("hc.result(hc.state(price(skus=[]))).total", "UNKNOWN_INPUT_RESULT"),
    "not dominated": Mistake(
        "title=hc.artifact_of(cover_file, select=lambda it: it.text)",
        "title=hc.json(hc.result(sell))",
        "NON_DOMINATED_REF",
    ),
    "unbound input": Mistake(
        '    transitions={"DONE": "labels"}',
        '    input=Receipt, transitions={"DONE": "labels"}',
        "MISSING_INPUT",
        '"PRICED": "cover"',
    ),
    "item outside its map": _who("hc.item(lines).sku", "INVALID_MAP_REF"),
    "event with no transition": Mistake(', "EMPTY": "empty"', "", "EVENT_MISMATCH"),
    "transition with no event": Mistake(
        '"EMPTY": "empty"', '"EMPTY": "empty", "X": "empty"', "EVENT_MISMATCH"
    ),
    "arg": _who("hc.arg(Receipt).number", "DECLARATION_MISMATCH"),
    "input": Mistake("hc.input(Note).text", "hc.input(Receipt).number", "UNKNOWN_INPUT"),
    "event": Mistake("hc.event(Note)", "hc.event(Receipt)", "DECLARATION_MISMATCH"),
    "actor_input": Mistake("hc.actor_input(str)", "hc.actor_input(Note).text", "DECLARATION_MISMATCH"),
    "reply": Mistake("output=hc.result(booking)", "output=sold", "TYPE_MISMATCH"),
    "self lacks the message": Mistake(
        'Till.LOG, input=Note(text="booked")', "Depot.PACK, input=sold", "UNKNOWN_PROTOCOL_MESSAGE"
    ),
    "lambda": Mistake("price(skus=order.skus)", "hc.function(lambda: None)()", "NOT_IMPORTABLE"),
    "closure": Mistake(
        "def numbered(event: hc.Event[str, Receipt]) -> hc.Verdict:\n    return bool(event.output.number)",
        "def unused(event): ...\ndef make():\n    def inner(event): return True\n    return hc.guard(inner)\n"
        "numbered = make()",
        "NOT_IMPORTABLE",
        "return hc.guard",
    ),
    "validators on an input": Mistake(
        '    text: str = "none"',
        '    text: str = "none"\n    def model_post_init(self, context): pass',
        "INVALID_CONTRACT",
        "input=Note,",
    ),
    "no JSON form": Mistake(
        'hc.artifact("cover.json", Note)', 'hc.artifact("c", hc.Context)', "NO_JSON_FORM"
    ),
}
