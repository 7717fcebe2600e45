"""It makes the kinds of fact that came with format 2."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel

import hyperchart as hc


class Ticket(BaseModel):
    code: Annotated[str, AfterValidator(str.upper)]


work = hc.state(hc.script("true"), transitions={"DONE": "done"})
inner = hc.chart(
    id="inner",
    args=Ticket,
    initial="work",
    states={"work": work, "done": hc.final()},
    output=hc.bind(Ticket, code="cd"),
)
first = hc.subchart(inner, hc.bind(Ticket, code="ab"), on_done="crash")
once = hc.script("sh", ["-c", "[ -e crashed ] || { touch crashed; kill -9 $PPID; }"])
crash = hc.state(once, on_crash="ask", transitions={"DONE": "think"})
think = hc.state(hc.agent("thinker", task="Think."), backoff=hc.backoff(1), transitions={"DONE": "approve"})
approve = hc.state(hc.user(prompt=hc.result(first).code), transitions={"END": "done"})
states = {"first": first, "crash": crash, "think": think, "approve": approve, "done": hc.final()}
chart = hc.chart(id="typed", initial="first", states=states, output=hc.result(first).code)
