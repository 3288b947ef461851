/** The keyboard. One table gives both what a key does, and the list that the page shows. */

import { choose } from "./classes.js";
import { resize, travel } from "./controls.js";
import { byId, make } from "./dom.js";
import { openNeediest, step } from "./gallery.js";
import { abandon, holdSpace, isOverStage } from "./pointer.js";
import { classes, store, update } from "./store.js";
import { TOOLS } from "./tools.js";
import { fit, zoom } from "./viewport.js";

const dialog = byId("keys-dialog", HTMLDialogElement);

/** @param {Tool} tool */
const take = (tool) => () => update({ tool });
/** @param {Mode} mode */
const toggle = (mode) => () => update({ mode: store.mode === mode ? "fill" : mode });
const redo = () => travel("redo");
const closer = () => zoom(1.4);

/** @type {[shown: string, meaning: string, actions: Record<string, () => void>][]} */
const KEYS = [
  ["B, E", "Brush, eraser", { b: take("brush"), e: take("eraser") }],
  ["P", "Polygon: click its corners", { p: take("polygon") }],
  ["W", "Object: click it, or drag a box around it", { w: take("object") }],
  [
    "Enter, Esc",
    "Make the polygon or the outline labels, or give it up",
    { enter: () => TOOLS[store.tool].finish?.(), escape: abandon },
  ],
  ["Backspace", "Take back its last click", { backspace: () => TOOLS[store.tool].back?.() }],
  ["A", "Accept: click a predicted region to make it labels", { a: take("accept") }],
  [
    "1 to 9",
    "Choose a class",
    Object.fromEntries(
      Array.from({ length: 9 }, (_, n) => [n + 1, () => choose(classes()[n]?.key)]),
    ),
  ],
  [
    "[ ]",
    "A smaller or a larger brush",
    { "[": () => resize(store.size * 0.8 - 0.5), "]": () => resize(store.size * 1.25 + 0.5) },
  ],
  ["Ctrl+Z", "Undo (⌘ on a Mac)", { "ctrl+z": () => travel("undo") }],
  ["Ctrl+Shift+Z, Ctrl+Y", "Redo", { "ctrl+shift+z": redo, "ctrl+y": redo }],
  [
    "Space and drag, M",
    "Pan. The middle and the right button do it too",
    { " ": () => holdSpace(true), m: take("pan") },
  ],
  ["Wheel, + −", "Zoom", { "+": closer, "=": closer, "-": () => zoom(1 / 1.4) }],
  ["F, 0", "Fit the image", { f: fit, 0: fit }],
  [
    "H, O, U",
    "Hide the prediction, show its outlines, show where it is unsure",
    { h: toggle("hidden"), o: toggle("outlines"), u: toggle("unsure") },
  ],
  ["C", "Count the objects", { c: toggle("objects") }],
  ["L", "Hide the labels", { l: () => update({ labelsShown: !store.labelsShown }) }],
  ["← →", "The image before, or after", { arrowleft: () => step(-1), arrowright: () => step(1) }],
  ["N", "The image that the model is least sure of", { n: openNeediest }],
  ["?", "This list", { "?": () => dialog.showModal() }],
];

export function setUpKeys() {
  byId("keys").append(
    ...KEYS.flatMap(([shown, meaning]) => [make("dt", {}, shown), make("dd", {}, meaning)]),
  );
  byId("open-keys").addEventListener("click", () => dialog.showModal());
  const actions = new Map(KEYS.flatMap(([, , own]) => Object.entries(own)));
  addEventListener("keydown", (event) => {
    const action = actions.get(nameOf(event));
    if (!action || belongsToControl(event)) return;
    event.preventDefault();
    if (event.target instanceof HTMLElement) event.target.blur();
    action();
  });
  addEventListener("keyup", (event) => event.key === " " && holdSpace(false));
  addEventListener("blur", () => holdSpace(false));
  // A button that was clicked does not keep the space bar, nor get it back from a dialog. One that
  // was tabbed to does.
  addEventListener(
    "click",
    ({ detail }) => {
      if (detail && document.activeElement instanceof HTMLButtonElement)
        document.activeElement.blur();
    },
    { capture: true },
  );
}

/** @param {KeyboardEvent} event */
function nameOf({ key, ctrlKey, metaKey, altKey, shiftKey }) {
  if (altKey && key.length > 1) return ""; // the browser's
  const held = (ctrlKey && !altKey) || metaKey; // with Alt it is AltGr, which types [ and ]
  return (held ? (shiftKey ? "ctrl+shift+" : "ctrl+") : "") + key.toLowerCase();
}

/**
 * A name takes every key. Other controls take their own, until the pointer has gone to the image.
 * @param {KeyboardEvent} event
 */
function belongsToControl({ target, key }) {
  if (document.querySelector("dialog[open]")) return true;
  if (target instanceof Element && target.closest("dialog")) return false; // it has just closed
  if (target instanceof HTMLInputElement && target.type === "text") return true;
  if (target === document.body || (isOverStage() && key !== "Enter")) return false;
  if (target === byId("size")) return /^(\d|\w\w+)$/.test(key);
  const isSlider = target instanceof HTMLInputElement && target.type === "range";
  return isSlider ? key.startsWith("Arrow") : key === " " || key === "Enter";
}
