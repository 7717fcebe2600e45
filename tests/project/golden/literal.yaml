# Run by 0.1.0, in which `args` were taken as written, up to its gate: format-1/literal.zip.
id: literal
args: {who: {schema: {type: string}, default: Ada}}
initial: before
output: ["${{ result('before', 'stdout') }}", "${{ result('after', 'stdout') }}"]
states:
  before:
    action: {kind: script, command: echo, args: ["${{ arg('who') }}"], exit_events: {0: DONE}}
    validate: {kind: script, command: test, args: [-n, "${{ github.sha }}"]}
    retries: 0
    transitions: {DONE: ask}
  ask:
    action: {kind: user, prompt: Go on?}
    transitions: {GO: after}
  after:
    action: {kind: script, command: sh, args: [-c, "echo '${{ 1 }}' \"$0\"", "${{ arg('who') }}"], exit_events: {0: DONE}}
    transitions: {DONE: end}
  end: {kind: final}
