/** Draws the image, the prediction and the labels, each on a canvas of its own. */

import { colouring } from "./colouring.js";
import { byId, sleep } from "./dom.js";
import { cleared, Layer } from "./layer.js";
import { onSaved } from "./outbox.js";
import { post } from "./server.js";
import { drawEdits, drawSketch } from "./sketching.js";
import { onUpdate, store, update } from "./store.js";
import { fit, viewport, visibleBox } from "./viewport.js";

/** @type {{picture: Layer, prediction: Layer, labels: Layer} | null} */
let layers = null;
/** @type {Edit[]} saved, and still drawn here until their tiles have come */
let landing = [];
/** @type {Part[]} of the prediction, as they are on the screen */
let shown = [];
let frame = 0;
let sketched = "";
let toldView = "";
let telling = false;

export function setUpStage() {
  onUpdate(() => {
    delete document.body.dataset.settled;
    if (!frame) frame = requestAnimationFrame(draw);
  });
  onSaved((edit) => {
    landing = "image" in edit ? [...landing, edit] : [];
    retell();
  });
  addEventListener("focus", retell);
  new ResizeObserver(() => (viewport.fitted ? fit() : update({}))).observe(byId("stage"));
}

/** @param {Point} point */
export function predictedAt(point) {
  const label = layers?.prediction.at(point);
  return store.state?.classes.find(({ id }) => id === label);
}

/**
 * What the user sees of the prediction's classes, if anything.
 * @param {Point} point
 */
export function seenAround(point) {
  const isClear = Number(byId("prediction").style.opacity) === 0;
  if (!layers || isClear || store.mode === "unsure") return null;
  const [left, top, right, bottom] = visibleBox(layers.picture.image);
  const [x, y] = layers.prediction.sampled(point);
  /** @type {Box} */
  const box = [Math.min(left, x), Math.min(top, y), right, bottom];
  return { point: /** @type {Point} */ ([x, y]), box, parts: meeting(box, shown) };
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
    for (const id of ["picture", "prediction", "labels", "sketch"]) cleared(id);
    return;
  }
  const query = `planes=${store.planes}`;
  if (layers?.picture.image !== image || layers.picture.query !== query) {
    toldView = "";
    layers = {
      picture: new Layer("picture", image, query),
      prediction: new Layer("prediction", image),
      labels: new Layer("labels", image),
    };
  }
  const style = JSON.stringify(state.classes.map(({ id, colour }) => [id, colour]));
  const { parts = [], objects } = state.prediction?.image === image.id ? state.prediction : {};
  const picture = { stamp: () => 0, style: "" };
  const prediction = {
    stamp: (/** @type {Box} */ box) => stampOf(box, parts, objects?.stamp),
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
  shown = current.prediction ? parts : [];
  layers.picture.draw(picture);
  layers.prediction.draw(prediction);
  const stroke = store.sketch?.stroke;
  const edits = [...landing, ...store.unsaved, ...(stroke ? [stroke] : [])];
  const context = layers.labels.draw(labels, JSON.stringify([edits.length, stroke]));
  if (context) drawEdits(context, image, edits);
  const sketch = JSON.stringify(!stroke && store.sketch && [store.sketch, store.label, viewport]);
  if (sketch !== sketched) drawSketch();
  sketched = sketch;
  if (current.picture) tellView(image);

  // For whoever drives the page from a program.
  const busy = telling || state.loading || state.following || store.outliner.busy;
  document.body.dataset.shown = current.prediction ? String(stampOf(visibleBox(image), parts)) : "";
  if (!(busy || store.unsaved.length) && Object.values(current).every(Boolean))
    document.body.dataset.settled = "true";
}

/**
 * @param {Box} box
 * @param {Part[]} parts
 */
function meeting([left, top, right, bottom], parts) {
  return parts.filter(([x0, y0, x1, y1]) => x0 < right && left < x1 && y0 < bottom && top < y1);
}

/**
 * @param {Box} box
 * @param {Part[]} parts
 * @param {number} [counted] the stamp of the objects
 */
function stampOf(box, parts, counted = 0) {
  const own = meeting(box, parts);
  return own.length ? own.reduce((sum, part) => sum + part[4], counted) : null;
}

/** @param {Opened} image */
async function tellView(image) {
  const box = visibleBox(image).map(Math.round);
  const look = { image: image.id, box, objects: store.mode === "objects" };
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
