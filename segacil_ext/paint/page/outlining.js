/** The object tool. Clicks and a box are hints, from which the server proposes an outline. */

import { hasClass } from "./classes.js";
import { marking, send } from "./outbox.js";
import { post } from "./server.js";
import { isWithin } from "./sketching.js";
import { onUpdate, store, update, watch } from "./store.js";
import { distance, viewport, visibleBox } from "./viewport.js";

/** A press that moves further draws a box, in CSS pixels. */
const DRAG = 5;
/** For which a view stands still before it is made ready, in milliseconds. */
const REST = 300;

/** @type {Point | null} */
let start = null;
/** @type {Sketch | null} as it was at the press */
let before = null;
/** The questions, which are asked one at a time. */
let asking = Promise.resolve();
let open = 0;
let timer = 0;

/** @type {Actions} */
export const outlining = {
  press(point) {
    [start, before] = [point, store.sketch];
  },
  move(points) {
    const frame = frameTo(points[points.length - 1]);
    if (frame) update({ sketch: { frame } });
  },
  release(point, event) {
    const [frame, { clicks = [], rings = [], frame: earlier = null } = {}] = [
      frameTo(point),
      store.sketch ?? undefined,
    ];
    const cuts = event?.shiftKey || isWithin(rings, point);
    start = null;
    if (frame) propose({ frame, clicks: [] });
    else propose({ frame: earlier, clicks: [...clicks, [...point, !cuts]] });
  },
  cancel() {
    start = null;
    update({ sketch: before });
  },
  async finish() {
    const sketch = store.sketch;
    await asking;
    if (sketch !== store.sketch || !sketch?.rings?.length || !hasClass()) return;
    send({ kind: "outline", ...marking(), rings: sketch.rings });
    update({ sketch: null, labelsShown: true });
  },
  back() {
    const { clicks = [], frame = null } = store.sketch ?? {};
    if (clicks.length + Number(Boolean(frame)) > 1) propose({ frame, clicks: clicks.slice(0, -1) });
    else update({ sketch: null });
  },
};

export function setUpOutlining() {
  watch(
    () => store.tool === "object" && view(),
    (wanted) => {
      clearTimeout(timer);
      timer = wanted ? setTimeout(prepare, REST) : 0;
      showProgress();
    },
  );
  onUpdate(() => {
    if (!store.image || store.tool !== "object") start = null;
  });
}

function prepare() {
  const wanted = JSON.stringify(view());
  timer = 0;
  ask({ clicks: [], frame: null }, () => wanted === JSON.stringify(view()));
}

/** @param {Hints} hints */
function propose(hints) {
  const sketch = { ...hints, rings: store.sketch?.rings };
  update({ sketch });
  ask(hints, () => sketch === store.sketch, sketch);
}

/**
 * @param {Hints} hints
 * @param {() => boolean} isWanted still, when its turn comes
 * @param {Sketch} [sketch] that takes the answer
 */
function ask(hints, isWanted, sketch = {}) {
  open++;
  showProgress();
  asking = asking.then(async () => {
    let fault = "";
    try {
      if (isWanted()) sketch.rings = (await post("outline", { ...view(), ...hints })).rings;
    } catch (error) {
      [fault, sketch.rings] = [/** @type {Error} */ (error).message, []];
    }
    open--;
    showProgress(fault);
  });
}

function showProgress(fault = "") {
  update({ outliner: { busy: Boolean(open || timer), fault } });
}

function view() {
  const { image, planes } = store;
  return image && { image: image.id, box: visibleBox(image).map(Math.round), planes };
}

/**
 * @param {Point} end
 * @returns {Box | null}
 */
function frameTo(end) {
  if (!start || distance(start, end) * viewport.scale < DRAG) return null;
  const [[x0, y0], [x1, y1]] = [start, end];
  return [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];
}
