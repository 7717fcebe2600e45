// One attempt at an action: what it was given, what it did, and how that was judged.
import { Refusal, read, saved } from "./api.js";
import { artifactView } from "./artifacts.js";
import { h, sync } from "./dom.js";
import { icon } from "./icons.js";
import { button, elapsed, field, fold, isEmpty, notice, pill, problem, prose, value } from "./widgets.js";
import { clock, count, size, spend } from "./words.js";

const POLL_MS = 700;
const ENTRIES = 200;

export function attemptView(run, attempt, open) {
  const { invoked, ended_at, rewound, usage } = attempt;
  const unfinished = attempt.outcome === "running" || attempt.outcome === "validating";
  const idle = invoked.action === "user" || invoked.action === "wait";
  const outcome = unfinished && (idle || run.shown.status !== "running") ? "waiting" : attempt.outcome;
  const until = ended_at ?? (unfinished && !run.at && ["running", "waiting"].includes(run.present.status) ? null : run.shown.updated_at);
  const summary = [
    h("b", `Visit ${invoked.visit}`, invoked.attempt > 1 && `, attempt ${invoked.attempt}`),
    pill(outcome),
    rewound && h("span.pill", "set aside"),
    h("span.muted.end", !(rewound && !ended_at) && elapsed(invoked.at, until), usage.cost_usd != null && ` · $${usage.cost_usd.toFixed(4)}`),
  ];
  const element = fold(`${run.id} attempt ${invoked.seq}`, summary, () => body(run, attempt, idle, outcome === "running" || outcome === "validating"), open);
  element.classList.add("card", "attempt");
  return element;
}

function body(run, attempt, idle, live) {
  const { invoked, task, claim, verdict, failure, notes, artifacts, usage, models } = attempt;
  const given = { Inputs: attempt.inputs, Arguments: attempt.args, Environment: attempt.env, Reads: attempt.reads };
  const tokens = usage.requests > 0 && `${models.join(", ")} · ${count(usage.requests, "request")} · ${spend(usage)}`;
  return [
    h("small", [`${clock(invoked.at)} · fact ${invoked.seq}`, invoked.reuses && `reuses the result of fact ${invoked.reuses}`, tokens].filter(Boolean).join(" · ")),
    task && field({ agent: "Task", user: "Prompt" }[invoked.action] ?? "Standard input", prose(task)),
    Object.entries(given).map(([name, data]) => !isEmpty(data) && field(name, value(data))),
    claim &&
      field(
        "Reply",
        h("p", h("code.tag", claim.event), claim.by && h("span.muted", ` by ${claim.by.who}${claim.by.unattended ? ", unattended" : ""}`)),
        !isEmpty(claim.output) && value(claim.output),
      ),
    verdict && field("Verdict", h("p", pill(verdict.ok ? "accepted" : "rejected")), verdict.reason && prose(verdict.reason)),
    failure && notice("error", failure.code, prose(failure.message)),
    artifacts.length > 0 && field("Artifacts", artifacts.map((each) => artifactView(run, each, `attempt ${invoked.seq}`, artifacts.length === 1))),
    notes.length > 0 && field("Along the way", notes.map(({ at, text }) => h("p", h("span.muted", `${clock(at)} `), text))),
    !idle && output(run, invoked, live),
  ];
}

/** A transcript only grows, so it is read from where it was left. In the past, it ends at the fact shown. */
function output(run, invoked, live) {
  const [transcript, streams] = [h(".transcript", { tabindex: 0, role: "log" }), h(".controls")];
  const heading = field("Transcript", transcript);
  const element = h(".controls", heading, streams);
  const until = run.at && !saved ? run.shown.fact.at : Infinity;
  let offset = 0;
  heading.hidden = true;

  function add(entries) {
    const [older, newer] = [entries.slice(0, -ENTRIES), entries.slice(-ENTRIES)];
    const more = button(null, `Show ${count(older.length, "earlier step")}`, () => more.replaceWith(...older.map(entry)), ".link");
    transcript.append(...(older.length ? [more] : []), ...newer.map(entry));
  }

  async function poll() {
    try {
      const found = await read(run.id, "output", { invocation: invoked.seq, offset });
      const following = live && transcript.scrollHeight - transcript.scrollTop - transcript.clientHeight < 40;
      offset = found.offset;
      add(found.entries.filter((each) => !(each.at > until)));
      heading.hidden = !transcript.children.length;
      if (following) transcript.scrollTop = transcript.scrollHeight;
      sync(streams, found.streams.map((each) => [each.name, each.name, () => stream(each)]));
      found.streams.forEach((each, index) => streams.children[index].show(each));
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      return element.append(problem(error));
    }
    if (live && !run.at && !saved) setTimeout(() => element.isConnected && poll(), POLL_MS);
  }

  function stream({ name }) {
    const [text, note] = [h("pre.stream", { tabindex: 0 }), h("small")];
    const show = (now) => {
      if (text.textContent === now.text) return;
      const following = text.scrollHeight - text.scrollTop - text.clientHeight < 40;
      text.textContent = now.text;
      note.textContent = now.skipped ? `The first ${size(now.skipped)} are left out. See: hyperchart output ${run.id} '${invoked.path}'` : "";
      if (following) text.scrollTop = text.scrollHeight;
    };
    return Object.assign(field(name.replace(".", " "), note, text), { show });
  }

  poll();
  return element;
}

function entry({ type, text = "", name, arguments: given, failed, event, output }) {
  const closed = (symbol, title, gist, make) => {
    const element = h("details", h("summary", icon(symbol), h("b", title), h("span.clipped", gist.slice(0, 200))));
    element.addEventListener("toggle", () => element.append(h(".folded", make())), { once: true });
    return element;
  };
  const said = (title, ...content) => h(".said", { "data-type": type }, h("small", title), content);
  if (type === "tool_call") return closed("script", String(name), JSON.stringify(given ?? null), () => value(given ?? null));
  if (type === "tool_result") return closed(failed ? "failed" : "reply", failed ? "failed" : "result", text, () => h("pre.stream", text));
  if (type === "thinking" || type === "task") return closed(type === "task" ? "receive" : "agent", type, text, () => prose(text));
  if (type === "finish") return said("finish", h("p", h("code.tag", String(event))), !isEmpty(output) && value(output));
  return said(type === "text" ? "agent" : String(type), prose(text));
}
