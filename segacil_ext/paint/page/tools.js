/** How each tool turns the pointer's points into an edit. */

import { hasClass } from "./classes.js";
import { toast } from "./dom.js";
import { marking, send } from "./outbox.js";
import { outlining } from "./outlining.js";
import { predictedAt, seenAround } from "./stage.js";
import { store, update } from "./store.js";
import { distance, viewport } from "./viewport.js";

/** The server's limit. A longer stroke goes as several. */
const MOST_POINTS = 2000;
/** A click this near to a polygon's first corner closes it, in CSS pixels. */
const CLOSING = 9;

const drop = () => update({ sketch: null });

/** @type {Actions} */
const brush = {
  press(point) {
    const erases = store.tool === "eraser";
    if (!(erases || hasClass())) return;
    const own = { label: erases ? null : store.label, size: store.size, points: [point] };
    update({ sketch: { stroke: { kind: "stroke", ...marking(), ...own } }, labelsShown: true });
  },
  move(points) {
    const stroke = store.sketch?.stroke;
    if (stroke) for (const point of points) extend(stroke, point);
  },
  release(point) {
    const stroke = store.sketch?.stroke;
    if (stroke) send({ ...stroke, points: [...stroke.points, point] });
    drop();
  },
  cancel: drop,
  back: drop,
};

/** @type {Actions} */
const polygon = {
  move(points) {
    store.sketch?.corners?.splice(-1, 1, ...points.slice(-1));
  },
  release(point) {
    const corners = store.sketch?.corners?.slice(0, -1) ?? [];
    const closes = corners.length >= 3 && distance(point, corners[0]) * viewport.scale < CLOSING;
    if (closes) polygon.finish?.();
    else update({ sketch: { corners: [...corners, point, point] } });
  },
  finish() {
    const points = store.sketch?.corners?.slice(0, -1) ?? [];
    if (points.length < 3 || !hasClass()) return;
    send({ kind: "polygon", ...marking(), points });
    update({ sketch: null, labelsShown: true });
  },
  back() {
    const corners = store.sketch?.corners?.toSpliced(-2, 1) ?? [];
    update({ sketch: corners.length > 1 ? { corners } : null });
  },
};

/** @type {Actions} */
const accept = {
  release(point) {
    const [predicted, seen] = [predictedAt(point), seenAround(point)];
    if (!seen) return toast("Show the prediction's classes, to see what you accept");
    if (!predicted) return toast("There is no prediction there to accept");
    send({ kind: "accept", ...marking(), label: predicted.key, ...seen });
    update({ labelsShown: true });
  },
};

/** @type {Record<Tool, Actions>} */
export const TOOLS = { brush, eraser: brush, polygon, object: outlining, accept, pan: {} };

/**
 * @param {Stroke} stroke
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
