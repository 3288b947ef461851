/** The list of images, and which one is open. */

import { byId, count, make, say, toast } from "./dom.js";
import { onSaved } from "./outbox.js";
import { get, post } from "./server.js";
import { store, update, watch } from "./store.js";
import { fit } from "./viewport.js";

/** @type {Map<number, HTMLButtonElement>} */
const buttons = new Map();
/** @type {Set<HTMLImageElement>} in view, and with no thumbnail yet */
const wanted = new Set();
let loading = false;
let chosen = -1;

const observer = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    const picture = target.querySelector("img");
    if (picture && isIntersecting && !picture.src) wanted.add(picture);
    else if (picture) wanted.delete(picture);
  }
  loadThumbnails();
});

export function setUpGallery() {
  watch(
    () => store.state?.images,
    (known) => {
      if (known !== undefined) list().catch(toast);
    },
  );
  watch(() => [store.state?.labelled, store.images.length], mark);
  byId("neediest").addEventListener("click", openNeediest);
  byId("rescan").addEventListener("click", () => post("rescan").catch(toast));
  addEventListener("hashchange", () => open(Number(location.hash.slice(1))));
  onSaved(({ kind }, { image }) => {
    if ((kind === "undo" || kind === "redo") && image != null) open(image);
  });
}

/** @param {number} by places down the list */
export function step(by) {
  const next = store.images[store.images.findIndex(({ id }) => id === chosen) + by];
  if (next) open(next.id);
}

export async function openNeediest() {
  try {
    const { image, among = 0 } = await post("neediest");
    if (image != null) await open(image);
    toast(
      `The model is least sure here, of the ${count(among, "other image")} that it has looked at`,
    );
  } catch (error) {
    toast(error);
  }
}

/** @param {number} id */
async function open(id) {
  const listed = store.images.find((image) => image.id === id);
  if (!listed || id === chosen) return;
  buttons.get(chosen)?.removeAttribute("aria-current");
  buttons.get(id)?.setAttribute("aria-current", "true");
  buttons.get(id)?.scrollIntoView({ block: "nearest" });
  chosen = id;
  history.replaceState(null, "", `#${id}`);
  update({ image: null });
  say("image-name", `Opening ${listed.name}…`);
  try {
    const { width, height } = await (await get(`images/${id}`)).json();
    if (chosen !== id) return;
    say("image-name", `${listed.name} · ${width} × ${height}`);
    update({ image: { ...listed, width, height } });
    fit();
  } catch (error) {
    say("image-name", `${listed.name} cannot be opened`);
    toast(error);
  }
}

async function list() {
  /** @type {Listed[]} */
  const images = await (await get("images")).json();
  const items = document.createDocumentFragment();
  observer.disconnect();
  for (const { id, name } of images) {
    const picture = make("img", { alt: "" });
    picture.dataset.id = String(id);
    const button = make(
      "button",
      { type: "button", title: name, onclick: () => open(id) },
      picture,
      make("span", {}, name.split("/").at(-1) ?? name),
    );
    buttons.set(id, button);
    observer.observe(items.appendChild(make("li", {}, button)));
  }
  byId("gallery").replaceChildren(items);
  update({ images });
  chosen = -1;
  const first = images.find(({ id }) => `#${id}` === location.hash) ?? images[0];
  if (first) await open(first.id);
}

function mark() {
  const labelled = new Set(store.state?.labelled);
  for (const [id, button] of buttons) button.classList.toggle("labelled", labelled.has(id));
  say("tally", `${labelled.size} of ${store.images.length}`);
  byId("tally").title = "Labelled";
}

/** One at a time, so that a stroke never waits for a connection. */
async function loadThumbnails() {
  if (loading) return;
  loading = true;
  for (const picture of wanted) {
    wanted.delete(picture);
    await new Promise((ended) => {
      Object.assign(picture, {
        onload: ended,
        onerror: ended,
        src: `thumbnails/${picture.dataset.id}`,
      });
    });
  }
  loading = false;
}
