"""What Claude Code has used: each request as it ends, and at the end of a turn whatever else it asked for."""

import asyncio

from hyperchart._actions.agents import transcript
from hyperchart._actions.agents.metering import Tokens, added, estimate, unreported
from hyperchart._actions.agents.models import split_model, undated
from hyperchart._actions.agents.session import AgentSession
from hyperchart._values import Json

_COUNTS = {
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "cache_read_input_tokens": "cacheReadInputTokens",
    "cache_creation_input_tokens": "cacheCreationInputTokens",
}
"""Each count's name in the API's events, and in Claude Code's totals."""


def _tokens(usage: Json) -> Tokens:
    fresh, output, read, written = (usage.get(name) or 0 for name in _COUNTS)
    return Tokens(fresh + read + written, output, read, written)


def _for_an_hour(usage: Json) -> int:
    return (usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0


class Reports:
    def __init__(self, session: AgentSession) -> None:
        self._session = session
        self._file = session.folder / "claude-usage.jsonl"
        self._open: tuple[str, dict[str, Json]] | None = None
        self._characters: int | None = None
        """Of the open reply, until its output has been counted."""
        self._of_subagents: dict[str, Tokens] = {}
        self.broke_off = False
        """Whether the last reply that ended did so before its output was counted."""
        self.idle = asyncio.Event()

    def hear(self, event: Json) -> None:
        if event["type"] == "message_start":
            self.close()
            self._open, self._characters = (event["message"]["model"], {}), 0
            self.idle.clear()
        usage = event.get("message", event).get("usage") or {}
        if self._open:
            self._open[1].update({name: count for name, count in usage.items() if count})
        if event["type"] == "content_block_delta" and self._characters is not None:
            self._characters += sum(
                len(event["delta"].get(key, "")) for key in ("text", "thinking", "partial_json")
            )
        elif event["type"] == "message_delta" and self._open:
            self._characters, self.broke_off = None, False
            self._session.meter.count_turn()
        elif event["type"] == "message_stop":
            self.close()

    def close(self) -> None:
        if self._open:
            model, usage = self._open
            self.broke_off = self._characters is not None
            tokens = _tokens(usage)
            output = max(tokens.output, estimate(self._characters or 0))
            self._report(model, tokens._replace(output=output), _for_an_hour(usage), output > tokens.output)
        self._open = None
        self.idle.set()

    def hear_subagent(self, message: Json) -> None:
        """Its replies are not streamed, but they are stored, each in pieces with the usage so far."""
        if message["model"] == "<synthetic>":  # Claude Code's own words.
            return
        usage, before = message.get("usage") or {}, self._of_subagents.get(message["id"])
        more = _tokens(usage).less(before or Tokens())
        self._of_subagents[message["id"]] = added([before or Tokens(), more])
        if more.total or before is None:
            self._report(message["model"], more, _for_an_hour(usage))

    def reconcile(self, by_model: Json) -> None:
        """The totals are the whole conversation's, and include summaries and what tools asked for."""
        self.close()
        totals: dict[str, Tokens] = {}
        reported: dict[str, Tokens] = {}
        for model, total in by_model.items():
            _add(totals, model, {name: total.get(key) for name, key in _COUNTS.items()})
        for entry in transcript.read_transcript(self._file)[0]:
            _add(reported, entry["model"], entry)
        for model, tokens in unreported(totals, reported).items():
            self._report(model, tokens)
        costs = [entry.get("cost") for entry in transcript.read_transcript(self._file)[0]]
        if totals and None not in costs:
            model = max(totals, key=lambda model: totals[model].total)
            reckoned = sum(total.get("costUSD", 0) for total in by_model.values())
            if cost := self._session.meter.top_up(f"anthropic:{model}", reckoned - sum(filter(None, costs))):
                transcript.append_line(self._file, {"model": model, "cost": cost})

    def _report(self, model: str, tokens: Tokens, for_an_hour: int = 0, estimated: bool = False) -> None:
        meter = self._session.meter
        cost = meter.report(f"anthropic:{model}", tokens, cache_write_1h=for_an_hour, estimated=estimated)
        counts = (tokens.input - tokens.cache_read - tokens.cache_write, *tokens[1:])
        transcript.append_line(
            self._file, {"model": model, "cost": cost, **dict(zip(_COUNTS, counts, strict=True))}
        )


def _add(sums: dict[str, Tokens], model: str, usage: Json) -> None:
    name = undated(split_model(model).name)
    sums[name] = added([sums.get(name, Tokens()), _tokens(usage)])
