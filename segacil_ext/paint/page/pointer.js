/** What the mouse, a pen and the wheel do on the stage. */

import { byId, say, toast } from "./dom.js";
import { send } from "./outbox.js";
import { predictedAt } from "./stage.js";
import { onUpdate, store, update, VOID, watch } from "./store.js";
import { pan, toImage, viewport, zoom } from "./viewport.js";

/** The server's limit. A longer stroke goes as several. */
const MOST_POINTS = 2000;
/** A click this near to a polygon's first corner closes it, in CSS pixels. */
const CLOSING = 9;

/** @type {Point | null} */
let pointer = null;
let dragging = false;
let spaceHeld = false;

export function setUpPointer() {
  const canvas = byId("labels");
  canvas.addEventListener("pointerdown", press);
  canvas.addEventListener("pointermove", move);
  canvas.addEventListener("lostpointercapture", release);
  canvas.addEventListener("pointerup", release);
  canvas.addEventListener("pointerleave", () => {
    pointer = null;
    showCursor();
  });
  canvas.addEventListener("dblclick", closePolygon);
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
    () => (store.drawing?.kind === "stroke" ? release() : abandon()),
  );
  onUpdate(showCursor);
}

/** @param {boolean} held */
export function holdSpace(held) {
  spaceHeld = held;
  showCursor();
}

export function abandon() {
  update({ drawing: null });
}

export function closePolygon() {
  const shape = store.drawing;
  if (shape?.kind !== "polygon") return;
  const points = shape.points.slice(0, -1); // the last one follows the pointer
  if (points.length >= 3) send({ ...shape, points });
  abandon();
}

/** @param {PointerEvent} event */
function press(event) {
  const { image, tool, label, size } = store;
  if (!image || !event.isPrimary) return;
  if (document.activeElement instanceof HTMLElement) document.activeElement.blur();
  byId("labels").setPointerCapture(event.pointerId);
  pointer = placeOf(event);
  const point = inImage(pointer);
  if (event.button !== 0 || tool === "pan" || spaceHeld) dragging = true;
  else if (tool === "accept") accept(image.id, point);
  else if (tool === "polygon") addCorner(image.id, point);
  else {
    const own = tool === "eraser" ? VOID : label;
    update({ drawing: { kind: "stroke", image: image.id, label: own, size, points: [point] } });
  }
}

/** @param {PointerEvent} event */
function move(event) {
  if (!event.isPrimary) return;
  const [x, y] = placeOf(event);
  if (dragging && pointer) pan(x - pointer[0], y - pointer[1]);
  pointer = [x, y];
  const shape = store.drawing;
  if (shape?.kind === "polygon") shape.points[shape.points.length - 1] = inImage(pointer);
  if (shape?.kind === "stroke") {
    for (const part of [...(event.getCoalescedEvents?.() ?? []), event])
      extend(shape, inImage(placeOf(part)));
  }
  if (shape) update({});
  else showCursor();
}

function release() {
  dragging = false;
  const shape = store.drawing;
  if (shape?.kind !== "stroke") return;
  send(pointer ? { ...shape, points: [...shape.points, inImage(pointer)] } : shape);
  abandon();
}

/**
 * @param {Shape & {kind: "stroke"}} stroke
 * @param {Point} point
 */
function extend(stroke, point) {
  if (distance(point, stroke.points[stroke.points.length - 1]) < Math.max(1, stroke.size / 8))
    return;
  stroke.points.push(point);
  if (stroke.points.length === MOST_POINTS - 1) {
    send({ ...stroke });
    stroke.points = [point];
  }
}

/**
 * @param {number} image
 * @param {Point} point
 */
function addCorner(image, point) {
  const points = store.drawing?.points.slice(0, -1) ?? [];
  const closes = points.length >= 3 && distance(point, points[0]) * viewport.scale < CLOSING;
  if (closes) closePolygon();
  else
    update({
      drawing: { kind: "polygon", image, label: store.label, points: [...points, point, point] },
    });
}

/**
 * @param {number} image
 * @param {Point} point
 */
function accept(image, point) {
  const predicted = predictedAt(point);
  if (predicted) send({ kind: "accept", image, label: predicted.id, point });
  else toast("There is no prediction there to accept");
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

/**
 * @param {Point} a
 * @param {Point} b
 */
function distance(a, b) {
  return Math.hypot(a[0] - b[0], a[1] - b[1]);
}
