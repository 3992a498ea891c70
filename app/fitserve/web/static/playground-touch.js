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
