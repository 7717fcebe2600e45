"""Conversations that outgrow their model, or go on over many visits."""

import json
import re
import threading
from dataclasses import replace

import pytest
from support.action_bench import shell
from support.agent_clients import EXECUTORS
from support.cli import TIMEOUT_S, eventually
from support.model_server import Reply, bash, cut_off, error, finish, say

import hyperchart as hc
from hyperchart._actions.agents import transcript
from hyperchart._actions.agents.executors.client_errors import from_text
from hyperchart._machine import facts

WINDOW = 8_000
PAGES = 30
"""Each is about a tenth of the window."""
AGAIN = {"kind": "resume", "message": "Once more."}
TOO_LONG = error(400, "This model's maximum context length was exceeded.", code="context_length_exceeded")


class Reader:
    """A model with a real window. It reads page after page, and knows only what its request tells it."""

    def __init__(self, pages=PAGES, words=640):
        self.pages, self.words, self.refused = pages, words, 0

    def __call__(self, request):
        size = len(json.dumps(request.body)) // 4
        if size > WINDOW:
            self.refused += 1
            return TOO_LONG
        last = max(map(int, re.findall(r"page (\d+) is read", request.text)), default=0)
        if not request.tools:
            reply = say(f"So far, page {last} is read.")
        elif last == self.pages:
            reply = finish("DONE")
        else:
            assert "Count the sheep." in request.text
            words = f"yes word | head -{self.words} | xargs"
            reply = bash(f"n={last + 1}; echo $n >> pages; echo page $n is read; {words}")
        return replace(reply, input_tokens=size, output_tokens=20)


@pytest.fixture
def reader(project, server):
    project.define("tools: bash")
    server.respond = Reader()
    return server.respond


def with_window(project):
    project.configure(f"[executors.builtin]\ncontext_window = {WINDOW}")


def billed(server):
    return sum(reply.input_tokens + reply.output_tokens for reply in server.replies)


def journaled(project):
    return sum(fact.usage.input_tokens + fact.usage.output_tokens for fact in project.journal(facts.Spent))


@pytest.mark.slow
def test_three_windows_are_finished_within_the_budget_across_a_crash(project, server, reader):
    with_window(project)
    budget, reached, killed = 200_000, threading.Event(), threading.Event()

    def respond(request):
        if not request.tools and "So far" in request.text and not killed.is_set():  # The second summary.
            reached.set()
            killed.wait(TIMEOUT_S)
            return error(500, "Nobody hears this.")
        return reader(request)

    server.respond = respond
    with project.start("run", "chart.json", "--run-id", "r", "--max-tokens", budget) as driver:
        assert reached.wait(TIMEOUT_S)
        driver.kill()
        driver.wait()
    killed.set()
    assert project.json("resume", "r")["status"] == "complete"
    assert project.read("pages").split() == [str(page) for page in range(1, PAGES + 1)]
    assert journaled(project) == billed(server) < budget and reader.refused == 0
    results = [entry["text"] for entry in project.transcript() if entry["type"] == "tool_result"]
    assert len(results) == PAGES and sum(map(len, results)) // 4 >= 3 * WINDOW
    compactions = project.journal(facts.Compacted)
    assert len(compactions) >= 3
    assert all(fact.tokens_after < WINDOW // 2 < fact.tokens_before for fact in compactions)


@pytest.mark.parametrize("model", ["openai-chat:scripted", "anthropic:claude-sonnet-4-6"])
def test_one_that_is_refused_as_too_long_is_compacted_and_goes_on(project, server, reader, model):
    reader.pages, reader.words = 6, 2_000
    assert project.go(model=model).status == "complete"
    assert project.read("pages").split() == list("123456")
    assert reader.refused and project.journal(facts.Compacted) and journaled(project) == billed(server)


@pytest.mark.parametrize(
    ("status", "words", "is_too_long"),
    [
        (400, "input length and `max_tokens` exceed context limit: 199759 + 8192 > 200000", True),
        (400, "the request exceeds the available context size, try increasing it", True),
        (400, "This model's maximum prompt length is 131072 but the request contains 537812 tokens.", True),
        (
            400,
            "The number of tokens to keep from the initial prompt is greater than the context length.",
            True,
        ),
        (400, "The input (265330 tokens) is longer than the model's context length (262144 tokens).", True),
        (400, "litellm.ContextWindowExceededError", True),
        (400, "Input is too long for requested model.", True),
        (400, "prompt token count of 130000 exceeds the limit of 128000", True),
        (400, "Your request exceeded model token limit: 262144", True),
        (422, "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096.", True),
        (400, "Invalid 'tools[0].function.name': string too long.", False),
        (400, "context deadline exceeded", False),
        (429, "The input token count exceeds your quota for a minute.", False),
    ],
)
def test_each_servers_words_for_too_long_are_known(status, words, is_too_long):
    assert from_text(words, status).too_long is is_too_long


def test_a_refusal_within_a_stream_is_compacted_too(project, server):
    refusal = Reply(events=({"error": {"message": "the request exceeds the available context size"}},))
    answers = [finish("DONE"), refusal, say("Hm.")]
    server.respond = lambda request: answers.pop() if request.tools else say("Nothing yet.")
    project.chart({"backoff": {"attempts": 1}})
    assert project.go().status == "complete" and "Nothing yet." in server.requests[-1].text


@pytest.mark.slow
def test_a_guards_and_a_persons_words_outlast_every_summary(project, server, reader):
    with_window(project)
    guard = shell("test -f pages || { echo Leave out the black ones. >&2; exit 1; }")
    project.chart({"validate": guard, "retries": 1})
    reader.pages = 14

    def respond(request):
        if len(server.requests) == 1:
            return finish("DONE")
        if len(server.requests) == 2:
            hc.open_run("r").steer("work", "Lambs count as half.")
            eventually(lambda: next(project.home.rglob(transcript.UNHEARD_FILE_NAME), None))
        return reader(request)

    server.respond = respond
    assert project.go().status == "complete" and len(project.journal(facts.Compacted)) >= 2
    for request in server.requests[2:]:
        assert request.text.count("Lambs count as half.") == request.text.count("the black ones.") == 1


def test_a_summary_that_fails_loses_neither_the_one_before_nor_what_was_written_of_it(project, server):
    project.configure("[executors.builtin]\nsettings = { max_tokens = 300 }")
    summaries = [
        say(" "),
        say(" "),
        cut_off(say("The field has")),
        cut_off(say("Well")),
        say("The barn has 3."),
    ]
    answers = [finish("DONE"), *[TOO_LONG, say("Hm.")] * 3]
    server.respond = lambda request: (answers if request.tools else summaries).pop()
    assert project.go().status == "complete"
    assert "within 300 tokens" in server.requests[2].text
    told = ("Count the sheep.", "The barn has 3.", "The field has", "No summary")
    assert [server.requests[-1].text.count(words) for words in told] == [1] * 4


def test_one_result_that_is_larger_than_the_window_is_summarized(project, reader):
    reader.pages, reader.words = 2, 9_000
    assert (project.go().status, project.read("pages").split()) == ("complete", ["1", "2"])


def test_no_summary_is_asked_for_once_the_budget_is_spent(project, server, reader):
    with_window(project)
    server.script(replace(bash("true"), input_tokens=WINDOW - 100))
    run = project.go(max_tokens=WINDOW)
    assert (run.status, len(server.requests)) == ("stopped", 1)
    server.respond = lambda request: finish("DONE") if request.tools else say("Nothing yet.")
    assert (run.resume(max_tokens=WINDOW + 500).status, len(server.requests)) == ("stopped", 2)
    assert (run.resume(max_tokens=WINDOW * 2).status, len(server.requests)) == ("complete", 3)
    assert "Nothing yet." in server.requests[-1].text and len(project.journal(facts.Compacted)) == 1


def test_a_task_that_is_too_long_by_itself_fails_at_once(project, server):
    server.script(TOO_LONG)
    run = project.go()
    assert (run.error.code, len(server.requests)) == ("PROVIDER_ERROR", 1)


def test_a_model_that_writes_no_summary_goes_on_with_its_task(project, server, reader):
    answers = [TOO_LONG, bash("true")]
    server.respond = lambda request: (answers or [finish("DONE")]).pop() if request.tools else say(" ")
    assert project.go().status == "complete"
    assert "Count the sheep." in server.requests[-1].text and "No summary" in server.requests[-1].text


@pytest.mark.parametrize(
    ("executor", "visits"),
    [("builtin", 12), *(pytest.param(name, 5, marks=pytest.mark.slow) for name in EXECUTORS[1:3])],
)
def test_a_conversation_over_many_visits_stores_each_line_once(project, server, visits):
    project.chart({"on_reenter": AGAIN, "transitions": {"MORE": "work", "DONE": "end"}})

    def respond(request):
        said = len(set(re.findall(r"Remark (\d+)\.", request.text)))
        return say(f"Remark {said}.") + finish("MORE" if said + 1 < visits else "DONE")

    server.respond = respond
    assert project.go().status == "complete"
    assert len(server.requests) == visits
    stored = "".join(file.read_text() for file in project.home.rglob("conversation/*.jsonl"))
    assert all(1 <= stored.count(f"Remark {visit}.") <= 2 for visit in range(visits))


@pytest.mark.slow
def test_a_conversation_goes_on_after_a_failure_and_in_an_imported_run(project, server):
    project.define("tools: bash")
    project.chart({"on_reenter": AGAIN, "transitions": {"MORE": "work", "DONE": "end"}})
    steps = finish("MORE"), finish("MORE"), bash("true")
    server.script(*steps, error(403, "No."))
    assert project.go().status == "failed"
    project.run("export", "r", "r.zip")
    project.run("import", "r.zip", "--run-id", "copy")
    server.script(*steps, finish("DONE"))
    assert project.json("retry", "copy")["status"] == "complete"
    assert [request.turn for request in server.requests] == [0, 1, 2, 3, 3]


@pytest.mark.slow
@pytest.mark.parametrize("executor", EXECUTORS[1:])
def test_a_clients_own_compaction_is_journaled_and_paid_for(project, server):
    project.define("tools: bash")
    steps = [
        replace(bash("seq -f %030g 2000"), input_tokens=size) for size in (195_000, 60_000, 30_000, 1_000)
    ]

    def respond(request):
        if not request.tools or "<summary>" in request.latest:
            return say("<summary>Counted some.</summary>")
        return steps.pop() if steps else finish("DONE")

    server.respond = respond
    assert project.go().status == "complete"
    assert "Counted some." in server.requests[-1].text
    assert len(project.journal(facts.Compacted)) == 1 and journaled(project) == billed(server)
