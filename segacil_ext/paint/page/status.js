/** Says what is saved, what the server is doing, and what to do next. */

import { byId, count, make, say } from "./dom.js";
import { discard } from "./outbox.js";
import { classes, classWith, onUpdate, store, watch } from "./store.js";

/** @type {Partial<Record<Tool, string>>} */
const USES = {
  polygon: "Click the corners. Enter fills the polygon, and Backspace takes a corner back.",
  object:
    "Click an object, or drag a box around it. Then click outside the outline to add, or inside to cut. Enter makes it labels.",
  accept: "Click a predicted region that is right, to make its inside labels.",
};

export function setUpStatus() {
  byId("discard").addEventListener("click", () => {
    if (confirm(`Discard ${count(unsaved(), "unsaved change")} for good?`)) discard();
  });
  watch(
    () => store.state?.problems ?? [],
    (problems) => byId("problems").replaceChildren(...problems.map((text) => make("li", {}, text))),
  );
  onUpdate(() => {
    const { state, obstacle } = store;
    const isStuck = Boolean(obstacle) || unsaved() > store.unsaved.length;
    const saved = unsaved() ? count(unsaved(), "unsaved change") : "All saved";
    say("saved", state?.loss ? "Not saved" : saved);
    byId("saved").classList.toggle("unsaved", isStuck || Boolean(state?.loss));
    byId("discard").hidden = !isStuck;
    say("trouble", trouble());
    say("reason", store.unreadable);
    byId("unreadable").hidden = !store.unreadable;
    if (!state) return;
    byId("empty").hidden = state.images > 0;
    say("folder", state.folder);
    say("activity", activity(state));
    say("guide", store.image ? nextStep(state) : "");
  });
}

function unsaved() {
  return Object.values(store.stranded).reduce((sum, own) => sum + own, store.unsaved.length);
}

function trouble() {
  const { connected, obstacle, state } = store;
  const [port] = Object.keys(store.stranded);
  if (!connected) {
    const kept = store.unsaved.length ? ` On port ${location.port}, it saves your changes.` : "";
    return `The server does not answer. If it has stopped, run segacil paint again and open its new address.${kept}`;
  }
  if (state?.loss) return `${state.loss}.`;
  if (obstacle) return `${obstacle}. Your changes are kept, and tried again.`;
  if (!port) return "";
  return `This browser still holds ${count(store.stranded[port], "change")} from port ${port}. To save them, run segacil paint again with --port ${port}.`;
}

/** @param {State} state */
function activity(state) {
  if (state.loading) return "Loading the encoder. You can paint meanwhile";
  if (store.outliner.busy) return "Looking for objects…";
  if (state.following) return "Predicting…";
  if (state.unread) return `Reading ${count(state.unread, "mask")}…`;
  if (state.unlearned) return `Learning ${count(state.unlearned, "more image")}…`;
  return state.scoring ? "Scoring…" : "Up to date";
}

/** @param {State} state */
function nextStep({ unread }) {
  const [all, chosen] = [classes(), classWith(store.label)];
  const unpainted = all.filter(({ pixels, inherited }) => !(pixels || inherited));
  if (store.tool === "object" && store.outliner.fault) return `${store.outliner.fault}.`;
  if (unread) return "";
  if (all.length < 2)
    return "Add a class on the right for what you want to find. Then paint a stroke on it.";
  if (!chosen) return "Choose a class on the right.";
  if (store.tool in USES) return USES[store.tool] ?? "";
  if (all.length - unpainted.length >= 2) return "";
  const first = unpainted.some(({ key }) => key === chosen.key)
    ? `Paint a stroke on “${chosen.name}”`
    : `Choose “${unpainted[0].name}”, and paint a stroke on it`;
  return `${first}. The prediction starts once two classes have strokes.`;
}
