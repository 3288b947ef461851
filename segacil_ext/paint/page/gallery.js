/** The list of images, and which one is open. */

import { byId, count, make, say, toast } from "./dom.js";
import { onSaved } from "./outbox.js";
import { get, post } from "./server.js";
import { store, update, watch } from "./store.js";
import { fit } from "./viewport.js";

/** @type {Map<number, HTMLButtonElement>} */
const buttons = new Map();
/** Of a name, the letters that are always shown: they hold its number. */
const TAIL = 11;
/** @type {Set<HTMLImageElement>} in view, and with no thumbnail yet */
const wanted = new Set();
let loading = false;
/** @type {Listed | undefined} */
let chosen;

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
    () => store.state?.listing,
    (known) => {
      if (known !== undefined) list().catch(toast);
    },
  );
  watch(() => store.state?.labelled, mark);
  byId("neediest").addEventListener("click", openNeediest);
  addEventListener("hashchange", () => open(Number(location.hash.slice(1))));
  onSaved(({ kind }, { image }) => {
    if ((kind === "undo" || kind === "redo") && image != null) open(image);
  });
}

/** @param {number} by places down the list */
export function step(by) {
  const next = store.images[store.images.findIndex(({ id }) => id === chosen?.id) + by];
  if (next) open(next.id);
}

export async function openNeediest() {
  const button = byId("neediest", HTMLButtonElement);
  if (button.disabled) return;
  Object.assign(button, { disabled: true, textContent: "Looking…" });
  try {
    const { image, among = 0 } = await post("neediest");
    if (image != null) await open(image);
    toast(`The model is least sure here, of the ${count(among, "image")} that it has compared`);
  } catch (error) {
    toast(error);
  }
  Object.assign(button, { disabled: false, textContent: "Most unsure image" });
}

/** @param {number} id */
async function open(id) {
  const listed = store.images.find((image) => image.id === id);
  if (!listed) return;
  const isOpen = id === chosen?.id && listed.edition === chosen.edition && store.image;
  if (chosen) buttons.get(chosen.id)?.removeAttribute("aria-current");
  buttons.get(id)?.setAttribute("aria-current", "true");
  chosen = listed;
  if (isOpen) return say("image-name", `${listed.name} · ${isOpen.width} × ${isOpen.height}`);
  buttons.get(id)?.scrollIntoView({ block: "nearest" });
  history.replaceState(null, "", `#${id}`);
  update({ image: null, unreadable: "" });
  say("image-name", `Opening ${listed.name}…`);
  try {
    const found = await (await get(`images/${id}`)).json();
    if (chosen !== listed) return;
    say("image-name", `${listed.name} · ${found.width} × ${found.height}`);
    update({ image: { ...listed, ...found } });
    fit();
  } catch (error) {
    if (chosen !== listed) return;
    say("image-name", listed.name);
    update({ unreadable: /** @type {Error} */ (error).message });
  }
}

/** Entries that stay keep their thumbnails. */
async function list() {
  /** @type {Listed[]} */
  const images = await (await get("images")).json();
  const earlier = new Map(store.images.map((one) => [JSON.stringify(one), buttons.get(one.id)]));
  const items = document.createDocumentFragment();
  observer.disconnect();
  buttons.clear();
  for (const image of images) {
    const button = earlier.get(JSON.stringify(image)) ?? entry(image);
    buttons.set(image.id, button);
    observer.observe(items.appendChild(make("li", {}, button)));
  }
  byId("gallery").replaceChildren(items);
  update({ images });
  mark();
  const first = images.find(({ id }) => `#${id}` === location.hash) ?? images[0];
  if (first) await open(first.id);
  else update({ image: null, unreadable: "" });
}

/** @param {Listed} image */
function entry({ id, name, edition }) {
  const picture = make("img", { alt: "" });
  picture.dataset.source = `thumbnails/${id}?${edition}`;
  const cut = name.lastIndexOf("/") + 1;
  const lines = [caption(name.slice(0, cut), "folder"), caption(name.slice(cut), "file")];
  return make(
    "button",
    { type: "button", title: name, onclick: () => open(id) },
    picture,
    ...lines,
  );
}

/**
 * If it is too long, its middle gives way.
 * @param {string} text
 * @param {string} className
 */
function caption(text, className) {
  const parts = [[...text].slice(0, -TAIL), [...text].slice(-TAIL)];
  return make("span", { className }, ...parts.map((own) => make("span", {}, own.join(""))));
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
        src: picture.dataset.source,
      });
    });
  }
  loading = false;
}
