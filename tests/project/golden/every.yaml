# With merged.yaml, it makes every kind of fact.
id: every
output: ${{ join_result_of('items.ask', 'stdout') }}
actor_templates:
  Echo:
    protocol:
      SAY: {input: {type: string}, reply: {type: object}}
    initial: idle
    states:
      idle: {kind: receive, on: {SAY: say}}
      say:
        action: {kind: script, command: cat, stdin: "${{ message_input('SAY') }}", exit_events: {0: DONE}}
        transitions: {DONE: answer}
      answer: {kind: reply, output: "${{ result('say') }}", target: idle}
initial: write
states:
  write:
    action: {kind: script, command: sh, args: [-c, echo été > note.txt], artifacts: {note: note.txt}}
    validate: {kind: script, command: "true"}
    transitions: {DONE: tamper}
  tamper:
    action: {kind: script, command: sh, args: [-c, echo other > note.txt]}
    transitions: {DONE: flaky}
  flaky:
    action: {kind: script, command: "false", env: {NOTE: "${{ artifact_of('write') }}"}}
    backoff: {attempts: 2, initial_ms: 10}
    on_error: slow
    transitions: {DONE: slow}
  slow:
    action: {kind: script, command: sleep, args: [60]}
    after: {delay_ms: 100, target: crash}
    transitions: {DONE: crash}
  crash:
    action: {kind: script, command: sh, args: [-c, kill -9 $PPID]}
    on_crash: ask
    transitions: {DONE: think}
  think:
    action: {kind: agent, name: thinker, task: Think.}
    transitions: {DONE: items}
  items:
    kind: map
    over: [north, south]
    actors:
      echo: {template: Echo, pool: 2}
    initial: ask
    states:
      ask: {kind: call, to: echo, event: SAY, input: "${{ item() }}", target: done}
      done: {kind: final}
    on_done: approve
  approve:
    action: {kind: user, prompt: "Which?"}
    transitions: {END: done, READ: read}
  read:
    action:
      kind: script
      command: sh
      args: [-c, cp "$NOTE" copy.txt]
      env: {NOTE: "${{ artifact_of('write') }}"}
    transitions: {DONE: done}
  done: {kind: final}
