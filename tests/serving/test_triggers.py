"""Reading triggers, checking them, firing them by hand, and firing them in a Runtime."""

import asyncio
import json
import tomllib
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

import pytest
from msgspec import structs
from standardwebhooks.webhooks import Webhook
from support.serving import GATE, SECRET, chart, github_headers, shell

import hyperchart as hc
from hyperchart._actions.secrets import Secrets, is_withheld
from hyperchart._service.triggers.checking import check_triggers
from hyperchart._service.triggers.definitions import read_trigger
from hyperchart._service.triggers.occasions import delivery_occasion, request_for
from hyperchart._service.triggers.webhooks import SCHEMES
from hyperchart._settings import load_settings

NUMBER = {"number": {"schema": {"type": "integer"}}}
REPORT = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
FIX = chart("fix", {"kind": "signal", "key": "abc", "event": "CI"}, args=NUMBER, signals={"CI": REPORT})
CRON = 'chart = "fix"; cron = "0 3 * * *"; args = {number = 1}'
HOOK = 'webhook = "github"; secret = "$HOOK"'
WHSEC = "whsec_" + "c2VjcmV0" * 4


def with_trigger(table):
    return structs.replace(load_settings(), triggers={"t": tomllib.loads(table.replace("; ", "\n"))})


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ('chart = "fix"', "either 'cron' or 'webhook'"),
        (f"{CRON}; {HOOK}", "either 'cron' or 'webhook'"),
        ('cron = "0 3 * * *"', "a 'chart' to start, or a 'signal'"),
        ('chart = "fix"; cron = "61 3 * * *"', "'triggers.t.cron': '61 3 * * *' is no cron line: bad minute"),
        ('chart = "fix"; cron = ""', "wrong number of fields"),
        (f'{CRON}; timezone = "Paris"', "'Paris' is no time zone"),
        (f'{CRON}; timezone = "../x"', "is no time zone"),
        (f'{CRON}; overlap = "queue"', "'triggers.t.overlap'"),
        (f"{CRON}; maxcost = 1", "did you mean 'max_cost'?"),
        (f"{CRON}; max_cost = -1", "the cost limit"),
        (f'{CRON}; if = "true"', "'triggers.t.if': must be one expression"),
        (f'{CRON}; run_id = "a b"', "cannot be a run id"),
        (f"{CRON}; run_id = \"${{{{ arg('x') }}}}\"", "a trigger has none"),
        (f"{CRON}; run_id = \"${{{{ event('day') }}}}\"", "a tick has only event('scheduled_at')"),
        ('chart = "fix"; cron = "0 3 * * *"; args = {number = 2027-01-01}', "is a date"),
        ('chart = "fix"; cron = "0 3 * * *"', "needs the argument 'number'"),
        ('chart = "fix"; cron = "0 3 * * *"; args = {number = "7"}', "the argument 'number' is invalid"),
        ('chart = "fix"; cron = "0 3 * * *"; args = {number = 1, numbr = 2}', "did you mean 'number'?"),
        ('chart = "fox"; cron = "0 3 * * *"', "the charts there are fix"),
        ('chart = "fix"; webhook = "github"', "has no secret"),
        *(
            (f'chart = "fix"; webhook = "bearer"; secret = "{secret}"', "names no variable")
            for secret in ("${{ secrets.HOOK }}", "${HOOK:-}", "$HOOK-SECRET")
        ),
        ('chart = "fix"; webhook = "gitlab"; secret = "$HOOK"', "takes github, standard, bearer"),
        (
            f"{HOOK}; chart = 'fix'; run_id = \"${{{{ header('authorization') }}}}\"",
            "secret into the journal",
        ),
        (f'{HOOK}; signal = "CI"', "'signal' needs 'run_id'"),
        (f'{HOOK}; signal = "CJ"; run_id = "r"', "declares the signal 'CJ'"),
        (
            f'{HOOK}; signal = "CI"; run_id = "r"; payload = {{fine = "${{{{ event() }}}}"}}',
            "payload is invalid",
        ),
    ],
)
def test_a_mistake_in_a_trigger_is_found_and_explained(project, table, said):
    project.write("charts/fix.json", FIX)
    assert said in " ".join(check_triggers(with_trigger(table))["t"].errors)


def test_githubs_published_example_of_a_signature_is_admitted():
    scheme = SCHEMES["github"]("It's a Secret to Everybody")
    signed = {
        "x-hub-signature-256": "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    }
    assert scheme.admits(b"Hello, World!", signed)
    assert not scheme.admits(b"Hello, World!\n", signed)
    assert not scheme.admits(b"Hello, World!", {"x-hub-signature-256": "sha256=é"})


def test_deliveries_with_different_ids_never_share_a_run(project):
    settings = with_trigger(f'{HOOK}; chart = "fix"')
    trigger, ids = read_trigger(settings, "t"), ["a", "A", "a/", "../a", "a\nb", "é", "x" * 199, "x" * 200]
    runs = [request_for(trigger, delivery_occasion(trigger, id, {}, {}), settings).run_id for id in ids]
    assert len({run.lower() for run in runs}) == len(ids)


@pytest.mark.parametrize(
    ("condition", "fires"),
    [
        ("event('label.name') == 'agent' or event('action') == 'opened'", True),
        ("event('label.name') == 'agent' and event('action') == 'opened'", False),
        ("event('label.name') != 'agent'", False),
        ("event().get('label') == None", True),
    ],
)
def test_a_field_that_the_event_lacks_counts_only_where_it_would_decide(project, condition, fires):
    settings = with_trigger(f'{HOOK}; chart = "fix"; if = "${{{{ {condition} }}}}"')
    trigger = read_trigger(settings, "t")
    request = request_for(trigger, delivery_occasion(trigger, "d", {"action": "opened"}, {}), settings)
    assert isinstance(request, str) != fires
    assert fires or "'label', which the event lacks" in request


def test_a_webhooks_secret_is_masked_and_withheld_whatever_it_is_called(project, monkeypatch):
    monkeypatch.setenv("HOOK", "plain words")
    project.write(
        "hyperchart.toml", '[triggers]\na = {secret = "$HOOK"}\nb = {secret = "written-in-the-file"}'
    )
    settings = load_settings()
    assert Secrets(settings).hide("plain words, written-in-the-file") == "[hidden], [hidden]"
    assert is_withheld("HOOK", "plain words", settings.secrets)


SETTINGS = f"""
[triggers.fix]
chart = "charts/fix.json"
webhook = "github"
secret = "$HOOK"
if = "${{{{ event('action') == 'labeled' and header('x-github-event') == 'issues' }}}}"
args = {{ number = "${{{{ event('issue.number') }}}}" }}
max_cost = 5

[triggers.ci]
webhook = "standard"
secret = "{WHSEC}"
signal = "CI"
run_id = "${{{{ event('run') }}}}"
key = "${{{{ event('sha') }}}}"
payload = {{ ok = "${{{{ event('ok') }}}}" }}

[triggers.plain]
chart = "fix"
webhook = "bearer"
secret = "$HOOK"
args = "${{{{ event() }}}}"
"""
LABELED = {"action": "labeled", "issue": {"number": 7}}


def standard_headers(body, id, age=timedelta(0)):
    at = datetime.now(UTC) - age
    signature = Webhook(WHSEC).sign(id, at, body)
    return {"webhook-id": id, "webhook-timestamp": str(int(at.timestamp())), "webhook-signature": signature}


def test_a_runtime_takes_each_kind_of_webhook_and_answers_as_the_manual_says(project, monkeypatch):
    monkeypatch.setenv("HOOK", SECRET)
    project.write("charts/fix.json", FIX)
    project.write("hyperchart.toml", SETTINGS)

    async def main():
        async with hc.Runtime(charts=["charts/fix.json"]) as runtime:

            async def github(event, id, kind="issues", secret=SECRET):
                body = event if isinstance(event, bytes) else json.dumps(event).encode()
                return await runtime.deliver("fix", body, github_headers(body, id, kind, secret))

            async def standard(id, age=timedelta(0), **event):
                body = json.dumps({"run": run_id, "sha": "abc", "ok": True} | event).encode()
                return (await runtime.deliver("ci", body, standard_headers(body, id, age))).status

            async def bearer(token=SECRET, **headers):
                return await runtime.deliver(
                    "plain", b'{"number": 1}', {"Authorization": f"Bearer {token}", **headers}
                )

            replies = await asyncio.gather(*(github(LABELED, "d1") for _ in range(5)))
            run_id = replies[0].body["run_id"]
            assert replies == [hc.HookReply(202, {"run_id": run_id})] * 5
            assert await github(urlencode({"payload": json.dumps(LABELED)}).encode(), "d1") == replies[0]
            assert await github(b"\xef\xbb\xbf" + json.dumps(LABELED).encode(), "d1") == replies[0]
            others = [
                (200, await github({"action": "closed"}, "d2")),
                (200, await github({"ref": "a push has no action"}, "d3")),
                (200, await github(LABELED, "d4", "pull_request")),
                (200, await github(LABELED, "d5", "ping")),
                (401, await github(LABELED, "d6", secret="another")),
                (400, await github(LABELED, "")),
                (400, await github(b'{"action": NaN}', "d7")),
                (400, await github(b"[" * 100_000, "d8")),
                (413, await github(b" " * (25 * 2**20 + 1), "d9")),
                (422, await github({"action": "labeled"}, "d10")),
                (422, await github({"action": "labeled", "issue": {"number": "seven"}}, "d11")),
                (404, await runtime.deliver("other", b"{}", {})),
                (401, await bearer("wrong")),
            ]
            assert [reply.status for _, reply in others] == [status for status, _ in others]
            assert "'number' is invalid" in others[10][1].body["error"]["message"]
            (run,) = await runtime.runs()
            assert run.tags == {"trigger": "fix"}

            assert await standard("m1", age=timedelta(minutes=6)) == 401
            assert await standard("m1", run="nobody") == 404
            assert await standard("m1", ok="yes") == 422
            assert await standard("m1", sha=None) == 422
            assert await standard("m1") == 202
            await run.result()
            assert [await standard("m1"), await standard("m1", ok=False), await standard("m2")] == [
                202,
                409,
                409,
            ]

            key = {"Idempotency-Key": "k"}
            assert await bearer(**key) == await bearer(**key) != await bearer() != await bearer()

    asyncio.run(main())


def test_a_webhook_that_an_edit_broke_asks_for_the_delivery_again_and_a_schedule_stays_unknown(project):
    project.write("charts/fix.json", FIX)
    hook = '[triggers.t]\nchart = "fix"\nwebhook = "bearer"\nsecret = "word"\nargs = {number = 1}\n'
    project.write("hyperchart.toml", hook)

    async def main():
        async with hc.Runtime(charts=["charts/fix.json"]) as runtime:

            async def status(name):
                return (await runtime.deliver(name, b"{}", {"Authorization": "Bearer word"})).status

            project.write("hyperchart.toml", f'{hook}maxcost = 1\n[triggers.nightly]\ncron = "never"\n')
            assert [await status("t"), await status("nightly")] == [500, 404]
            project.write("hyperchart.toml", hook)
            assert await status("t") == 202

    asyncio.run(main())
    (listed,) = project.json("triggers")["triggers"]
    assert {each["code"] for each in listed["outcomes"]} == {"INVALID_TRIGGER", None}


def test_a_runtime_fires_the_schedules_of_its_own_charts_only(project):
    project.write("charts/ours.json", chart("ours", GATE))
    project.write("charts/theirs.json", chart("theirs", GATE))
    tables = (f'[triggers.{id}]\nchart = "{id}"\ncron = "* * * * * *"\n' for id in ("theirs", "ours"))
    project.write("hyperchart.toml", "".join(tables))

    async def main():
        async with hc.Runtime(charts=["charts/ours.json"]) as runtime, asyncio.timeout(120):
            while len(await runtime.runs(status="waiting")) < 2:
                await asyncio.sleep(0.05)
            assert {run.tags["trigger"] for run in await runtime.runs()} == {"ours"}

    asyncio.run(main())


def test_a_trigger_is_tried_out_fired_by_hand_and_listed(project):
    project.write("charts/fix.json", FIX)
    project.write("charts/other.json", chart("other", shell("true")))
    nightly = '[triggers.nightly]\nchart = "other"\ncron = "0 3 * * *"\ntimezone = "Asia/Tokyo"\n'
    project.write("hyperchart.toml", f"{SETTINGS}\n{nightly}[triggers.broken]\ncron = 3\n")
    project.write("event.json", LABELED)
    fire = (
        "triggers",
        "fix",
        "--event-file",
        "event.json",
        "--header",
        "X-GitHub-Event=issues",
        "--id",
        "d1",
    )

    tried = project.json(*fire, "--dry-run")
    assert tried["args"] == {"number": 7} and not project.home.exists()
    assert project.json(*fire, status=3)["run_id"] == tried["run_id"]
    assert project.json(*fire)["outcome"] == "repeated"

    listed = {each["name"]: each for each in project.json("triggers", status=1)["triggers"]}
    assert [each["outcome"] for each in listed["fix"]["outcomes"]] == ["repeated", "started"]
    assert listed["nightly"]["next"].endswith("T03:00:00+09:00")
    assert [name for name, each in listed.items() if each["errors"]] == ["broken"]
    assert "HOOK is not set" in listed["fix"]["warnings"][0] and WHSEC not in json.dumps(listed)
