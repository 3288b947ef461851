/** Draws the shapes that are not among the labels' tiles: unsaved edits, and the tool's sketch. */

import { cleared } from "./layer.js";
import { classWith, store } from "./store.js";
import { viewport } from "./viewport.js";

/** In CSS pixels. */
const LINE = 2;
const DOT = 4;

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Opened} image
 * @param {Edit[]} edits
 */
export function drawEdits(context, image, edits) {
  enter(context);
  context.rect(0, 0, image.width, image.height);
  context.clip();
  for (const edit of edits) {
    if (!("image" in edit) || edit.image !== image.id || edit.kind === "accept") continue;
    context.globalCompositeOperation = edit.label ? "source-over" : "destination-out";
    context.strokeStyle = context.fillStyle = colourOf(edit.label);
    if (edit.kind === "stroke") {
      const [x, y] = edit.points[edit.points.length - 1];
      context.lineWidth = Math.max(edit.size, 1 / viewport.scale);
      context.stroke(pathOf([[...edit.points, [x + 0.01, y]]])); // or a dab would not show
    } else context.fill(pathOf(edit.kind === "outline" ? edit.rings : [edit.points]), "evenodd");
  }
}

export function drawSketch() {
  const { corners, rings = corners ? [corners] : [], clicks = [], frame } = store.sketch ?? {};
  const context = cleared("sketch");
  const path = pathOf(rings);
  enter(context);
  context.lineWidth = LINE / viewport.scale;
  context.strokeStyle = context.fillStyle = colourOf(store.label);
  context.stroke(path);
  context.globalAlpha = 0.35;
  context.fill(path, "evenodd");
  context.globalAlpha = 1;
  context.strokeStyle = "#fff";
  if (frame) context.strokeRect(frame[0], frame[1], frame[2] - frame[0], frame[3] - frame[1]);
  for (const [x, y, inside] of clicks) {
    context.beginPath();
    context.arc(x, y, DOT / viewport.scale, 0, 2 * Math.PI);
    context.fillStyle = inside ? "#2fd6a3" : "#ff4f4f";
    context.fill();
    context.stroke();
  }
}

/**
 * @param {Point[][]} rings
 * @param {Point} point
 */
export function isWithin(rings, point) {
  const context = new OffscreenCanvas(1, 1).getContext("2d");
  return Boolean(context?.isPointInPath(pathOf(rings), ...point, "evenodd"));
}

/** @param {CanvasRenderingContext2D} context which then takes the image's pixels */
function enter(context) {
  context.scale(devicePixelRatio, devicePixelRatio);
  context.transform(viewport.scale, 0, 0, viewport.scale, viewport.x, viewport.y);
  context.lineCap = context.lineJoin = "round";
}

/** @param {Point[][]} lines */
function pathOf(lines) {
  const path = new Path2D();
  for (const line of lines) {
    path.moveTo(...line[0]);
    for (const point of line) path.lineTo(...point);
  }
  return path;
}

/** @param {string | null} key */
function colourOf(key) {
  return classWith(key)?.colour ?? "#fff";
}
