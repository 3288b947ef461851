/** The page's one state. Each part of the page watches what it shows. */

export const VOID = 255;

/** @type {Store} */
export const store = {
  state: null,
  images: [],
  image: null,
  tool: "brush",
  label: 0,
  size: 9,
  mode: "fill",
  unsaved: [],
  obstacle: "",
  connected: true,
  drawing: null,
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

/** @param {number | undefined} label */
export function classOf(label) {
  return store.state?.classes.find(({ id }) => id === label);
}
