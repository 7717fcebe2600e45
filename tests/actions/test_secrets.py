"""Which variables are secrets, and that no record holds one while results stay as they were."""

import json
import os
import random
import subprocess
import zipfile
from urllib.parse import quote

import pytest
from support.action_bench import shell
from support.cli import Project, eventually
from support.inspector import Served

import hyperchart as hc
from hyperchart._actions import execute
from hyperchart._actions.faults import shorten
from hyperchart._actions.git_variables import inherited
from hyperchart._actions.secrets import Secrets, for_page, is_withheld
from hyperchart._errors import HyperchartError
from hyperchart._settings import McpServer, SecretNames, Settings, load_settings
from hyperchart._values import encode

SECRET = "madeup7Hq2Lx9Vb4Nn6Zt"
ODD = 'made/up "p\u00e4ss" \\ it\'s+1'
FUNCTIONS = """
    import os
    import subprocess
    import hyperchart as hc

    def fail():
        raise RuntimeError("401 for " + os.environ["SHOP_TOKEN"])

    def sometimes(n: int):
        return n if n < 30 else fail()

    def reject(event):
        return hc.reject("it lacks " + os.environ["SHOP_TOKEN"])

    def broken(event):
        fail()

    def chatter():
        os.environ["LATE_TOKEN"] = os.environ["SHOP_TOKEN"][::-1]
        subprocess.run(["sh", "-c", "echo child $SHOP_TOKEN; echo $SHOP_TOKEN > /dev/stderr"])
        os.write(1, os.environb[b"SHOP_TOKEN"] + b" ")
        print("using", os.environ["SHOP_TOKEN"], os.environ["LATE_TOKEN"], "made", end="")
"""


def secrets_of(tmp_path, env, **settings):
    return Secrets(Settings(project=tmp_path, home=tmp_path, **settings), env)


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project(tmp_path, SHOP_TOKEN=SECRET)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(project.root)
    project.write("f.py", FUNCTIONS)
    return project


def write_chain(project, *states, **chart):
    """Each state leads to the next, however it ends, unless its `on_error` is None."""
    names = [f"s{index}" for index in range(len(states))]
    steps = {
        name: {"transitions": {"DONE": following}, "on_error": following, **state}
        for name, following, state in zip(names, [*names[1:], "end"], states, strict=True)
    }
    steps = {
        name: {key: part for key, part in step.items() if part is not None} for name, step in steps.items()
    }
    project.write(
        "c.json", {"id": "c", "initial": "s0", "states": {**steps, "end": {"kind": "final"}}, **chart}
    )


def function(name, **fields):
    return {"kind": "function", "module": "./f.py", "name": name, **fields}


def stored(project):
    return b"".join(file.read_bytes() for file in project.home.rglob("*") if file.is_file())


@pytest.mark.parametrize(
    ("name", "value", "withheld", "shown"),
    [
        ("PGPASSWORD", "hunter22", True, "[hidden]"),
        ("MYSQL_PWD", "correct horse battery", True, "[hidden]"),
        ("db_pass", "p@ssword", True, "[hidden]"),
        ("NPM_AUTHTOKEN", SECRET, True, "[hidden]"),
        ("X_KEY_2", SECRET, True, "[hidden]"),
        ("SECRET_KEY_BASE", "abcdefghijklmnopq", True, "[hidden]"),
        ("SERVICE_KEY", "3f2a9c1e-77b0-4c1d-9e55-0a1b2c3d4e5f", True, "[hidden]"),
        ("AWS_SECRET_ACCESS_KEY", f"/{SECRET}/x", True, "[hidden]"),
        ("DEPLOY", f"ghp_{SECRET}", True, "[hidden]"),
        ("SLACK_WEBHOOK_URL", f"https://127.0.0.1/hook/{SECRET}", True, "[hidden]"),
        ("DATABASE_URL", f"postgresql://ann:{SECRET}@db/shop", True, "postgresql://ann:[hidden]@db/shop"),
        ("CACHE", "redis://:pw@db", True, "redis://:[hidden]@db"),
        ("REMOTE", f"https://{SECRET}@host/a.git", True, "https://[hidden]@host/a.git"),
        ("FEED", f"https://host/?a=1&api_key={SECRET}", True, "https://host/?a=1&api_key=[hidden]"),
        ("CONN", f"host=db password={SECRET}", True, "host=db password=[hidden]"),
        ("HEADER", f"Authorization: Bearer {SECRET}", True, "Authorization: Bearer [hidden]"),
        ("CLIENT_EXTRAS", f"x-api-key: {SECRET}", True, "x-api-key: [hidden]"),
        ("OPTIONS", f"--fast --password {SECRET} -v", True, "--fast --password [hidden] -v"),
        (
            "STORAGE",
            f"AccountName=a;AccountKey={SECRET}==;A=1",
            True,
            "AccountName=a;AccountKey=[hidden];A=1",
        ),
        ("BUCKET", f"https://host/c?sv=1&sig={SECRET}", True, "https://host/c?sv=1&sig=[hidden]"),
        ("DB", f"ann:{SECRET}@tcp(db:3306)/shop", True, "ann:[hidden]@tcp(db:3306)/shop"),
        ("DB", f"jdbc:oracle:thin:ann/{SECRET}@db", True, "jdbc:oracle:thin:ann/[hidden]@db"),
        ("http_proxy", "ann:pw@proxy:3128", True, "ann:[hidden]@proxy:3128"),
        ("SESSION", f"eyJhbGciOiJub25lIn0.eyJzdWIiOiIxIn0.{SECRET}", True, "[hidden]"),
        ("BW_SESSION", SECRET, True, "[hidden]"),
        ("TOKEN_SHOP", SECRET, True, "[hidden]"),
        ("DB_PASS_PROD", "hunter22", True, "[hidden]"),
        ("DB", "postgres://shop:shop_dev@db/shop_dev", True, "postgres://shop:[hidden]@db/shop_dev"),
        ("OTEL_EXPORTER_OTLP_HEADERS", f"x-team={SECRET}", True, None),
        ("PASS_RATE", "0.95125", True, None),
        ("FIRST_PASS", "summarize_documents", True, None),
        ("SECOND_PASS_MODEL", "gpt-4o-mini", True, None),
        ("TOKEN_BUDGET", "10000000", True, None),
        ("TOKEN_ENCODING", "cl100k_base", True, None),
        ("ACCESS_TOKEN_EXPIRE_SECONDS", "31536000", True, None),
        ("NEXT_PAGE_TOKEN", SECRET, True, None),
        ("PASSWORD_HASHER", "argon2id", True, None),
        ("SHOP_API_KEY", "your-api-key-here", True, None),
        ("DB_PASSWORD", "${OTHER_PASSWORD}", True, None),
        ("KEYCLOAK_REALM", "shop", False, None),
        ("PASSED_TESTS", "test_a", False, None),
        ("TASK", "Reset the password: tomorrow, or use --token instead", False, None),
        ("IMAGE", "python:3.13@sha256:9f86d081884c7d65", False, None),
        ("SORT_KEY", "customer_id2", True, None),
        ("GROUP_KEY", "customerAccountIdentifier2", True, None),
        ("S3_KEY", "reports/20240101/quarterly.csv", True, None),
        ("CACHE_KEY", "9f86d081884c7d659a2feaa0c55ad015", True, None),
        ("POSTGRES_PASSWORD", "postgres", True, None),
        ("OPENAI_API_KEY", "not-needed", True, None),
        ("TOKEN_URL", "https://host/oauth2/token", True, None),
        ("SECRET_NAME", "production-database-1", True, None),
        ("DB_PASSWORD_FILE", "/run/nowhere/password", True, None),
        ("GOOGLE_APPLICATION_CREDENTIALS", __file__, False, None),
        ("ITEM", f'{{"key": "{SECRET}"}}', False, None),
        ("PWD", "/nowhere", False, None),
        ("GIT_AUTHOR_NAME", "Ann", False, None),
        ("GIT_CONFIG_KEY_0", "safe.directory", False, None),
        ("MAX_THINKING_TOKENS", "10000", False, None),
        ("TOKENIZERS_PARALLELISM", "false", False, None),
        ("COMMIT", "9f86d081884c7d659a2feaa0c55ad015", False, None),
        ("SITE", "http://host:8080/users/@ann", False, None),
        ("ORIGIN", "ssh://git@host/a.git", False, None),
    ],
)
def test_withholding_is_wide_and_masking_narrow(tmp_path, name, value, withheld, shown):
    assert is_withheld(name, value, SecretNames()) == withheld
    assert secrets_of(tmp_path, {name: value}).hide(value) == (shown or value)


def test_a_secret_is_masked_escaped_encoded_and_cut(tmp_path):
    store = f"postgresql://ann:{quote(ODD, safe='')}@db/shop"
    mcp = {"notes": McpServer(command="notes", env={"NOTES_TOKEN": SECRET})}
    hide = secrets_of(tmp_path, {"A": "mysql://root:root@db"}, store=store, mcp=mcp).hide
    for text in (json.dumps(ODD), json.dumps(ODD, ensure_ascii=False), repr(ODD)):
        assert hide(text)[1:-1] == "[hidden]"
    assert hide([ODD, {quote(ODD): store}]) == ["[hidden]", {"[hidden]": "postgresql://ann:[hidden]@db/shop"}]
    assert hide(shorten(f"a {SECRET} and {SECRET} z", 24)) == "a [hidden] … [hidden] z"
    assert hide(f"value='{SECRET[:9]}...{SECRET[-9:]}'") == "value='[hidden]...[hidden]'"
    assert hide("set it to madeup...") == "set it to madeup..."
    assert hide("the root of root:root@db...") == "the root of root:[hidden]@db..."


def test_a_stream_is_masked_wherever_it_is_split(tmp_path):
    secrets = secrets_of(tmp_path, {"A_TOKEN": SECRET, "B_TOKEN": f"{SECRET}-more", "C_PASSWORD": ODD})
    chance = random.Random(1)
    for _ in range(300):
        text = "".join(chance.choices([SECRET, "-more", "-mo", ODD, "made", "m", "\n"], k=8))
        data, mask, parts = text.encode(), secrets.stream(), []
        while data:
            size = chance.randint(1, 30)
            parts.append(mask.feed(data[:size]))
            data = data[size:]
        original, masked = map(b"".join, zip(*parts, mask.feed(b"", last=True), strict=True))
        assert (original.decode(), masked.decode()) == (text, secrets.hide(text))


def test_the_settings_correct_the_guess_and_yours_add_to_the_projects(project, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(project.root / "own"))
    project.write("own/hyperchart/hyperchart.toml", 'secrets = {hide = ["ACME_*"]}')
    project.write("hyperchart.toml", 'secrets = {hide = ["WORD"], show = ["SHOP_TOKEN", "ACME_REGION"]}')
    env = {"ACME_CODE": "sesame", "ACME_REGION": "north", "ACME_ON": "1", "WORD": "friend"}
    hide = Secrets(load_settings(), env).hide
    assert hide(f"sesame north 1 friend {SECRET}") == f"[hidden] north 1 [hidden] {SECRET}"
    for text, words in (('{hid = ["A"]}', "did you mean 'hide'"), ('{hide = "A"}', "'secrets.hide'")):
        project.write("hyperchart.toml", f"secrets = {text}")
        with pytest.raises(HyperchartError, match=words):
            load_settings()


def test_no_record_holds_a_secret_of_a_script_function_or_guard(project):
    project.write("hyperchart.toml", 'notify = "cat >> notices"')
    split = 'printf %.9s "$SHOP_TOKEN"; sleep 0.05; echo "${SHOP_TOKEN#?????????}"; set -x; false $SHOP_TOKEN'
    passing = {"action": shell("true"), "retries": 0}
    write_chain(
        project,
        {"action": shell(split)},
        {"action": shell('echo "{\\"type\\": \\"FAILED\\", \\"message\\": \\"$SHOP_TOKEN\\"}"')},
        {"action": function("fail")},
        {**passing, "validate": shell("echo no $SHOP_TOKEN; exit 1")},
        {**passing, "validate": function("reject", kind="import")},
        {**passing, "validate": function("broken", kind="import")},
        {"action": function("fail"), "on_error": None},
    )
    run = hc.run("c.json", run_id="r")
    assert "401 for [hidden]" in run.error.message
    project.run("export", "r", "r.zip")
    with zipfile.ZipFile("r.zip") as archive:
        exported = b"".join(map(archive.read, archive.namelist()))
    for words in ("false [hidden]", "no [hidden]", "it lacks [hidden]"):
        assert words.encode() in exported
    assert project.run("output", "r", "s0").stdout.startswith("[hidden]\n")
    assert "401 for [hidden]" in project.read("notices")
    assert SECRET.encode() not in stored(project) + exported + project.read("notices").encode()


def test_an_export_masks_what_was_stored_before_it_was_known_to_be_secret(project):
    project.write("hyperchart.toml", 'secrets = {show = ["SHOP_TOKEN"]}')
    write_chain(
        project,
        {"action": shell("echo out $SHOP_TOKEN; echo err $SHOP_TOKEN >&2; exit 1")},
        {"action": shell("true"), "retries": 0, "validate": shell("echo no $SHOP_TOKEN; exit 1")},
        {"action": function("fail"), "on_error": None},
    )
    assert SECRET in hc.run("c.json", run_id="r").error.message
    project.write("hyperchart.toml", "")
    hc.open_run("r").export("r.zip")
    with zipfile.ZipFile("r.zip") as archive:
        assert SECRET.encode() not in b"".join(map(archive.read, archive.namelist()))
    project.run("import", "r.zip", "--run-id", "copy")
    assert "401 for [hidden]" in hc.open_run("copy").error.message
    assert "out [hidden]" in project.run("output", "copy", "s0").stdout
    project.write("f.py", FUNCTIONS + "\n    def fail():\n        pass\n")
    project.run("retry", "copy")
    assert hc.open_run("copy").status == "complete"


def test_a_secret_that_a_script_takes_from_the_projects_env_file_is_masked(project):
    project.write(".env", 'REGION=north # near\nexport DB_PASSWORD="from the file 7"\n')
    write_chain(project, {"action": shell(". ./.env; echo $REGION $DB_PASSWORD; exit 1"), "on_error": None})
    assert hc.run("c.json").error.message.endswith("north [hidden]")
    assert b"from the file" not in stored(project)


def test_a_setups_failure_and_a_stops_message_are_masked(project, monkeypatch):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    work = {"work": {"action": shell("true"), "transitions": {"DONE": "ok"}}, "ok": {"kind": "final"}}
    setup = shell("echo no $SHOP_TOKEN; exit 1")
    items = {"kind": "map", "over": [1], "initial": "work", "states": work, "worktree": {"setup": setup}}
    write_chain(project, {**items, "transitions": None, "on_error": None, "on_done": "end"})
    for command in (("init",), ("add", "."), (*identity, "commit", "-m", "Start")):
        subprocess.run(["git", *command], env=project.env, check=True, capture_output=True)
    assert "no [hidden]" in hc.run("c.json").error.message

    async def trouble(work, place):
        raise OSError(f"cannot reach {SECRET}")

    monkeypatch.setattr(execute, "perform", trouble)
    write_chain(project, {"action": shell("true")})
    assert "cannot reach [hidden]" in hc.run("c.json").error.message
    assert SECRET.encode() not in stored(project)


def test_an_error_at_import_is_masked_in_commands_and_pages(project):
    project.write("f.py", FUNCTIONS + "\n    fail()\n")
    project.write("charts/broken.py", FUNCTIONS + "\n    chart = fail()\n")
    write_chain(project, {"action": function("fail")})
    shown = []
    for command in (("run", "c.json", "--json"), ("run", "charts/broken.py"), ("check", "charts/broken.py")):
        done = project.run(*command, status=1 if command[0] == "check" else 2)
        shown.append(done.stdout + done.stderr)
    with project.start("view", "--no-open") as process:
        served = Served(process.stdout.readline().strip(), process)
        shown.append(json.dumps(served.json("/api/chart?name=charts/broken.py")))
        shown.append(str(served.request("/api/runs", body={"chart": "charts/broken.py"}).body))
    for text in shown:
        assert "401 for [hidden]" in text and SECRET not in text


def test_a_failure_among_brief_calls_is_masked(project):
    call = function("sometimes", args={"n": "${{ visit() }}"})
    states = {"a": {"action": call, "transitions": {"DONE": "a", "NEVER": "end"}}, "end": {"kind": "final"}}
    project.write("f.py", FUNCTIONS.replace("return n if", 'return hc.Event("DONE") if'))
    project.write("c.json", {"id": "c", "initial": "a", "states": states})
    assert "401 for [hidden]" in hc.run("c.json").error.message
    assert SECRET.encode() not in stored(project)


def test_results_keep_their_secrets_and_output_pages_and_notices_do_not(project):
    given = "given8Rt5Yu3Io1Pa7Sd"
    project.write("hyperchart.toml", 'notify = "cat >> notices"')
    envelope = (
        'echo $SHOP_TOKEN; seq 300000; echo "{\\"type\\": \\"DONE\\", \\"output\\": \\"$SHOP_TOKEN\\"}"'
    )
    check = 'printf %s "$ONE $TWO" > got; echo $OWN_TOKEN; echo $OWN_TOKEN >&2; exit 1'
    env = {
        "ONE": "${{ result('s0') }}",
        "TWO": "${{ result('s1', 'stdout') }}",
        "OWN_TOKEN": "${{ arg('own') }}",
    }
    write_chain(
        project,
        {"action": shell(envelope), "on_error": None},
        {
            "action": shell('printf "$SHOP_TOKEN made"; echo $SHOP_TOKEN >&2', exit_events={"0": "DONE"}),
            "on_error": None,
        },
        {"action": shell(check, env=env)},
        args={"own": {}},
        output="${{ result('s1') }}",
    )
    run = hc.run("c.json", {"own": given}, run_id="r")
    assert run.output == {"exit_code": 0, "stdout": f"{SECRET} made", "stderr": "[hidden]\n"}
    assert SECRET in project.read("got").partition(" ")[0] and project.read("got").endswith(f"{SECRET} made")
    project.run("view", "r", "--html", "page.html")
    printed = [file.read_text() for file in project.home.rglob("std*")]
    assert "[hidden] made" in printed and "[hidden] made" in project.read("page.html")
    with project.start("view", "--no-open") as process:
        live = json.dumps(
            Served(process.stdout.readline().strip(), process).json("/api/runs/r/state?path=s2")
        )
    assert '"OWN_TOKEN": "[hidden]"' in live
    for text in (*printed, live, project.read("page.html"), project.read("notices")):
        assert SECRET not in text and given not in text


def test_what_a_detached_function_and_its_children_print_is_masked(project):
    write_chain(project, {"action": function("chatter")})
    project.run("run", "c.json", "--run-id", "r", "--detach")
    log = project.home / "runs/r/driver.log"
    assert eventually(lambda: log.read_text().endswith("made"))
    assert log.read_text() == "child [hidden]\n[hidden]\n[hidden] using [hidden] [hidden] made"


@pytest.mark.parametrize("secret", [SECRET, 'qu"o\\té-and-more'])
@pytest.mark.parametrize("beside", ["", "\ud800", "\x01"])
def test_a_page_is_masked_at_every_depth_as_any_record_is(project, monkeypatch, secret, beside):
    monkeypatch.setenv("SHOP_TOKEN", secret)
    settings = load_settings(project.root)
    for text in (secret, f"{secret[:-2]} … the end", "nothing"):
        view = {text: text, "answers": {text: [beside, {"deep": text}], "key": {text: beside}, "none": 1}}
        shown = json.loads(for_page([encode(view)], settings)[0])
        assert shown == Secrets(settings).hide(view) and (shown == view) == (text == "nothing")


def test_the_environment_can_be_read_while_another_thread_removes_a_variable(tmp_path, monkeypatch):
    each_name = type(os.environ).__iter__

    def removing(environment):
        """As if the other thread had its turn between the listing of the names and the reading of them."""
        os.environ["BRIEF"] = "1"
        names = list(each_name(environment))
        del os.environ["BRIEF"]
        return iter(names)

    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    with monkeypatch.context() as patched:
        patched.setattr(type(os.environ), "__iter__", removing)
        secrets, variables = Secrets(Settings(project=tmp_path, home=tmp_path)), inherited(False)
    assert (secrets.hide(SECRET), variables["SHOP_TOKEN"]) == ("[hidden]", SECRET)
