// Sliders under a finger. A browser moves one at once, before it knows that the finger means to scroll,
// so each is held still until the finger has tapped it or moved sideways.

const SLACK = 8; // Pixels that a finger may stray.
const THUMB = 16;

let held = null;

function hold({ target, touches: [{ clientX, clientY }] }) {
  held = target.type === "range" ? { slider: target, value: target.value, clientX, clientY, scrollY, isTap: true } : null;
}

function follow({ touches: [{ clientX, clientY }] }) {
  if (!held) return;
  const [across, down] = [Math.abs(clientX - held.clientX), Math.abs(clientY - held.clientY)];
  if (down > SLACK) held.isTap = false;
  else if (across > SLACK && held.isTap) held = null;
}

function lift({ type }) {
  const touch = held;
  held = null;
  if (type !== "touchend" || !touch?.isTap || touch.scrollY !== scrollY) return;
  const { slider, clientX } = touch;
  const { left, width } = slider.getBoundingClientRect();
  const [min, max] = [Number(slider.min), Number(slider.max)];
  slider.value = min + ((max - min) * (clientX - left - THUMB / 2)) / (width - THUMB);
  slider.dispatchEvent(new Event("input", { bubbles: true }));
}

function undo(event) {
  if (event.target !== held?.slider) return;
  held.slider.value = held.value;
  event.stopPropagation();
}

const LISTENERS = { touchstart: hold, touchmove: follow, touchend: lift, touchcancel: lift, input: undo };
for (const [type, listener] of Object.entries(LISTENERS)) addEventListener(type, listener, { capture: true, passive: true });
