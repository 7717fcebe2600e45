# Agents plan an article, research its questions side by side, write it and review it; a person publishes.
#   hyperchart run examples/research/chart.yaml --arg topic="How SQLite commits" --model PROVIDER:MODEL
id: research
args:
  topic:
    description: What the article is about
    schema: {type: string, minLength: 1}
output: ${{ artifact_of('write') }}
initial: plan
states:
  plan:
    action:
      kind: agent
      name: planner
      task: "List the questions that an article on this topic must answer: ${{ arg('topic') }}"
      reply:
        type: object
        properties:
          questions: {type: array, items: {type: string}, minItems: 1, maxItems: 6}
        required: [questions]
    transitions: {PLANNED: research}

  research:
    kind: map
    over: ${{ result('plan', 'questions') }}
    concurrency: 3
    initial: answer
    states:
      answer:
        action:
          kind: agent
          name: researcher
          task: "For an article on ${{ arg('topic') }}, answer: ${{ item() }}"
          artifacts:
            notes: notes/${{ key() }}.md
        after: {delay_ms: 900000, target: lost}
        on_error: lost
        transitions: {ANSWERED: done}
      done: {kind: final}
      lost: {kind: final, outcome: failed}
    on_done: write

  write:
    input:
      feedback: {type: string, default: none yet}
    action:
      kind: agent
      name: writer
      task: "Write the article on ${{ arg('topic') }} from the notes. Feedback: ${{ input('feedback') }}"
      reads:
        - ${{ join_artifact_of('research.answer', skip_missing=True) }}
      artifacts:
        article: article.md
    validate:
      kind: script
      command: sh
      args: [-c, 'test $(wc -w < "$ARTICLE") -le 1500 || { echo "Stay under 1,500 words." >&2; exit 1; }']
      env:
        ARTICLE: ${{ artifact_of('write') }}
    retries: 2
    on_reenter:
      kind: resume
      message: "Revise the article: ${{ input('feedback') }}"
    transitions: {WRITTEN: review}

  review:
    action:
      kind: agent
      name: reviewer
      task: Review the article against the notes.
      reads:
        - ${{ artifact_of('write') }}
        - ${{ join_artifact_of('research.answer', skip_missing=True) }}
      reply: &feedback
        type: object
        properties:
          feedback: {type: string, default: ""}
    transitions:
      PASS: approve
      # The writer and the reviewer get three drafts to agree; after that a person decides.
      REVISE:
        - if: ${{ visit('write') < 3 }}
          target: write
          input:
            feedback: ${{ event('feedback') }}
        - target: approve

  approve:
    action:
      kind: user
      prompt: Publish ${{ artifact_of('write') }}?
      reply: *feedback
    transitions:
      PUBLISH: published
      REVISE:
        target: write
        input:
          feedback: ${{ event('feedback') }}

  published:
    kind: final
    notify:
      artifacts:
        - ${{ artifact_of('write') }}
