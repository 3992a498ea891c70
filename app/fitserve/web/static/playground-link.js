// Where the input is kept: in the tab, over a reload, and on request in an address to send on.

const storageKey = (model) => `fitserve-input:${model.name}`;

export const keep = (model, input) => sessionStorage.setItem(storageKey(model), JSON.stringify(input));

/** The row comes after the "#", which a browser sends to no server. */
export function linkTo(model, input) {
  const query = new URLSearchParams({ input: JSON.stringify(input) });
  return new URL(`#${encodeURIComponent(model.name)}?${query}`, location).href;
}

/** The `row` and `threshold` that the address holds, or else the tab. It throws on a broken link. */
export function recall(model, query) {
  const { row = {}, threshold = null } = JSON.parse(
    query.get("input") ?? sessionStorage.getItem(storageKey(model)) ?? "{}",
  );
  return { row: { ...row }, threshold: typeof threshold === "number" ? threshold : null };
}
