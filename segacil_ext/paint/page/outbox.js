/** Sends the edits one by one, each until the server has saved or refused it. */

import { sleep, toast } from "./dom.js";
import { post, Refusal } from "./server.js";
import { store, update, watch } from "./store.js";

/** @type {((edit: Edit, answer: Answer) => void)[]} */
const listeners = [];
let sending = false;

/** @param {Edit} edit */
export function send(edit) {
  keep([...store.unsaved, { ...edit, key: crypto.randomUUID() }]);
}

/** @param {(edit: Edit, answer: Answer) => void} listener */
export function onSaved(listener) {
  listeners.push(listener);
}

export function discard() {
  keep([]);
}

export function setUpOutbox() {
  // What a reload, or a server that has started again, found unsaved in this tab.
  watch(
    () => store.state?.project,
    (project) => {
      if (project) keep(JSON.parse(sessionStorage.getItem(project) ?? "[]"));
    },
  );
  addEventListener("beforeunload", (event) => {
    if (store.unsaved.length) event.preventDefault();
  });
}

/** @param {Store["unsaved"]} unsaved */
function keep(unsaved) {
  update({ unsaved, obstacle: unsaved.length ? store.obstacle : "" });
  if (!sending) deliver();
  sessionStorage.setItem(store.state?.project ?? "", JSON.stringify(unsaved));
}

async function deliver() {
  sending = true;
  for (let edit = store.unsaved[0]; edit; edit = store.unsaved[0]) {
    try {
      const answer = await post("edit", edit);
      for (const listener of listeners) listener(edit, answer);
    } catch (error) {
      const refusal = error instanceof Refusal ? error : null;
      if (!refusal || refusal.status >= 500 || refusal.status === 403) {
        update({ obstacle: refusal?.message ?? "The server does not answer" });
        await sleep(500);
        continue;
      }
      toast(refusal);
    }
    update({ obstacle: "" });
    keep(store.unsaved.filter((other) => other !== edit));
  }
  sending = false;
}
