// Controls made from a JSON Schema. The server validates; these only have to give the value that was meant.
import { Refusal, parse } from "./api.js";
import { h } from "./dom.js";
import { button, iconButton } from "./widgets.js";

const DEPTH = 4;
const isObject = (data) => data?.constructor === Object;

function resolved(schema, root, hops = 0) {
  if (!isObject(schema) || hops > 20) return {};
  const { $ref, allOf, ...rest } = schema;
  if (typeof $ref === "string") {
    const keys = $ref
      .split("/")
      .slice(1)
      .map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
    return {
      ...resolved(
        keys.reduce((part, key) => part?.[key], root),
        root,
        hops + 1,
      ),
      ...rest,
    };
  }
  if (allOf?.length === 1) return { ...resolved(allOf[0], root, hops + 1), ...rest };
  const { anyOf, oneOf, ...common } = schema;
  const choices = (anyOf ?? oneOf)?.map((choice) => resolved(choice, root, hops + 1));
  const others = choices?.filter((choice) => choice.type !== "null");
  if (others?.length === 1) return { ...others[0], ...common, nullable: choices.length > 1 };
  if (choices?.every((choice) => "const" in choice))
    return { ...common, enum: choices.map((choice) => choice.const) };
  const types = [schema.type].flat().filter((type) => type !== "null");
  return Array.isArray(schema.type) && types.length === 1
    ? { ...schema, type: types[0], nullable: true }
    : schema;
}

/**
 * Gives `{element, read}`. `read` gives undefined for a control that may be left out, and was. Required text
 * may be empty unless the caller says `insist`: a gate has one schema for all answers, and few need a comment.
 */
export function control(written, root, { name, required = true, initial, description, insist, depth = 0 }) {
  const schema = resolved(written, root);
  const start = initial === undefined ? (schema.default ?? schema.const) : initial;
  const choices = "const" in schema ? [schema.const] : schema.enum;
  const type = schema.type ?? (schema.properties && "object");
  const about = { schema, root, name, required: required && !schema.nullable, start, depth };
  let made;
  if (choices) made = choice(choices, about);
  else if (type === "boolean")
    made = about.required || start != null ? checkbox(about) : choice([true, false], about);
  else if (type === "string") made = text(about);
  else if (type === "integer" || type === "number") made = numeric(about);
  else if (type === "object" && schema.properties && depth < DEPTH) made = record(about);
  else if (type === "array" && isObject(schema.items) && !schema.prefixItems && depth < DEPTH)
    made = list(about);
  else made = json(about);

  const hint = description ?? schema.description;
  const caption = [name, !required && h("span.muted", " optional")];
  const help = hint && h("small", hint);
  const element = made.input
    ? h("label.control", h("span", caption), made.input, help)
    : h(depth ? "fieldset" : "fieldset.outermost", depth > 0 && h("legend", caption), help, made.parts);
  made.input?.setAttribute("aria-label", name);
  if (insist && about.required && made.input && type !== "boolean") made.input.required = true;
  const read = () => {
    const given = made.read();
    return given === undefined && schema.nullable && (required || start != null) ? null : given;
  };
  return { element, read };
}

function choice(choices, { required, start }) {
  const label = (each) => (typeof each === "string" ? each : JSON.stringify(each));
  const option = (each, index) =>
    h("option", { value: index, selected: JSON.stringify(each) === JSON.stringify(start) }, label(each));
  const input = h("select", h("option", { value: "" }, required ? "Choose…" : ""), choices.map(option));
  return { input, read: () => (input.value === "" ? undefined : choices[input.value]) };
}

function checkbox({ start }) {
  const input = h("input", { type: "checkbox", checked: start === true });
  return { input, read: () => input.checked };
}

function text({ required, start }) {
  const input = h("textarea", { rows: 1 });
  input.value = start ?? "";
  return { input, read: () => (input.value || required || start ? input.value : undefined) };
}

function numeric({ schema, start }) {
  const input = h("input", {
    type: "number",
    step: schema.type === "integer" ? 1 : "any",
    min: schema.minimum,
    max: schema.maximum,
  });
  input.value = start == null ? "" : JSON.stringify(start);
  const read = () => (/^-?[1-9]\d*$/.test(input.value) ? parse(input.value) : input.valueAsNumber);
  return { input, read: () => (input.value === "" ? undefined : read()) };
}

function json({ name, start }) {
  const input = h("textarea.code", { rows: 2, placeholder: "JSON", spellcheck: "false" });
  input.value = start === undefined ? "" : JSON.stringify(start, null, 2);
  const read = () => {
    try {
      return input.value.trim() ? parse(input.value) : undefined;
    } catch (error) {
      throw new Refusal({ code: "INVALID_JSON", message: `${name} is not JSON: ${error.message}` });
    }
  };
  return { input, read };
}

export function gathered(controls) {
  return Object.fromEntries(
    controls.map(([name, each]) => [name, each.read()]).filter(([, given]) => given !== undefined),
  );
}

function record({ schema, root, required, start, depth }) {
  const controls = Object.entries(schema.properties).map(([name, part]) => {
    const initial = isObject(start) && Object.hasOwn(start, name) ? start[name] : undefined;
    return [
      name,
      control(part, root, { name, required: !!schema.required?.includes(name), initial, depth: depth + 1 }),
    ];
  });
  const fields = h(
    ".controls",
    controls.map(([, each]) => each.element),
  );
  if (required || !depth) return { parts: fields, read: () => gathered(controls) };
  const wanted = h("input", {
    type: "checkbox",
    checked: start != null,
    onchange: () => (fields.hidden = !wanted.checked),
  });
  fields.hidden = !wanted.checked;
  return {
    parts: [h("label.line", wanted, "Give this"), fields],
    read: () => (wanted.checked ? gathered(controls) : undefined),
  };
}

function list({ schema, root, name, required, start, depth }) {
  const rows = h(".controls");
  const controls = new Set();
  const add = (initial) => {
    const item = control(schema.items, root, { name: `${name} item`, initial, depth: depth + 1 });
    const row = h(
      ".item",
      item.element,
      iconButton("close", `Remove from ${name}`, () => (row.remove(), controls.delete(item))),
    );
    controls.add(item);
    rows.append(row);
    return row;
  };
  if (Array.isArray(start)) start.forEach((each) => add(each));
  const more = button("plus", `Add to ${name}`, () =>
    add().querySelector("input, textarea, select")?.focus(),
  );
  const read = () => [...controls].map((each) => each.read()).filter((given) => given !== undefined);
  return {
    parts: [rows, more],
    read: () => (controls.size || required || start?.length ? read() : undefined),
  };
}

/** The options that stay with a run. */
export function runOptions(options = {}, more = {}) {
  const fields = {
    ...more,
    model: ["Model", { type: "string", description: "For agents, such as PROVIDER:MODEL" }],
    max_cost_usd: ["Cost limit in US dollars", { type: "number", minimum: 0 }],
    max_tokens: ["Token limit", { type: "integer", minimum: 0 }],
    no_cache: ["No cache", { type: "boolean", description: "Take no answers from earlier runs" }],
  };
  const controls = Object.entries(fields).map(([key, [name, schema]]) => [
    key,
    control(schema, schema, { name, required: false, initial: options[key] }),
  ]);
  const read = () =>
    Object.fromEntries(Object.entries(gathered(controls)).filter(([, given]) => given !== ""));
  return {
    element: h(
      ".controls",
      controls.map(([, each]) => each.element),
    ),
    read,
  };
}
