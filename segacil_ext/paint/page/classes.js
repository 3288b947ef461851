/** The list of classes, and the dialog that edits one. */

import { byId, count, make, say, toast } from "./dom.js";
import { send } from "./outbox.js";
import { classes, classWith, store, update, watch } from "./store.js";

const compact = new Intl.NumberFormat("en", { notation: "compact" });
const field = byId("new-class", HTMLInputElement);
const dialog = byId("class-dialog", HTMLDialogElement);
const name = byId("class-name", HTMLInputElement);
const colour = byId("class-colour", HTMLInputElement);
const target = byId("class-target", HTMLSelectElement);
let edited = "";

export function setUpClasses() {
  watch(() => [classes(), store.label, counts()], show);
  byId("add-class").addEventListener("submit", (event) => {
    event.preventDefault();
    add(field.value);
  });
  field.addEventListener("input", () => say("add-fault", ""));
  target.addEventListener("change", showIntent);
  byId("class-form").addEventListener("submit", (event) => {
    event.preventDefault();
    if (target.value) join(target.value);
    else change(edited, name.value, colour.value);
  });
  byId("class-delete").addEventListener("click", () => join(null));
}

/** @param {string | undefined} key */
export function choose(key) {
  const labels = ["polygon", "object"].includes(store.tool);
  if (key) update({ label: key, tool: labels ? store.tool : "brush" });
}

/** Whether the chosen class is still there. If not, it says so. */
export function hasClass() {
  if (!classWith(store.label)) toast("Choose a class first");
  return Boolean(classWith(store.label));
}

/** @param {string} typed */
function add(typed) {
  field.value = "";
  field.blur();
  const key = send({ kind: "add", name: typed }, ({ message }) => {
    field.value ||= typed;
    say("add-fault", message);
  });
  choose(key);
}

/**
 * @param {string} label
 * @param {string} typed
 * @param {string} picked
 */
function change(label, typed, picked) {
  dialog.close();
  send({ kind: "change", label, name: typed, colour: picked }, (refusal) => {
    const one = classWith(label);
    if (!one || document.querySelector("dialog[open]")) return toast(refusal);
    edit({ ...one, name: typed, colour: picked });
    say("class-fault", refusal.message);
  });
}

/** @param {string | null} heir */
function join(heir) {
  dialog.close();
  send({ kind: "join", label: edited, target: heir });
  if (heir && store.label === edited) update({ label: heir });
}

function counts() {
  const { prediction } = store.state ?? {};
  const isShown = store.mode === "objects" && prediction?.image === store.image?.id;
  return isShown ? prediction?.objects : null;
}

function show() {
  if (!store.state) return;
  if (!store.label) return update({ label: classes()[0].key });
  if (dialog.open && !classWith(edited)) {
    dialog.close();
    toast("That class has been deleted or joined in another tab");
  }
  const list = byId("classes");
  const focused = [...list.querySelectorAll("button")].findIndex((button) =>
    button.matches(":focus"),
  );
  list.replaceChildren(...classes().map(row));
  list.querySelectorAll("button")[focused]?.focus();
  showCounts();
}

function showCounts() {
  const found = counts();
  const lines = classes()
    .filter(({ id }) => found && (id > 0 || found.counts[id]))
    .map(({ id, name }) => make("li", {}, `${name}: ${count(found?.counts[id] ?? 0, "object")}`));
  byId("counts").replaceChildren(...lines);
  say("counted", found ? (found.whole ? "In this image" : "In view") : "");
}

/**
 * @param {ClassInfo} one
 * @param {number} place
 */
function row(one, place) {
  const swatch = make("span", { className: "swatch" }, place < 9 ? String(place + 1) : "");
  swatch.style.background = one.colour;
  const [score, meaning] =
    one.score === null
      ? [one.pixels ? "–" : "", "Paint it in more places, for a score"]
      : [`${Math.round(100 * one.score)}%`, "IoU on your labels, when they are held out"];
  return make(
    "li",
    {},
    make(
      "button",
      {
        type: "button",
        className: "choose",
        title: one.name,
        ariaPressed: String(one.key === store.label),
        onclick: () => choose(one.key),
      },
      swatch,
      make("span", { className: "name" }, one.name),
      make("small", { title: "Labelled pixels" }, one.pixels ? compact.format(one.pixels) : ""),
      make("span", { className: "score", title: meaning }, score),
    ),
    make(
      "button",
      {
        type: "button",
        className: "edit",
        title: "Rename, recolour, join or delete",
        ariaLabel: `Edit ${one.name}`,
        onclick: () => edit(one),
      },
      "⋯",
    ),
  );
}

/** @param {ClassInfo} one */
function edit(one) {
  const others = classes().filter(({ key }) => key !== one.key);
  edited = one.key;
  name.value = one.name;
  colour.value = one.colour;
  target.replaceChildren(
    make("option", { value: "" }, "Keep it apart"),
    ...others.map((other) => make("option", { value: other.key }, other.name)),
  );
  byId("class-removal").hidden = byId("class-delete").hidden = one.id === 0;
  const learned = one.inherited ? `, and what the model knew of it becomes ${others[0]?.name}` : "";
  say("class-note", `Delete erases its strokes${learned}. Both can be undone.`);
  say("class-fault", "");
  showIntent();
  dialog.showModal();
}

function showIntent() {
  name.disabled = colour.disabled = Boolean(target.value);
  say("class-save", target.value ? "Join" : "Save");
}
