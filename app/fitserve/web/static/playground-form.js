// The form: a control for each of a model's features, with the server's remarks beside it.

import { amount, element } from "./dom.js";

const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const GROUPED = /^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/;
const range = (low, high) => `${low}\u00a0to\u00a0${high}`;

export class RowForm {
  constructor(container, model, row = {}) {
    const values = new Map([...Object.entries(model.example), ...Object.entries(row)]);
    this.fields = model.features.map((feature, position) =>
      field(feature, control(model, feature), `field-${position}`, values.get(feature.name) ?? null),
    );
    container.replaceChildren(...this.fields.map(({ box }) => box));
  }

  get row() {
    return Object.fromEntries(this.fields.map(({ name, read }) => [name, read()]));
  }

  /** Put each remark beside its field, and return the problems that belong to none. */
  remark(problems, remarks) {
    for (const { name, input, note } of this.fields) {
      const problem = problems.find(({ loc }) => loc[1] === name);
      const warning = remarks.find(({ field }) => field === name);
      note.textContent = problem?.msg ?? warning?.message ?? "";
      note.className = problem ? "problem" : "warning";
      input.ariaInvalid = Boolean(problem);
    }
    return problems.filter(({ loc }) => !this.fields.some(({ name }) => name === loc[1]));
  }
}

function control({ forecast }, feature) {
  if (feature.name === forecast?.time) return (...given) => choice(forecast.periods, ...given);
  return CONTROLS[feature.type];
}

function field(feature, control, id, value) {
  const { input, read, extra = "", hint = "" } = control(feature, value, id);
  input.id = id;
  input.setAttribute("aria-describedby", `${id}-hint ${id}-note`);
  const hints = [feature.description, hint, feature.unit, feature.nullable && "optional"].filter(Boolean);
  const note = element("p", { id: `${id}-note`, ariaLive: "polite" });
  const box = element(
    "div",
    { className: `field ${feature.type}` },
    element("label", { htmlFor: id }, feature.name),
    element("div", { className: "control" }, input, extra),
    element("p", { id: `${id}-hint`, className: "aside" }, hints.join(" · ")),
    note,
  );
  return { name: feature.name, box, input, note, read };
}

// A text box, because type="number" would turn a slip of the finger into an empty value.
function number(feature, value) {
  const [low, high] = feature.training_range;
  const fine = 10 ** Math.floor(Math.log10((high - low || 1) / 20));
  const step = feature.type === "integer" ? Math.max(fine, 1) : fine;
  const tidy = (number) => Number(number.toPrecision(12));
  const input = element("input", { value: value ?? "", inputMode: low < 0 ? "text" : "decimal" });
  const read = () => {
    const typed = input.value.trim();
    let text = typed.replaceAll("−", "-");
    // In a column of small numbers, the comma of 1,613 is more likely a decimal one.
    if (Math.max(high, -low) >= 1000 && GROUPED.test(text)) text = text.replaceAll(",", "");
    return NUMBER.test(text) && Number.isFinite(Number(text)) ? Number(text) : typed || null;
  };

  // The slider is for pointers. The arrow keys do its work in the box, which saves a tab stop.
  const slider = element("input", { type: "range", tabIndex: -1, ariaHidden: "true", step });
  slider.min = tidy(Math.ceil(tidy(low / step)) * step);
  slider.max = high;
  ignoreScrolling(slider);
  const follow = () => (slider.value = typeof read() === "number" ? read() : low);
  follow();
  input.addEventListener("input", follow);
  slider.addEventListener("input", () => (input.value = tidy(slider.valueAsNumber)));
  input.addEventListener("keydown", (event) => {
    const direction = { ArrowUp: 1, ArrowDown: -1 }[event.key];
    if (!direction || typeof read() === "string") return;
    event.preventDefault();
    input.value = tidy(read() === null ? low : read() + direction * step);
    input.dispatchEvent(new Event("input", { bubbles: true }));
  });
  return { input, read, extra: slider, hint: range(end(low, "ceil"), end(high, "floor")) };
}

/** An end of the training range, rounded inwards so that it is short. */
function end(value, roundingMode) {
  const extreme = Math.abs(value) >= 1e15 || (value !== 0 && Math.abs(value) < 1e-5);
  const digits = { maximumSignificantDigits: 6, maximumFractionDigits: 0, roundingMode };
  const style = extreme ? { notation: "scientific" } : {};
  return value.toLocaleString("en", { ...digits, ...style, roundingPriority: "morePrecision" });
}

// A slider jumps to a finger at once, before the browser knows that the finger means to scroll.

const SIDEWAYS = 8; // Pixels.

/** Holds the slider still under a finger until that moves sideways. Call it before adding listeners. */
export function ignoreScrolling(slider) {
  let held = null;
  const hold = ({ touches: [{ clientX, clientY }] }) => (held = { clientX, clientY, value: slider.value });
  const follow = ({ touches: [{ clientX, clientY }] }) => {
    const needed = held && Math.max(SIDEWAYS, Math.abs(clientY - held.clientY));
    if (held && Math.abs(clientX - held.clientX) > needed) held = null;
  };
  slider.addEventListener("touchstart", hold, { passive: true });
  slider.addEventListener("touchmove", follow, { passive: true });
  for (const type of ["touchend", "touchcancel"]) slider.addEventListener(type, () => (held = null));
  slider.addEventListener("input", (event) => {
    if (!held) return;
    slider.value = held.value;
    event.stopImmediatePropagation();
  });
}

function choice(choices, feature, value) {
  // A link may hold a value that is no choice. It is kept, for the server to judge.
  const values = [...new Set([...choices, value, ...(feature.nullable ? [null] : [])])];
  const options = values.map((each) => element("option", {}, String(each ?? "(missing)")));
  const input = element("select", {}, ...options);
  input.selectedIndex = values.indexOf(value);
  return { input, read: () => values[input.selectedIndex] };
}

function category(feature, value, id) {
  const allShown = feature.categories.length === feature.category_count;
  if (feature.closed && allShown) return choice(feature.categories, feature, value);
  const listed = feature.categories.length || "none";
  const options = feature.categories.map((value) => element("option", { value }));
  const input = element("input", { value: value ?? "", spellcheck: false });
  input.setAttribute("list", `${id}-list`);
  return {
    input,
    read: () => input.value || null,
    extra: element("datalist", { id: `${id}-list` }, ...options),
    hint: `${amount(feature.category_count)} known values${allShown ? "" : `, ${listed} listed`}`,
  };
}

function key(_feature, value) {
  const input = element("input", { value: value ?? "", spellcheck: false });
  return { input, read: () => input.value.trim() || null, hint: "a key of the model's lookup table" };
}

function date(feature, value) {
  const input = element("input", { value: value ?? "", placeholder: "YYYY-MM-DD" });
  const hint = range(...feature.training_range);
  return { input, read: () => input.value.trim() || null, hint };
}

function text(_feature, value) {
  const input = element("textarea", { value: value ?? "", rows: 5, dir: "auto" });
  return { input, read: () => input.value };
}

const boolean = (feature, value) => choice([true, false], feature, value);

const CONTROLS = { number, integer: number, boolean, category, key, date, text };
