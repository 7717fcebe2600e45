"""A running `hyperchart view`, and the charts that its tests look at."""

import http.client
import json
from typing import Any, NamedTuple
from urllib.parse import parse_qs, urlsplit

FINAL = {"kind": "final"}
MARKUP = '<img src="x.png" onerror="alert(1)"></script><script>alert(2)</script><b id="planted">bold</b>'


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def code(self) -> str:
        return json.loads(self.body)["error"]["code"]


class Served:
    def __init__(self, address: str, process: Any = None) -> None:
        self.address, self.process = address, process
        parts = urlsplit(address)
        self.port, self.token = parts.port, parse_qs(parts.query)["token"][0]

    def request(self, path: str, *, body: Any = None, token: bool = True, **headers: str) -> Reply:
        """A POST if there is a body, which is sent as JSON unless it is bytes."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        if token:
            headers["Authorization"] = f"Bearer {self.token}"
        sent = body if body is None or isinstance(body, bytes) else json.dumps(body)
        try:
            connection.request("GET" if body is None else "POST", path, sent, headers)
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())
        finally:
            connection.close()

    def json(self, path: str, **how: Any) -> Any:
        reply = self.request(path, **how)
        assert reply.status == 200, reply.body
        return json.loads(reply.body)


def shell(line: str, to: str, *, state: Any = None, **action: Any) -> dict[str, Any]:
    script = {"kind": "script", "command": "sh", "args": ["-c", line], "exit_events": {"0": "DONE"}, **action}
    return {"action": script, "transitions": {"DONE": to}, **(state or {})}


def until(file: str) -> str:
    """A shell line that waits for the test to make this file."""
    return f"while [ ! -e {file} ]; do sleep 0.05; done"


def chart(states: dict[str, Any], **more: Any) -> dict[str, Any]:
    return {"id": "demo", "initial": next(iter(states)), "states": states, **more}


def review(prompt: str = "Ship it?", first: str = "true") -> dict[str, Any]:
    """`draft` writes report.md from text.md and the feedback; `approve` ships it or sends it back."""
    feedback = {"feedback": {"type": "string", "default": "none"}}
    reply = {
        "type": "object",
        "properties": {"note": {"type": "string"}, "score": {"type": "integer", "maximum": 5}},
        "required": ["note"],
    }
    return chart(
        {
            "draft": shell(
                f'{first}; {{ cat text.md; echo "Feedback: $FEEDBACK"; }} > report.md',
                "approve",
                state={"input": feedback},
                env={"FEEDBACK": "${{ input('feedback') }}"},
                artifacts={"report": "report.md"},
            ),
            "approve": {
                "action": {"kind": "user", "prompt": prompt, "reply": reply},
                "transitions": {
                    "SHIP": "shipped",
                    "REVISE": {"target": "draft", "input": {"feedback": "${{ event('note') }}"}},
                    "DROP": "dropped",
                },
            },
            "shipped": FINAL,
            "dropped": {"kind": "final", "outcome": "failed"},
        },
        output="${{ result('approve') }}",
    )


def batch(items: Any) -> dict[str, Any]:
    """Each item adds its key to the file `ran`, and fails while there is a file `break-KEY`."""
    work = shell(
        'echo "$KEY" >> ran; test ! -e "break-$KEY"',
        "done",
        state={"on_error": "broken"},
        env={"KEY": "${{ key() }}"},
    )
    states = {"work": work, "done": FINAL, "broken": {"kind": "final", "outcome": "failed"}}
    items = {"kind": "map", "over": items, "initial": "work", "states": states, "on_done": "end"}
    return chart({"items": items | {"concurrency": 4}, "end": FINAL})
