/** Requests. Their paths are relative, so each carries the token of the page's address. */

import { sleep } from "./dom.js";
import { store, update } from "./store.js";

export class Refusal extends Error {
  /**
   * @param {string} message
   * @param {number} status
   */
  constructor(message, status) {
    super(message.charAt(0).toUpperCase() + message.slice(1));
    this.status = status;
  }
}

/**
 * @param {string} path
 * @param {RequestInit} [options]
 */
export async function get(path, options) {
  const response = await fetch(path, options);
  if (!response.ok) throw new Refusal(await response.text(), response.status);
  return response;
}

/**
 * @param {string} path
 * @param {object} [message]
 * @returns {Promise<Answer>}
 */
export async function post(path, message = {}) {
  const headers = { "Content-Type": "application/json" };
  const response = await get(path, { method: "POST", headers, body: JSON.stringify(message) });
  const answer = await response.json();
  take(answer.state);
  return answer;
}

/** Keeps `store.state` current. A hidden tab waits, since a browser has few connections. */
export async function follow() {
  for (;;) {
    if (document.hidden && store.state) {
      await new Promise((go) => document.addEventListener("visibilitychange", go, { once: true }));
    }
    try {
      const after = store.connected ? store.state?.version : "";
      take(await (await get(`state?after=${after}`)).json());
      if (store.state?.unread || store.state?.export?.status === "running") await sleep(150);
    } catch {
      update({ connected: false });
      await sleep(500);
    }
  }
}

/** @param {State} state which may have been overtaken */
function take(state) {
  const newest = store.state && store.state.version > state.version ? store.state : state;
  update({ state: newest, connected: true });
}
