/** What the mouse, a pen, fingers and the wheel do on the stage. */

import { byId, say } from "./dom.js";
import { predictedAt } from "./stage.js";
import { onUpdate, store, update, watch } from "./store.js";
import { TOOLS } from "./tools.js";
import { distance, pan, toImage, viewport, zoom } from "./viewport.js";

/** @type {Point | null} */
let pointer = null;
/** @type {Map<number, Point>} those that are down */
const pressed = new Map();
/** @type {Actions | null} the tool that a press has gone to. With none, a drag pans */
let working = null;
let spaceHeld = false;

export function setUpPointer() {
  const canvas = byId("sketch");
  canvas.addEventListener("pointerdown", press);
  canvas.addEventListener("pointermove", move);
  canvas.addEventListener("pointercancel", cancel);
  canvas.addEventListener("lostpointercapture", release);
  canvas.addEventListener("pointerup", release);
  canvas.addEventListener("pointerleave", () => {
    pointer = null;
    showCursor();
  });
  canvas.addEventListener("dblclick", () => store.tool === "polygon" && TOOLS.polygon.finish?.());
  canvas.addEventListener("contextmenu", (event) => event.preventDefault());
  canvas.addEventListener(
    "wheel",
    (event) => {
      event.preventDefault();
      const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
      zoom(Math.exp(-pixels * (event.ctrlKey ? 0.01 : 0.002)), placeOf(event)); // a pinch sets ctrlKey
    },
    { passive: false },
  );
  watch(
    () => [store.tool, store.image?.id],
    () => {
      const last = store.sketch?.stroke?.points.at(-1);
      if (last) working?.release?.(last);
      abandon();
    },
  );
  onUpdate(showCursor);
}

export function isOverStage() {
  return pointer !== null;
}

/** @param {boolean} held */
export function holdSpace(held) {
  spaceHeld = held;
  showCursor();
}

export function abandon() {
  if (working) pressed.clear();
  working = null;
  update({ sketch: null });
}

/** @param {PointerEvent} event */
function press(event) {
  if (!store.image) return;
  if (document.activeElement instanceof HTMLElement) document.activeElement.blur();
  byId("sketch").setPointerCapture(event.pointerId);
  pointer = placeOf(event);
  pressed.set(event.pointerId, pointer);
  if (pressed.size > 1) return cancel();
  working = event.button === 0 && store.tool !== "pan" && !spaceHeld ? TOOLS[store.tool] : null;
  working?.press?.(inImage(pointer));
}

/** @param {PointerEvent} event */
function move(event) {
  const before = [...pressed.values()];
  pointer = placeOf(event);
  if (pressed.has(event.pointerId)) pressed.set(event.pointerId, pointer);
  if (pressed.size && !working) return drag(before, [...pressed.values()]);
  const events = [...(event.getCoalescedEvents?.() ?? []), event];
  if (store.image) TOOLS[store.tool].move?.(events.map((one) => inImage(placeOf(one))));
  if (store.sketch) update({});
  else showCursor();
}

/** @param {PointerEvent} event */
function release(event) {
  const [place, tool] = [pressed.get(event.pointerId), working];
  if (!place) return;
  pressed.delete(event.pointerId);
  working = null;
  tool?.release?.(inImage(place), event);
}

function cancel() {
  working?.cancel?.();
  working = null;
}

/**
 * One pointer pans, and two pinch as well.
 * @param {Point[]} before
 * @param {Point[]} now
 */
function drag(before, now) {
  const [from, to] = [before, now].map(([a, b = a]) => ({
    middle: /** @type {Point} */ ([(a[0] + b[0]) / 2, (a[1] + b[1]) / 2]),
    span: Math.max(distance(a, b), 1),
  }));
  pan(to.middle[0] - from.middle[0], to.middle[1] - from.middle[1]);
  if (now.length > 1) zoom(to.span / from.span, to.middle);
}

function showCursor() {
  const panning = store.tool === "pan" || spaceHeld;
  const ring = byId("ring");
  byId("stage").classList.toggle("panning", panning);
  ring.hidden = !(pointer && store.image) || panning || !["brush", "eraser"].includes(store.tool);
  if (!pointer || !store.image) return say("under", "");
  const side = `${store.size * viewport.scale}px`;
  Object.assign(ring.style, {
    left: `${pointer[0]}px`,
    top: `${pointer[1]}px`,
    width: side,
    height: side,
  });
  const point = toImage(pointer);
  say("under", `${point.map(Math.floor).join(", ")} ${predictedAt(point)?.name ?? ""}`);
}

/**
 * @param {MouseEvent} event
 * @returns {Point}
 */
function placeOf(event) {
  const { left, top } = byId("stage").getBoundingClientRect();
  return [event.clientX - left, event.clientY - top];
}

/**
 * @param {Point} place
 * @returns {Point} to a hundredth of a pixel, which keeps requests short
 */
function inImage(place) {
  const [x, y] = toImage(place).map((value) => Math.round(value * 100) / 100);
  return [x, y];
}
