# It makes the kinds of fact that conditions, settings from data, keys, edits and the cache bring.
id: reused
args:
  names: {schema: {type: array, items: {type: string}}, default: [Ann Lee, bob]}
  limit: {schema: {type: integer}, default: 2}
output:
  id: ${{ run_id() }}
  greetings: ${{ join_result_of('each.greet') }}
initial: note
states:
  note:
    action:
      kind: script
      command: sh
      args: [-c, cp source.txt note.txt]
      reads: [source.txt]
      artifacts: {note: note.txt}
    after: {delay_ms: "${{ arg('limit') * 60000 }}", target: each}
    cache: true
    transitions: {DONE: each}
  each:
    kind: map
    over: ${{ arg('names') }}
    key: ${{ item() }}
    concurrency: ${{ arg('limit') }}
    initial: greet
    states:
      greet:
        action: {kind: function, module: ./greetings.py, name: greet, args: {name: "${{ item() }}"}}
        cache: true
        transitions: {DONE: done}
      done: {kind: final}
    on_done: size
  size:
    kind: choice
    choices: [{if: "${{ len(arg('names')) > 1 }}", target: approve}, done]
  approve:
    action: {kind: user, prompt: "Which?"}
    transitions:
      END: done
      AGAIN: [{if: "${{ visit() < 3 }}", target: approve}, done]
  done: {kind: final}
