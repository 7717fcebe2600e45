// Stopping, resuming and revising a run. Whatever sets work aside shows its plan first.
import { act } from "./api.js";
import { fill, h } from "./dom.js";
import { runOptions } from "./forms.js";
import { button, dialog, field, fold, form, notice, problem, prose } from "./widgets.js";
import { count, duration, href, kindName, number, spend } from "./words.js";

const isEditRefusal = (error) => error.code === "CHART_STALE" || error.code === "CHART_BROKEN";

/** The buttons for the run as a whole. */
export function operations(run) {
  const { status, totals, driven, gates } = run.present;
  const idle = run.isIdle;
  // A run that is parked at a timer goes on only once a worker or a person takes it up.
  const asleep =
    status === "waiting" && !driven && (totals.waits > 0 || gates.some((gate) => gate.expires_at));
  const to = run.at;
  const stop = async ({ currentTarget }) => {
    currentTarget.disabled = true;
    await act(run.id, "stop").catch((error) => dialog("The run was not stopped", problem(error)));
    currentTarget.disabled = false;
    run.refresh();
  };
  return [
    !to &&
      (status === "failed" || totals.failed_items > 0) &&
      idle &&
      button(
        "redo",
        "Retry",
        () => revise(run, "retry", "Retry what failed"),
        status === "failed" ? ".primary" : "",
      ),
    !to &&
      (status === "stopped" || status === "interrupted" || asleep) &&
      button("play", "Resume", () => resume(run), ".primary"),
    !to && ["running", "waiting"].includes(status) && button("stop", "Stop", stop),
    to &&
      idle &&
      button("rewind", "Rewind to here", () => revise(run, "rewind", `Rewind to fact ${to}`, { to })),
    idle &&
      button("fork", to ? "Fork from here" : "Fork", () =>
        revise(run, "fork", to ? `Fork from fact ${to}` : "Fork the run", { to }),
      ),
  ];
}

function editChoices(error, choose) {
  const stale = error.code === "CHART_STALE";
  return [
    notice("warning", "The chart has been edited", h("pre", error.message)),
    h(
      ".line",
      stale && button(null, "Redo what is stale", () => choose({ stale: true })),
      stale && button(null, "Keep the stale work", () => choose({ keep_stale: true })),
      button(null, "Ignore the edits", () => choose({ pinned: true })),
    ),
  ];
}

function resume(run) {
  const options = runOptions(run.present.options);
  const edited = h(".controls");
  let edits;
  const decide = (choice) => {
    if (choice.stale) return (box.close(), revise(run, "redo", "Redo what is stale", choice));
    edits = choice;
    body.requestSubmit();
  };
  const submit = async () => {
    try {
      await act(run.id, "resume", { ...edits, ...options.read() });
    } catch (error) {
      if (!isEditRefusal(error)) throw error;
      return fill(edited, editChoices(error, decide));
    }
    box.close();
    run.refresh();
  };
  const overBudget = run.present.error?.code === "BUDGET";
  const body = form(
    ".controls",
    submit,
    h("p", "The run goes on in the background, with its chart file as it is now."),
    fold("resume options", "Model and limits", () => options.element, overBudget),
    edited,
    h(
      "footer",
      button(null, "Cancel", () => box.close()),
      h("button.primary", "Resume"),
    ),
  );
  const box = dialog(`Resume ${run.id}`, body);
}

const EFFECTS = {
  retry: "The run goes on in the background.",
  redo: "The run goes on in the background.",
  rewind: "The run is left stopped, and its artifacts are put back as they were. No fact is deleted.",
  fork: "A new, stopped run shares the history so far, and the working directory. This run is not changed.",
};

export function revise(run, operation, title, order = {}) {
  const body = h(".controls", h("p.muted", "Working out the plan…"));
  const box = dialog(title, body);
  const options = ["retry", "redo"].includes(operation) && runOptions(run.present.options);

  async function show(order, outdated) {
    let plan;
    try {
      plan = await act(run.id, operation, { ...order, dry_run: true });
    } catch (error) {
      const choose = (choice) =>
        choice.stale && operation !== "redo"
          ? (box.close(), revise(run, "redo", "Redo what is stale", choice))
          : show({ ...order, ...choice });
      return fill(body, isEditRefusal(error) ? editChoices(error, choose) : problem(error));
    }
    const confirm = async () => {
      try {
        const agreed = { ...order, ...(options && options.read()), planned_at: plan.planned_at };
        const { run_id } = await act(run.id, operation, agreed);
        box.close();
        location.hash = href("runs", run_id, { state: run.state });
        run.refresh();
      } catch (error) {
        if (error.code !== "PLAN_OUTDATED") throw error;
        await show(order, error);
      }
    };
    const verb = operation[0].toUpperCase() + operation.slice(1);
    const footer = h(
      "footer",
      button(null, "Cancel", () => box.close()),
      h("button.primary", verb),
    );
    fill(
      body,
      outdated && problem(outdated),
      form(
        ".controls",
        confirm,
        planView(plan),
        h("p.muted", EFFECTS[operation]),
        options && fold("revise options", "Model and limits", () => options.element),
        footer,
      ),
    );
  }
  show(order);
}

const REASONS = {
  target: "chosen",
  unfinished: "had not finished",
  continued: "goes on with its conversation",
  follows: "if the new results lead there",
  reusable: "unless its inputs come out equal",
};

function planView({ kept, total, run, usage, adopted }) {
  const row = ({ path, visit, action, why, duration_ms, usage }) =>
    h(
      "tr",
      h("td", h("code", path), h("small", kindName(action), visit > 1 && `, visit ${visit}`)),
      h("td", REASONS[why]),
      h("td", action !== "user" && duration(duration_ms), h("small", spend(usage))),
    );
  return [
    h(
      "p",
      "Keeps ",
      h("b", count(kept, "action")),
      " and runs ",
      h("b", number(total)),
      " again",
      spend(usage) && `; last time ${spend(usage)}`,
      ".",
    ),
    adopted.length > 0 && field("Adopts these edits", prose(adopted.join("\n"))),
    total > 0 &&
      h(
        ".card.plan",
        h(
          "table",
          h(
            "thead",
            h(
              "tr",
              ["Runs again", "Why", "Last time"].map((name) => h("th", name)),
            ),
          ),
          h("tbody", run.map(row)),
        ),
      ),
    total > run.length && h("p.muted", `and ${number(total - run.length)} more`),
  ];
}
