/**
 * Keeps unsaved edits in the browser, for whichever tab next reaches a server of their project.
 *
 * Only pages of one port share that storage. Cookies reach every port, so one says how many wait.
 */

const DISCARDED = "discarded";
const YEAR = 365 * 24 * 60 * 60;

let prefix = "";

/** @param {string} project */
export function open(project) {
  prefix = `segacil-${project}-`;
  const { [location.port]: own, ...others } = cookies();
  if (own === DISCARDED) for (const name of names()) localStorage.removeItem(name);
  /** @type {[number, Sent][]} */
  const timed = names().map((name) => JSON.parse(localStorage[name]));
  const counts = Object.entries(others).filter(([, value]) => value !== DISCARDED);
  return {
    edits: timed.sort(([a], [b]) => a - b).map(([, edit]) => edit),
    stranded: Object.fromEntries(counts.map(([port, value]) => [port, Number(value)])),
  };
}

/** @param {Sent} edit */
export function holds({ key }) {
  return prefix + key in localStorage;
}

let latest = 0;

/**
 * @param {Sent[]} before
 * @param {Sent[]} now
 */
export function follow(before, now) {
  for (const edit of before) if (!now.includes(edit)) localStorage.removeItem(prefix + edit.key);
  for (const edit of now.filter((edit) => !holds(edit))) {
    latest = Math.max(latest + 1, Date.now());
    localStorage.setItem(prefix + edit.key, JSON.stringify([latest, edit]));
  }
  setCookie(location.port, names().length);
}

export function discardStranded() {
  for (const port of Object.keys(cookies())) setCookie(port, DISCARDED);
}

function names() {
  return Object.keys(localStorage).filter((name) => name.startsWith(prefix));
}

/** @returns {Record<string, string>} by port */
function cookies() {
  const own = document.cookie.split("; ").filter((one) => one.startsWith(prefix));
  return Object.fromEntries(own.map((one) => one.slice(prefix.length).split("=")));
}

/**
 * @param {string} port
 * @param {string | number} value 0 removes it
 */
function setCookie(port, value) {
  // biome-ignore lint/suspicious/noDocumentCookie: it must be set at once, as the tab may be closing
  document.cookie = `${prefix}${port}=${value}; path=/; samesite=strict; max-age=${value ? YEAR : 0}`;
}
