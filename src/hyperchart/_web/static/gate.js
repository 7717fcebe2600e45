// A question for a person, with where each answer leads and what is under review.
import { act } from "./api.js";
import { artifactView } from "./artifacts.js";
import { fill, h } from "./dom.js";
import { control } from "./forms.js";
import { icon } from "./icons.js";
import { form, prose } from "./widgets.js";
import { clock, count } from "./words.js";

function destination({ targets, kind }) {
  if (!targets.length) return kind === "retry" ? "runs it again" : "fails it";
  return `→ ${targets.join(" or ")}${{ final: " (final)", failed: " (failed final)" }[kind] ?? ""}`;
}

const ABOUT_FILES = ["ARTIFACT_CHANGED", "HOST_GONE"];

/** What to do with files that differ from their pins. It is asked once an answer was refused for that. */
function editsChoice() {
  const select = h(
    "select",
    h("option", { value: "" }, "Choose…"),
    h("option", { value: "keep" }, "Keep: go on with what is on disk"),
    h("option", { value: "discard" }, "Discard: save that, and go on with what is shown here"),
  );
  const element = h(".controls");
  return {
    element,
    read: () => select.value || undefined,
    offer: () => select.isConnected || fill(element, h("label.line", "Changed files", select)),
  };
}

export function gateView(
  run,
  { seq_id, path, prompt, reply_schema, options, choices, artifacts, more, expires_at },
) {
  // At a crash gate, only the action's own events carry an output.
  const own = choices.filter((choice) => choice.targets.length).map((choice) => choice.event);
  const reply =
    reply_schema != null && own.length > 0 && control(reply_schema, reply_schema, { name: "Answer" });
  const edits = editsChoice();
  const answer = async ({ value: event }) => {
    const carries = reply && own.includes(event);
    const output = carries ? reply.read() : undefined;
    try {
      await act(run.id, "respond", { gate: seq_id, event, output, edits: edits.read() });
    } catch (error) {
      if (ABOUT_FILES.includes(error.code)) edits.offer();
      throw error;
    }
    run.refresh();
  };
  const rank = ({ event }) => (options.includes(event) ? options.indexOf(event) : options.length);
  const buttons = choices
    .toSorted((a, b) => rank(a) - rank(b))
    .map((choice) =>
      h(
        "button.choice",
        { value: choice.event, "data-kind": choice.kind },
        h("b", choice.event),
        h("small", destination(choice)),
      ),
    );
  const hints = options.filter((option) => !choices.some((choice) => choice.event === option));
  const question = form(
    ".card.gate",
    answer,
    h(
      ".line",
      icon("user"),
      h("b", path),
      h("span.muted.end", `gate ${seq_id}`, expires_at && `, until ${clock(expires_at)}`),
    ),
    prose(prompt),
    hints.length > 0 && h("p.muted", `Suggested: ${hints.join(", ")}`),
    reply &&
      own.length < choices.length &&
      h("p.muted", `If the work was done, give its output and choose ${own.join(" or ")}.`),
    reply && h("fieldset.outermost", { disabled: !run.canAct }, reply.element),
    edits.element,
    h("fieldset.outermost.choices", { disabled: !run.canAct }, buttons),
  );
  // Enter in a field would press the first button, and so decide what the person has not chosen.
  question.addEventListener(
    "keydown",
    (event) => event.key === "Enter" && event.target.matches("input, select") && event.preventDefault(),
  );
  // The second half of a double click could land on the next gate.
  question.addEventListener(
    "click",
    (event) => event.detail > 1 && event.target.closest(".choice") && event.preventDefault(),
  );
  const files = artifacts.map((each, index) => artifactView(run, each, `gate ${seq_id}`, index === 0));
  const review =
    files.length > 0 &&
    h(
      ".controls",
      h("h3", "Under review"),
      files,
      more > 0 && h("p.muted", `and ${count(more, "more file")}`),
    );
  return h("section.review", { "aria-label": "Gate" }, question, review);
}
