id: merged
initial: items
states:
  items:
    kind: map
    over: [one, two]
    worktree: true
    initial: edit
    states:
      edit:
        action: {kind: function, module: ./steps.py, name: edit, args: {text: "${{ item() }}"}}
        transitions: {DONE: done}
      done: {kind: final}
    on_done: done
  done: {kind: final}
