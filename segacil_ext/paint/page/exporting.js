/** The dialog that exports the model and the masks. */

import { byId, say } from "./dom.js";
import { post } from "./server.js";
import { store, watch } from "./store.js";

export function setUpExport() {
  byId("open-export").addEventListener("click", () => {
    show(store.state?.export);
    byId("export-dialog", HTMLDialogElement).showModal();
  });
  byId("export-masks").addEventListener("change", () => {
    byId("with-masks", HTMLFieldSetElement).disabled = !isTicked("masks");
  });
  byId("export-form").addEventListener("submit", (event) => {
    event.preventDefault();
    if (store.unsaved.length) return say("export-status", "Some changes are not saved yet.");
    ask("export", {
      ...Object.fromEntries(["masks", "objects", "polygons"].map((own) => [own, isTicked(own)])),
      pixel_size: byId("pixel-size", HTMLInputElement).valueAsNumber || null,
    });
  });
  byId("export-cancel").addEventListener("click", () => ask("cancel", {}));
  watch(
    () => store.state?.command ?? "",
    (text) => say("command", text),
  );
  watch(
    () => store.state?.strokes ?? "",
    (text) => say("strokes", text),
  );
  watch(
    () => [store.state?.export, store.unsaved.length],
    () => show(store.state?.export),
  );
}

/** @param {string} name */
function isTicked(name) {
  return byId(`export-${name}`, HTMLInputElement).checked;
}

/**
 * @param {string} path
 * @param {object} message
 */
function ask(path, message) {
  post(path, message).catch((error) => say("export-status", error.message));
}

/** @param {ExportState | null | undefined} state */
function show(state) {
  const running = state?.status === "running";
  byId("export-running").classList.toggle("idle", !running);
  byId("export-start", HTMLButtonElement).disabled = running;
  byId("export-progress", HTMLProgressElement).value = running ? state.share : 0;
  say("open-export", running ? "Exporting…" : "Export");
  say("export-status", state ? describe(state) : "");
}

/** @param {ExportState} state */
function describe(state) {
  switch (state.status) {
    case "running":
      return `${state.label}: ${Math.floor(state.share * 100)}%`;
    case "done":
      if (state.outdated) return `The labels have changed since the export to ${state.folder}`;
      return [`Exported to ${state.folder}`, ...state.problems].join("\n");
    case "failed":
      return `Nothing was exported: ${state.problems.join("\n")}`;
    case "cancelled":
      return "Cancelled. Nothing was exported.";
  }
}
