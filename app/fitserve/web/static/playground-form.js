// The form: a control for each of a model's features, with the server's remarks beside it.

import { aside, byId, element, render, withAttributes } from "./dom.js";
import { amount, isExtreme } from "./wording.js";

const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const GROUPED = /^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/;
const range = (low, high) => `${low}\u00a0to\u00a0${high}`;
const tidy = (number) => Number(number.toPrecision(12));

let fields = [];

const fieldAt = (node) => fields.find(({ input }) => input.closest(".field").contains(node));

export const formRow = () => Object.fromEntries(fields.map(({ name, read }) => [name, read()]));

/** Show the row, and the example for what it lacks. A field that is there already keeps its caret. */
export function fillForm(model, row = {}) {
  const values = new Map([...Object.entries(model.example), ...Object.entries(row)]);
  const focused = fieldAt(document.activeElement)?.name;
  const roles = new Map(Object.entries(model.about.fields));
  const made = model.features.map((feature, position) => {
    const [id, value] = [`field-${position}`, values.get(feature.name) ?? null];
    const kind = feature.name === model.forecast?.time ? choice(model.forecast.periods) : CONTROLS[feature.type];
    return { feature, id, value, role: roles.get(feature.name), ...kind(feature, value, id) };
  });
  render(byId("fields"), ...made.map(box));
  fields = made.map(({ feature: { name }, id, value, read, write = (input) => (input.value = value ?? "") }) => {
    const input = byId(id);
    if (read(input) !== value) write(input);
    return { name, input, read: () => read(input), note: byId(`${id}-note`) };
  });
  fields.forEach(moveSlider);
  fields.find(({ name }) => name === focused)?.input.focus({ preventScroll: true }); // It may be of a new kind.
}

/** Put each remark beside its field, and return the problems that belong to none. */
export function showRemarks(problems, remarks) {
  for (const { name, input, note } of fields) {
    const problem = problems.find(({ loc }) => loc[1] === name);
    const warning = remarks.find(({ field }) => field === name);
    render(note, problem?.msg ?? warning?.message);
    note.className = problem ? "problem" : "warning";
    input.ariaInvalid = Boolean(problem);
  }
  return problems.filter(({ loc }) => !fields.some(({ name }) => name === loc[1]));
}

function box({ feature, id, role = "", input, extra = "", hint }) {
  const hints = [feature.description, hint, feature.unit, feature.nullable && "optional"].filter(Boolean);
  withAttributes(input, { id, "aria-describedby": `${id}-role ${id}-hint ${id}-note` }).key = "input";
  return element(
    "div",
    { key: feature.name, className: `field ${feature.type}` },
    element("label", { htmlFor: id }, feature.name),
    element("div", { className: "control" }, input, extra),
    Object.assign(aside(hints.join(" · ")), { id: `${id}-hint` }),
    element("p", { id: `${id}-role`, className: "role" }, role),
    element("p", { id: `${id}-note`, ariaLive: "polite" }),
  );
}

// Each kind of control gives its `input` and how to `read` it, and may give an `extra`, a `hint` and how to `write` it.

// A text box, because type="number" would turn a slip of the finger into an empty value.
function number(feature) {
  const [low, high] = feature.training_range;
  const fine = 10 ** Math.floor(Math.log10((high - low || 1) / 20));
  const step = feature.type === "integer" ? Math.max(fine, 1) : fine;
  const read = (input) => {
    const typed = input.value.trim();
    let text = typed.replaceAll("−", "-");
    // In a column of small numbers, the comma of 1,613 is more likely a decimal one.
    if (Math.max(high, -low) >= 1000 && GROUPED.test(text)) text = text.replaceAll(",", "");
    return NUMBER.test(text) && Number.isFinite(Number(text)) ? Number(text) : typed || null;
  };
  // The slider is for pointers. The arrow keys do its work in the box, which saves a tab stop.
  const min = tidy(Math.ceil(tidy(low / step)) * step);
  return {
    input: element("input", { inputMode: low < 0 ? "text" : "decimal" }),
    read,
    extra: element("input", { type: "range", tabIndex: -1, ariaHidden: "true", step, min, max: high }),
    hint: range(end(low, "ceil"), end(high, "floor")),
  };
}

/** An end of the training range, rounded inwards so that it is short. A year gets no comma. */
function end(value, roundingMode) {
  const digits = { maximumSignificantDigits: 6, maximumFractionDigits: 0, roundingMode };
  const notation = isExtreme(value) ? "scientific" : "standard";
  return value.toLocaleString("en", { ...digits, notation, roundingPriority: "morePrecision", useGrouping: "min2" });
}

const choice = (choices) => (feature, value) => {
  // A link may hold a value that is no choice. It is kept, for the server to judge.
  const values = [...new Set([...choices, value, ...(feature.nullable ? [null] : [])])];
  const options = values.map((each) => element("option", { key: JSON.stringify(each) }, String(each ?? "(missing)")));
  return {
    input: element("select", {}, ...options),
    read: (input) => values[input.selectedIndex],
    write: (input) => (input.selectedIndex = values.indexOf(value)),
  };
};

function category(feature, value, id) {
  const allShown = feature.categories.length === feature.category_count;
  if (feature.closed && allShown) return choice(feature.categories)(feature, value);
  const listed = feature.categories.length || "none";
  return {
    input: withAttributes(element("input", { spellcheck: false }), { list: `${id}-list` }),
    read: (input) => input.value || null,
    extra: element("datalist", { id: `${id}-list` }, ...feature.categories.map((value) => element("option", { value }))),
    hint: `${amount(feature.category_count)} known values${allShown ? "" : `, ${listed} listed`}`,
  };
}

const trimmed = (input) => input.value.trim() || null;

const CONTROLS = {
  number,
  integer: number,
  boolean: choice([true, false]),
  category,
  key: () => ({ input: element("input", { spellcheck: false }), read: trimmed }),
  date: (feature) => ({ input: element("input", { placeholder: "YYYY-MM-DD" }), read: trimmed, hint: range(...feature.training_range) }),
  text: () => ({ input: element("textarea", { rows: 5, dir: "auto" }), read: (input) => input.value }),
};

const sliderOf = ({ input }) => input.parentElement.querySelector("[type=range]");

function moveSlider(field) {
  const [slider, value] = [sliderOf(field), field.read()];
  if (slider) slider.value = typeof value === "number" ? value : slider.min;
}

byId("fields").addEventListener("input", ({ target }) => {
  const field = fieldAt(target);
  if (target === field.input) moveSlider(field);
  else field.input.value = tidy(target.valueAsNumber);
});
byId("fields").addEventListener("keydown", (event) => {
  const [field, direction] = [fieldAt(event.target), { ArrowUp: 1, ArrowDown: -1 }[event.key]];
  const [slider, value] = [sliderOf(field), field.read()];
  if (!slider || !direction || typeof value === "string") return;
  event.preventDefault();
  field.input.value = value === null ? slider.min : tidy(value + direction * slider.step);
  field.input.dispatchEvent(new Event("input", { bubbles: true }));
});
