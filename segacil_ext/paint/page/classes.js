/** The list of classes, and the dialog that edits one. */

import { byId, make, say } from "./dom.js";
import { onSaved, send } from "./outbox.js";
import { classOf, store, update, VOID, watch } from "./store.js";

const compact = new Intl.NumberFormat("en", { notation: "compact" });
const dialog = byId("class-dialog", HTMLDialogElement);
const name = byId("class-name", HTMLInputElement);
const colour = byId("class-colour", HTMLInputElement);
const target = byId("class-target", HTMLSelectElement);
let edited = 0;

export function setUpClasses() {
  watch(() => [store.state?.classes, store.label], show);
  byId("add-class").addEventListener("submit", (event) => {
    event.preventDefault();
    const field = byId("new-class", HTMLInputElement);
    send({ kind: "add", name: field.value });
    field.value = "";
    field.blur();
  });
  onSaved((edit, { state }) => {
    const added = edit.kind === "add" && state.classes.find((one) => one.name === edit.name.trim());
    if (added) choose(added);
  });
  byId("class-form").addEventListener("submit", (event) => {
    event.preventDefault();
    finish({ kind: "change", label: edited, name: name.value, colour: colour.value });
  });
  byId("class-join").addEventListener("click", () =>
    finish({ kind: "join", label: edited, target: Number(target.value) }),
  );
  byId("class-delete").addEventListener("click", () =>
    finish({ kind: "join", label: edited, target: VOID }),
  );
}

/** @param {ClassInfo | undefined} chosen */
export function choose(chosen) {
  if (chosen) update({ label: chosen.id, tool: store.tool === "polygon" ? "polygon" : "brush" });
}

function show() {
  if (!store.state) return;
  if (!classOf(store.label)) return update({ label: 0 });
  const list = byId("classes");
  const focused = [...list.querySelectorAll("button")].findIndex((button) =>
    button.matches(":focus"),
  );
  list.replaceChildren(...store.state.classes.map(row));
  list.querySelectorAll("button")[focused]?.focus();
}

/**
 * @param {ClassInfo} one
 * @param {number} place
 */
function row(one, place) {
  const swatch = make("span", { className: "swatch" }, place < 9 ? String(place + 1) : "");
  swatch.style.background = one.colour;
  return make(
    "li",
    {},
    make(
      "button",
      {
        type: "button",
        className: "choose",
        title: one.name,
        ariaPressed: String(one.id === store.label),
        onclick: () => choose(one),
      },
      swatch,
      make("span", { className: "name" }, one.name),
      make("small", { title: "Labelled pixels" }, one.pixels ? compact.format(one.pixels) : ""),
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
  const classes = store.state?.classes ?? [];
  edited = one.id;
  name.value = one.name;
  colour.value = one.colour;
  target.replaceChildren(
    ...classes
      .filter(({ id }) => id !== edited)
      .map((other) => make("option", { value: String(other.id) }, other.name)),
  );
  byId("class-removal").hidden = byId("class-delete").hidden = edited === 0;
  const learned = one.inherited ? `, and what the model knew of it becomes ${classes[0].name}` : "";
  say("class-note", `Delete erases its strokes${learned}. Both can be undone.`);
  dialog.showModal();
}

/** @param {Edit} change */
function finish(change) {
  send(change);
  dialog.close();
}
