/** The page's one state. Each part of the page watches what it shows. */

export const VOID = 255;

/** @type {Store} */
export const store = {
  state: null,
  images: [],
  image: null,
  unreadable: "",
  planes: [0, 1, 2],
  tool: "brush",
  label: "",
  size: 9,
  mode: "fill",
  labelsShown: true,
  unsaved: [],
  obstacle: "",
  stranded: {},
  connected: true,
  sketch: null,
  outliner: { busy: false, fault: "" },
};

/** @type {(() => void)[]} */
const listeners = [];

/** @param {Partial<Store>} changes */
export function update(changes) {
  Object.assign(store, changes);
  for (const listener of listeners) listener();
}

/** @param {() => void} listener */
export function onUpdate(listener) {
  listeners.push(listener);
}

/**
 * Calls `show` whenever what `select` gives has other contents.
 * @template T
 * @param {() => T} select
 * @param {(selected: T) => void} show
 */
export function watch(select, show) {
  let last = "";
  onUpdate(() => {
    const selected = select();
    const text = JSON.stringify([selected]);
    if (text === last) return;
    last = text;
    show(selected);
  });
}

/**
 * With those that are still to be saved, which can be painted with already.
 * @returns {ClassInfo[]}
 */
export function classes() {
  const saved = store.state?.classes ?? [];
  const blank = { id: -1, colour: "#ffffff", pixels: 0, inherited: false, score: null };
  const coming = store.unsaved.flatMap((edit) =>
    edit.kind === "add" && !saved.some(({ key }) => key === edit.key)
      ? [{ ...blank, key: edit.key, name: edit.name }]
      : [],
  );
  return [...saved, ...coming];
}

/** @param {string | null} key */
export function classWith(key) {
  return classes().find((one) => one.key === key);
}
