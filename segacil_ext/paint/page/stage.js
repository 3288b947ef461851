/** Draws the image, the prediction and the labels, each on a canvas of its own. */

import { colouring } from "./colouring.js";
import { byId, sleep } from "./dom.js";
import { cleared, Layer } from "./layer.js";
import { onSaved } from "./outbox.js";
import { post } from "./server.js";
import { classOf, onUpdate, store, update, VOID } from "./store.js";
import { fit, viewport, visibleBox } from "./viewport.js";

/** @type {{picture: Layer, prediction: Layer, labels: Layer} | null} */
let layers = null;
/** @type {Edit[]} saved, and still drawn here until their tiles have come */
let landing = [];
let frame = 0;
let toldView = "";
let telling = false;

export function setUpStage() {
  onUpdate(() => {
    delete document.body.dataset.settled;
    if (!frame) frame = requestAnimationFrame(draw);
  });
  onSaved((edit) => {
    landing = edit.kind === "stroke" || edit.kind === "polygon" ? [...landing, edit] : [];
    retell();
  });
  addEventListener("focus", retell);
  new ResizeObserver(() => (viewport.fitted ? fit() : update({}))).observe(byId("stage"));
}

/** @param {Point} point */
export function predictedAt(point) {
  return classOf(layers?.prediction.at(point));
}

/** The server predicts for one view, and another tab may have taken it. */
function retell() {
  if (store.state?.prediction?.image !== store.image?.id) toldView = "";
  update({});
}

function draw() {
  frame = 0;
  const { image, state } = store;
  if (!image || !state) {
    layers = null;
    for (const id of ["picture", "prediction", "labels"]) cleared(id);
    return;
  }
  if (layers?.picture.image !== image) {
    layers = {
      picture: new Layer("picture", image),
      prediction: new Layer("prediction", image),
      labels: new Layer("labels", image),
    };
  }
  const style = JSON.stringify(state.classes.map(({ id, colour }) => [id, colour]));
  const parts = state.prediction?.image === image.id ? state.prediction.parts : [];
  const picture = { stamp: () => 0, style: "" };
  const prediction = {
    stamp: (/** @type {Box} */ box) => stampOf(box, parts),
    style: store.mode + style,
    colour: colouring(state.classes, store.mode),
  };
  const labels = {
    // With no stamp, it shows what the starting model knows, which follows the classes.
    stamp: () => state.stamps[image.id] ?? -state.classes.length,
    style,
    colour: colouring(state.classes, "fill"),
  };
  const current = {
    picture: layers.picture.refresh(picture),
    prediction: layers.prediction.refresh(prediction),
    labels: layers.labels.refresh(labels),
  };
  if (current.labels) landing = [];
  layers.picture.draw(picture);
  layers.prediction.draw(prediction);
  const shapes = [...landing, ...store.unsaved, store.drawing];
  const context = layers.labels.draw(labels, JSON.stringify([shapes.length, store.drawing]));
  if (context) drawShapes(context, image, shapes);
  if (current.picture) tellView(image);

  // For whoever drives the page from a program.
  const quiet = !(store.unsaved.length || telling || state.loading || state.following);
  document.body.dataset.shown = current.prediction ? String(stampOf(visibleBox(image), parts)) : "";
  if (quiet && Object.values(current).every(Boolean)) document.body.dataset.settled = "true";
}

/**
 * @param {Box} box
 * @param {[...Box, number][]} parts
 */
function stampOf([left, top, right, bottom], parts) {
  const meeting = parts.filter(
    ([x0, y0, x1, y1]) => x0 < right && left < x1 && y0 < bottom && top < y1,
  );
  return meeting.reduce((sum, part) => sum + part[4], 0) || null;
}

/**
 * Those that the labels' tiles do not have yet.
 * @param {CanvasRenderingContext2D} context
 * @param {Opened} image
 * @param {(Edit | null)[]} shapes
 */
function drawShapes(context, image, shapes) {
  context.scale(devicePixelRatio, devicePixelRatio);
  context.transform(viewport.scale, 0, 0, viewport.scale, viewport.x, viewport.y);
  context.rect(0, 0, image.width, image.height);
  context.clip();
  context.lineCap = context.lineJoin = "round";
  for (const shape of shapes) {
    if (!(shape?.kind === "stroke" || shape?.kind === "polygon") || shape.image !== image.id)
      continue;
    context.globalCompositeOperation = shape.label === VOID ? "destination-out" : "source-over";
    context.strokeStyle = context.fillStyle = classOf(shape.label)?.colour ?? "#fff";
    context.lineWidth =
      shape.kind === "stroke" ? Math.max(shape.size, 1 / viewport.scale) : 2 / viewport.scale;
    context.beginPath();
    for (const [x, y] of shape.points) context.lineTo(x, y);
    const [x, y] = shape.points[shape.points.length - 1];
    context.lineTo(x + 0.01, y); // a dab has no length, and would not show
    context.stroke();
    context.globalAlpha = shape === store.drawing ? 0.35 : 1;
    if (shape.kind === "polygon") context.fill("evenodd");
    context.globalAlpha = 1;
  }
}

/** @param {Opened} image */
async function tellView(image) {
  const [left, top, right, bottom] = visibleBox(image).map(Math.round);
  const look = {
    image: image.id,
    box: [
      [left, top],
      [right, bottom],
    ],
  };
  if (telling || toldView === JSON.stringify(look)) return;
  telling = true;
  try {
    await post("look", look);
    toldView = JSON.stringify(look);
    await sleep(60); // a drag tells only a few of its places
  } catch {
    await sleep(500);
  }
  telling = false;
  update({});
}
