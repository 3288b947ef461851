/** Which part of the image the stage shows. Places on the stage are in CSS pixels. */

import { byId } from "./dom.js";
import { store, update } from "./store.js";

const MARGIN = 24;
const CLOSEST = 64;

/** The image's corner on the stage, and the side of one of its pixels there. */
export const viewport = { x: 0, y: 0, scale: 1, fitted: true };

export function fit() {
  if (!store.image) return;
  const { clientWidth, clientHeight } = byId("stage");
  const scale = Math.min(fittingScale(store.image), CLOSEST);
  const x = (clientWidth - store.image.width * scale) / 2;
  const y = (clientHeight - store.image.height * scale) / 2;
  Object.assign(viewport, { x, y, scale, fitted: true });
  update({});
}

/**
 * @param {number} across
 * @param {number} down
 */
export function pan(across, down) {
  if (!store.image) return;
  const { clientWidth, clientHeight } = byId("stage");
  const { width, height } = store.image;
  viewport.x = clamp(viewport.x + across, MARGIN - width * viewport.scale, clientWidth - MARGIN);
  viewport.y = clamp(viewport.y + down, MARGIN - height * viewport.scale, clientHeight - MARGIN);
  viewport.fitted = false;
  update({});
}

/**
 * @param {number} factor
 * @param {Point} [around] the place that stays still
 */
export function zoom(factor, around) {
  if (!store.image) return;
  const [x, y] = around ?? [byId("stage").clientWidth / 2, byId("stage").clientHeight / 2];
  const before = viewport.scale;
  viewport.scale = clamp(before * factor, Math.min(1, fittingScale(store.image) / 2), CLOSEST);
  const growth = viewport.scale / before - 1;
  pan((viewport.x - x) * growth, (viewport.y - y) * growth);
}

/**
 * @param {Point} place
 * @returns {Point}
 */
export function toImage([x, y]) {
  return [(x - viewport.x) / viewport.scale, (y - viewport.y) / viewport.scale];
}

/**
 * @param {Opened} image
 * @returns {Box} in its pixels
 */
export function visibleBox({ width, height }) {
  const [left, top] = toImage([0, 0]);
  const [right, bottom] = toImage([byId("stage").clientWidth, byId("stage").clientHeight]);
  return [Math.max(left, 0), Math.max(top, 0), Math.min(right, width), Math.min(bottom, height)];
}

/**
 * @param {Point} a
 * @param {Point} b
 */
export function distance(a, b) {
  return Math.hypot(a[0] - b[0], a[1] - b[1]);
}

/**
 * @param {number} value
 * @param {number} low
 * @param {number} high
 */
export function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

/** @param {Opened} image */
function fittingScale({ width, height }) {
  const { clientWidth, clientHeight } = byId("stage");
  const room = Math.min((clientWidth - 2 * MARGIN) / width, (clientHeight - 2 * MARGIN) / height);
  return Math.max(room, 1e-6);
}
