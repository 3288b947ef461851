/** Says what is saved, what the server is doing, and what to do next. */

import { byId, count, make, say } from "./dom.js";
import { discard } from "./outbox.js";
import { classOf, onUpdate, store, watch } from "./store.js";

export function setUpStatus() {
  byId("discard").addEventListener("click", discard);
  watch(
    () => store.state?.problems ?? [],
    (problems) => byId("problems").replaceChildren(...problems.map((text) => make("li", {}, text))),
  );
  onUpdate(() => {
    const { state, unsaved, obstacle, connected } = store;
    say("saved", unsaved.length ? count(unsaved.length, "unsaved change") : "All saved");
    byId("saved").classList.toggle("unsaved", Boolean(obstacle));
    byId("trouble").hidden = connected && !obstacle;
    byId("discard").hidden = !obstacle;
    say("trouble-text", trouble());
    if (!state) return;
    byId("empty").hidden = state.images > 0;
    say("folder", state.folder);
    say("activity", activity(state));
    say("guide", nextStep(state));
    byId("guide").hidden = !byId("guide").textContent;
  });
}

function trouble() {
  if (store.connected) return `${store.obstacle}. Your changes are kept, and tried again.`;
  const kept = store.unsaved.length ? ", which still has your unsaved changes" : "";
  return `The server does not answer. If it has stopped, run segacil paint again and open its new address in this tab${kept}.`;
}

/** @param {State} state */
function activity(state) {
  if (state.loading) return "Loading the encoder. You can paint meanwhile";
  if (state.following) return "Predicting…";
  if (state.unread) return `Reading ${count(state.unread, "mask")}…`;
  if (state.unlearned) return `Learning ${count(state.unlearned, "more image")}…`;
  return "Up to date";
}

/** @param {State} state */
function nextStep({ classes, images, unread }) {
  const known = classes.filter(({ pixels, inherited }) => pixels || inherited);
  if (!images || unread) return "";
  if (classes.length < 2)
    return "Add a class on the right for what you want to find. Then paint a stroke on it.";
  if (known.length < 2) {
    const chosen = classOf(store.label);
    const next =
      chosen && !known.includes(chosen) ? chosen : classes.find((one) => !known.includes(one));
    const first = next === chosen ? "Paint" : `Choose “${next?.name}”, and paint`;
    return `${first} a stroke on ${next === chosen ? `“${next?.name}”` : "it"}. The prediction starts once two classes have strokes.`;
  }
  if (store.tool === "polygon")
    return "Click the corners. Enter fills the polygon, and Esc gives it up.";
  if (store.tool === "accept") return "Click a predicted region that is right, to make it labels.";
  return "";
}
