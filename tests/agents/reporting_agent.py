"""An ACP agent that does nothing in each turn but send the `updates` and the `answer` of its argument."""

import json
import sys

turn = json.loads(sys.argv[1])
SAID = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "Baa."}}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


for request in map(json.loads, sys.stdin):
    if request["method"] == "session/prompt":
        for update in (SAID, *turn.get("updates", ())):
            send(method="session/update", params={"sessionId": "one", "update": update})
        send(id=request["id"], result={"stopReason": "end_turn", **turn.get("answer", {})})
    elif "id" in request:
        send(id=request["id"], result={"protocolVersion": 1, "sessionId": "one"})
