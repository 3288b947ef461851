/** The toolbar, and the settings of the view. */

import { byId, make, say } from "./dom.js";
import { send, steps } from "./outbox.js";
import { onUpdate, store, update, watch } from "./store.js";
import { TOOLS } from "./tools.js";
import { clamp, fit, viewport } from "./viewport.js";

const WIDEST = 2000;
/** The slider's 100 steps reach this size, each by the same factor. */
const SLIDER_TOP = 300;

/** @param {string} id */
const input = (id) => byId(id, HTMLInputElement);

export function setUpControls() {
  for (const name of /** @type {const} */ (["tool", "mode"])) {
    for (const button of document.querySelectorAll(`[data-${name}]`)) {
      const value = button.getAttribute(`data-${name}`);
      button.addEventListener("click", () => update({ [name]: value }));
      watch(
        () => store[name],
        (now) => {
          button.ariaPressed = String(now === value);
        },
      );
    }
  }
  for (const button of document.querySelectorAll("[data-close]")) {
    button.addEventListener("click", () => button.closest("dialog")?.close());
  }
  for (const kind of /** @type {const} */ (["undo", "redo"])) {
    byId(kind).addEventListener("click", () => travel(kind));
    onUpdate(() => {
      byId(kind, HTMLButtonElement).disabled = !(
        steps()[kind].length ||
        (kind === "undo" && store.sketch)
      );
    });
  }
  byId("fit").addEventListener("click", fit);
  onUpdate(() => say("zoom", store.image ? `${Math.round(viewport.scale * 100)}%` : ""));

  input("size").addEventListener("change", () => resize(input("size").valueAsNumber || store.size));
  input("size").addEventListener("keydown", ({ key }) => key === "Enter" && input("size").blur());
  input("size-slider").addEventListener("input", () =>
    resize(SLIDER_TOP ** (input("size-slider").valueAsNumber / 100)),
  );
  watch(() => store.size, showSize);

  for (const id of ["opacity", "labels-opacity"]) input(id).addEventListener("input", showOpacity);
  byId("labels-shown").addEventListener("change", () =>
    update({ labelsShown: input("labels-shown").checked }),
  );
  watch(() => [store.mode, store.labelsShown], showOpacity);
  watch(() => store.image?.bands, showBands);
  for (const id of ["black", "white"]) input(id).addEventListener("input", showContrast);
}

/** @param {"undo" | "redo"} kind */
export function travel(kind) {
  const step = steps()[kind].at(-1);
  if (store.sketch && kind === "undo") TOOLS[store.tool].back?.();
  else if (step && !store.sketch) send({ kind, step });
}

/** @param {number} size */
export function resize(size) {
  update({ size: clamp(Math.round(size), 1, WIDEST) });
  input("size").valueAsNumber = store.size;
}

/** @param {number} size */
function showSize(size) {
  input("size").valueAsNumber = size;
  input("size-slider").valueAsNumber = (100 * Math.log(size)) / Math.log(SLIDER_TOP);
}

/** Outlines and doubt cover little, so they need more to be seen. */
function showOpacity() {
  const strength = { fill: 1, outlines: 2.2, objects: 2.2, unsure: 2, hidden: 0 }[store.mode];
  byId("prediction").style.opacity = String((strength * input("opacity").valueAsNumber) / 100);
  input("labels-shown").checked = store.labelsShown;
  const opacity = store.labelsShown ? input("labels-opacity").valueAsNumber / 100 : 0;
  byId("labels").style.opacity = String(opacity);
}

/** @param {number[] | undefined} bands */
function showBands(bands) {
  if (!bands) return;
  if (store.planes.some((plane) => plane >= bands.length)) update({ planes: [0, 1, 2] });
  byId("bands").hidden = bands.length <= 3;
  for (const [place, select] of [...byId("bands").querySelectorAll("select")].entries()) {
    const options = bands.map((band, plane) => make("option", { value: `${plane}` }, `${band}`));
    select.replaceChildren(...options.sort((a, b) => Number(a.text) - Number(b.text)));
    select.value = String(store.planes[place]);
    select.onchange = () => update({ planes: store.planes.with(place, Number(select.value)) });
  }
}

/** The two filters together take black to 0 and white to 1, along a straight line. */
function showContrast() {
  const black = input("black").valueAsNumber / 255;
  const white = Math.max(input("white").valueAsNumber / 255, black + 1 / 255);
  const sum = black + white;
  byId("picture").style.filter = `brightness(${1 / sum}) contrast(${sum / (white - black)})`;
}
