// Building elements, and showing them without disturbing the reader. Strings only ever become text
// nodes, never markup.

export const byId = (id) => document.getElementById(id);

/** A `key` among the properties tells `render` which of its siblings it is. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function withAttributes(made, attributes) {
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

export const paragraph = (...parts) => element("p", {}, ...parts);
export const aside = (...parts) => element("p", { className: "aside" }, ...parts);
export const code = (text) => element("code", {}, text);

/** A text that stays the same is not read out again, and stays selected. */
export const setText = (id, text) => render(byId(id), text);

/**
 * Give the parent these children by changing those that it has, so that whatever is open, focused,
 * typed, selected or scrolled stays so. A kept element takes on attributes, and not listeners.
 */
export function render(parent, ...children) {
  const focused = document.activeElement;
  reconcile(parent, children.filter(Boolean).map((child) => (child instanceof Node ? child : new Text(child))));
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true }); // It was moved.
}

const identity = (node) => `${node.nodeName} ${node.key ?? node.id ?? ""}`;

function reconcile(parent, wanted) {
  const spare = Map.groupBy(parent.childNodes, identity);
  const nodes = wanted.map((node) => {
    const kept = spare.get(identity(node))?.shift();
    return kept ? change(kept, node) : node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function change(kept, node) {
  if (kept instanceof Text) {
    if (kept.data !== node.data) kept.data = node.data;
    return kept;
  }
  for (const name of kept.getAttributeNames()) if (!node.hasAttribute(name)) kept.removeAttribute(name);
  for (const { name, value } of node.attributes) if (kept.getAttribute(name) !== value) kept.setAttribute(name, value);
  reconcile(kept, [...node.childNodes]);
  return kept;
}
