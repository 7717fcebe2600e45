import pytest
from support.python_mistakes import AT_CHECK, AT_IMPORT, IN_THE_EDITOR, MERGE, SHOP

import hyperchart as hc

CHECKED = {name: each for name, each in (IN_THE_EDITOR | AT_CHECK).items() if each.code}


@pytest.mark.parametrize("text", [SHOP, MERGE], ids=["shop", "merge"])
def test_the_chart_has_no_mistake_of_its_own(checked, text):
    assert checked(text) == ()


@pytest.mark.parametrize("name", CHECKED)
def test_check_reports_a_mistake_at_its_line(checked, tmp_path, name):
    mistake = CHECKED[name]
    found = [each for each in checked(mistake.text) if each.severity == "error"]
    places = [(each.code, each.file, each.line) for each in found if each.fix]
    assert (mistake.code, str(tmp_path / "chart.py"), mistake.line) in places, "\n".join(map(str, found))


@pytest.mark.parametrize("name", AT_IMPORT)
def test_a_misused_ref_stops_the_import_at_its_line(checked, name):
    mistake = AT_IMPORT[name]
    assert [(each.code, each.line) for each in checked(mistake.text)] == [(mistake.code, mistake.line)]
    with pytest.raises(hc.ChartError, match=f"plain.py:{mistake.line}: {mistake.code}"):
        exec(compile(mistake.text, "plain.py", "exec"), {"__name__": "plain"})


def test_independent_mistakes_are_reported_together(checked):
    mistakes = [IN_THE_EDITOR[name] for name in ("field of an item", "missing argument", "on_reject")]
    mistakes += [AT_CHECK[name] for name in ("unknown target", "not dominated", "reply")]
    text = SHOP
    for mistake in mistakes:
        text = text.replace(mistake.right, mistake.wrong)
    assert {each.code for each in checked(text)} == {mistake.code for mistake in mistakes}


def test_files_that_are_given_to_a_call_are_pointed_to_the_form_that_takes_them(checked):
    (found,) = checked(SHOP.replace("price(skus=order.skus)", "price(skus=order.skus, reads=['a.csv'])"))
    assert "hc.function(price, reads=...)(...)" in found.fix
    assert checked(SHOP.replace("price(skus=", "hc.function(price, reads=['a.csv'])(skus=")) == ()
