/** Sends the edits one by one, each until the server has saved or refused it. */

import { sleep, toast } from "./dom.js";
import { post, Refusal } from "./server.js";
import * as shelf from "./shelf.js";
import { store, update, watch } from "./store.js";

const tab = crypto.randomUUID();
/** @type {((edit: Edit, answer: Answer) => void)[]} */
const listeners = [];
/** @type {WeakMap<Sent, (refusal: Error) => void>} */
const refusers = new WeakMap();
let sending = false;

/**
 * @param {Edit} edit
 * @param {(refusal: Error) => void} [refused]
 * @returns {string} its key
 */
export function send(edit, refused = toast) {
  const sent = { ...edit, key: crypto.randomUUID(), tab };
  refusers.set(sent, refused);
  keep([...store.unsaved, sent]);
  return sent.key;
}

/**
 * What an edit of the open image is made on, with the chosen class.
 * @returns {Marking}
 */
export function marking() {
  const image = store.image?.id ?? -1;
  return { image, checksum: store.state?.checksums[image] ?? null, label: store.label };
}

/** The steps that can be undone and redone, once the unsaved edits have arrived. */
export function steps() {
  const lists = { undo: [...(store.state?.undo ?? [])], redo: [...(store.state?.redo ?? [])] };
  for (const edit of store.unsaved) {
    if ("step" in edit) {
      const [from, to] = edit.kind === "undo" ? [lists.undo, lists.redo] : [lists.redo, lists.undo];
      if (from.at(-1) === edit.step) to.push(...from.splice(-1));
    } else if (!lists.undo.includes(edit.key)) {
      lists.undo.push(edit.key);
      lists.redo = [];
    }
  }
  return lists;
}

/** @param {(edit: Edit, answer: Answer) => void} listener */
export function onSaved(listener) {
  listeners.push(listener);
}

export function discard() {
  shelf.discardStranded();
  update({ stranded: {} });
  keep([]);
}

export function setUpOutbox() {
  watch(
    () => store.state?.project,
    (project) => {
      if (!project) return;
      const { edits, stranded } = shelf.open(project);
      update({ stranded });
      keep(edits);
    },
  );
  // Another tab has saved or discarded one.
  addEventListener("storage", () => keep(store.unsaved.filter(shelf.holds)));
  addEventListener("beforeunload", (event) => {
    if (store.unsaved.length) event.preventDefault();
  });
}

/** @param {Sent[]} unsaved */
function keep(unsaved) {
  const before = store.unsaved;
  update({ unsaved, obstacle: unsaved.length ? store.obstacle : "" });
  if (!sending) deliver();
  shelf.follow(before, unsaved);
}

async function deliver() {
  sending = true;
  for (let edit = store.unsaved[0]; edit; edit = store.unsaved[0]) {
    try {
      const answer = await post("edit", edit);
      if (answer.note) toast(answer.note);
      for (const listener of listeners) listener(edit, answer);
    } catch (error) {
      const refusal = error instanceof Refusal ? error : null;
      if (!refusal || refusal.status >= 500 || refusal.status === 403) {
        update({ obstacle: refusal?.message ?? "The server does not answer" });
        await sleep(500);
        continue;
      }
      (refusers.get(edit) ?? toast)(refusal);
    }
    update({ obstacle: "" });
    keep(store.unsaved.filter((other) => other !== edit));
  }
  sending = false;
}
