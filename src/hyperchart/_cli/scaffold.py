"""`init`."""

from pathlib import Path

import click

from hyperchart._cli import console

_CHART = """\
# Check it, try it with no model, then run it:
#   hyperchart check hello
#   hyperchart simulate hello
#   hyperchart run hello --arg topic="tide pools" --model PROVIDER:MODEL
id: hello
args:
  topic:
    description: What to write about
    schema: {type: string}
    default: statecharts
output: ${{ result('draft', 'text') }}
initial: draft
states:
  draft:
    input:
      feedback: {type: string, default: none yet}
    action:
      kind: agent
      name: writer
      task: "Write two sentences on ${{ arg('topic') }}. Feedback: ${{ input('feedback') }}"
      reply:
        type: object
        properties:
          text: {type: string}
        required: [text]
    transitions: {DRAFTED: approve}
  approve:
    action:
      kind: user
      prompt: "${{ result('draft', 'text') }}\\nKeep it?"
      reply:
        type: object
        properties:
          feedback: {type: string, default: try again}
    transitions:
      KEEP: done
      REDO:
        target: draft
        input:
          feedback: ${{ event('feedback') }}
  done: {kind: final}
"""

_AGENT = """\
---
description: Writes short, plain text
---
You write short, plain text for a reader in a hurry.
"""

_SETTINGS = """\
# The model for agents that name none, as Pydantic AI names it. Its key comes from the provider's variable.
# model = "anthropic:claude-sonnet-4-5"

# An agent whose definition says `role: reviewer` gets this model.
# [roles]
# reviewer = "openai:gpt-5"
"""

_FILES = {"charts/hello.yaml": _CHART, "charts/agents/writer.md": _AGENT, "hyperchart.toml": _SETTINGS}


@click.command()
@console.json_option
def init(as_json: bool) -> None:
    """Write a small chart, an agent definition and hyperchart.toml here. Nothing is overwritten."""
    written, kept = [], []
    for name, text in _FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        try:
            with Path(name).open("x", encoding="utf-8") as file:
                file.write(text)
        except FileExistsError:
            kept.append(name)
        else:
            written.append(name)
    lines = [*(f"wrote {name}" for name in written), *(f"kept {name}, which was there" for name in kept)]
    lines.append("next: hyperchart simulate hello")
    console.print_result(as_json, {"written": written, "kept": kept}, lines)
