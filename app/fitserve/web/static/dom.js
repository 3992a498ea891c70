// Building elements and writing numbers. Strings only ever become text nodes, never markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** A share, never rounded to none or all when it is neither. */
export function percent(share) {
  if (share > 0 && share < 0.0005) return "<0.1%";
  if (share >= 0.9995 && share < 1) return ">99.9%";
  return `${(100 * share).toFixed(1)}%`;
}

export function amount(value, digits = 3, signDisplay = "negative") {
  const size = Math.abs(value);
  const extreme = size >= 1e15 || (size > 0 && size < 1e-5);
  const precision = size >= 10 ** digits && !extreme
    ? { maximumFractionDigits: 0 }
    : { maximumSignificantDigits: digits };
  const notation = extreme ? "scientific" : "standard";
  return value.toLocaleString("en", { ...precision, notation, signDisplay }).replace("-", "−");
}

/** Writes numbers with the same decimals: as many as give the largest of them three digits. */
export function scaledTo(largest) {
  const decimals = 2 - Math.floor(Math.log10(Math.abs(largest) || 1));
  return (value, signDisplay = "negative") => {
    if (decimals > 6 || decimals < -12) return amount(value, 3, signDisplay);
    const places = Math.max(decimals, 0);
    const options = { minimumFractionDigits: places, maximumFractionDigits: places, signDisplay };
    return value.toLocaleString("en", options).replace("-", "−");
  };
}
