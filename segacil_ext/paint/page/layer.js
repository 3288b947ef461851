/**
 * One layer of one image, as a pyramid of tiles. At level n, a tile's pixel stands for 2ⁿ of the
 * image's. A tile that is missing or out of date is fetched, and what is at hand is drawn meanwhile.
 */

import { byId, sleep } from "./dom.js";
import { get } from "./server.js";
import { update } from "./store.js";
import { clamp, viewport, visibleBox } from "./viewport.js";

const TILE = 512;
const MOST_TILES = 96;

/**
 * @typedef {{level: number, x: number, y: number}} Place
 * @typedef {object} Tile
 * @property {number} stamp
 * @property {number} width
 * @property {number} height
 * @property {Uint8Array | ImageBitmap} data
 * @property {CanvasImageSource} [drawn]
 * @property {string} [style] that it was drawn in
 *
 * @typedef {object} Look
 * @property {(box: Box) => number | null} stamp of what is current there; null if nothing is
 * @property {string} style changes when `colour` would give another picture
 * @property {(data: Uint8Array, width: number, height: number) => CanvasImageSource} [colour]
 */

export class Layer {
  /** @type {Map<string, Tile>} the least recently drawn first */
  #tiles = new Map();
  #fetching = false;
  #arrivals = 0;
  #shown = "";

  /**
   * @param {"picture" | "prediction" | "labels"} name
   * @param {Opened} image
   * @param {string} [query] of its requests
   */
  constructor(name, image, query = "") {
    this.name = name;
    this.image = image;
    this.query = query;
    this.coarsest = Math.max(0, Math.ceil(Math.log2(Math.max(image.width, image.height) / TILE)));
  }

  /**
   * Asks for the tiles in view that are missing or out of date.
   * @param {Look} look
   * @returns {boolean} whether there are none
   */
  refresh(look) {
    const whole = { level: this.coarsest, x: 0, y: 0 };
    if (this.name === "picture" && !this.#tiles.has(key(whole))) this.#fetch(whole, 0);
    for (const place of this.#visible()) {
      const stamp = look.stamp(this.#box(place));
      if (stamp !== null && this.#tiles.get(key(place))?.stamp !== stamp) {
        this.#fetch(place, stamp);
        return false;
      }
    }
    return true;
  }

  /**
   * Onto the canvas of its name, unless that shows the same already.
   * @param {Look} look
   * @param {string} [extra] changes when the caller is to draw something else on top
   * @returns {CanvasRenderingContext2D | undefined} if it has drawn
   */
  draw(look, extra = "") {
    const places = [...this.#visible()].filter((place) => look.stamp(this.#box(place)) !== null);
    const shown = JSON.stringify([
      viewport,
      sizeOf(byId(this.name)),
      places,
      this.#arrivals,
      look.style,
      extra,
    ]);
    if (shown === this.#shown) return undefined;
    this.#shown = shown;
    const context = cleared(this.name);
    context.imageSmoothingEnabled = viewport.scale * devicePixelRatio < 2;
    for (const place of places) {
      const found = this.#nearest(place);
      if (found) this.#paint(context, ...found, this.#box(place), look);
    }
    return context;
  }

  /**
   * The first byte that is shown at that point of the image, if there is one.
   * @param {Point} point
   */
  at([x, y]) {
    if (x < 0 || y < 0 || x >= this.image.width || y >= this.image.height) return undefined;
    const level = this.#level();
    const [across, down] = [x >> level, y >> level];
    const tile = this.#tiles.get(
      key({ level, x: Math.floor(across / TILE), y: Math.floor(down / TILE) }),
    );
    if (!(tile?.data instanceof Uint8Array)) return undefined;
    return tile.data[(down % TILE) * tile.width + (across % TILE)];
  }

  /**
   * The pixel of the image that is shown at that point.
   * @param {Point} point
   * @returns {Point}
   */
  sampled([x, y]) {
    const level = this.#level();
    return [(x >> level) << level, (y >> level) << level];
  }

  #level() {
    return clamp(Math.floor(-Math.log2(viewport.scale * devicePixelRatio)), 0, this.coarsest);
  }

  /** @returns {Generator<Place>} */
  *#visible() {
    const level = this.#level();
    const side = TILE * 2 ** level;
    const [left, top, right, bottom] = visibleBox(this.image);
    for (let y = Math.floor(top / side); y * side < bottom; y++) {
      for (let x = Math.floor(left / side); x * side < right; x++) yield { level, x, y };
    }
  }

  /**
   * @param {Place} place
   * @returns {Box}
   */
  #box({ level, x, y }) {
    const side = TILE * 2 ** level;
    const { width, height } = this.image;
    return [x * side, y * side, Math.min((x + 1) * side, width), Math.min((y + 1) * side, height)];
  }

  /**
   * That tile, or the finest that covers it.
   * @param {Place} place
   * @returns {[Tile, Place] | undefined}
   */
  #nearest({ level, x, y }) {
    for (let up = 0; level + up <= this.coarsest; up++) {
      const place = { level: level + up, x: x >> up, y: y >> up };
      const tile = this.#tiles.get(key(place));
      if (!tile) continue;
      this.#tiles.delete(key(place));
      this.#tiles.set(key(place), tile);
      return [tile, place];
    }
    return undefined;
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Tile} tile
   * @param {Place} place
   * @param {Box} box the part of it that is drawn
   * @param {Look} look
   */
  #paint(context, tile, place, [left, top, right, bottom], look) {
    if (tile.style !== look.style) {
      const { data, width, height } = tile;
      tile.drawn = data instanceof Uint8Array ? look.colour?.(data, width, height) : data;
      tile.style = look.style;
    }
    if (!tile.drawn) return;
    const [x, y] = this.#box(place);
    const step = 2 ** place.level;
    // Onto whole pixels of the screen, or a seam would show between two tiles.
    /** @type {(value: number, start: number) => number} */
    const snap = (value, start) => Math.round((start + value * viewport.scale) * devicePixelRatio);
    const [x0, y0] = [snap(left, viewport.x), snap(top, viewport.y)];
    const [x1, y1] = [snap(right, viewport.x), snap(bottom, viewport.y)];
    context.drawImage(
      tile.drawn,
      (left - x) / step,
      (top - y) / step,
      (right - left) / step,
      (bottom - top) / step,
      x0,
      y0,
      x1 - x0,
      y1 - y0,
    );
  }

  /**
   * One at a time, so that what has left the view is never asked for.
   * @param {Place} place
   * @param {number} stamp
   */
  async #fetch(place, stamp) {
    if (this.#fetching) return;
    this.#fetching = true;
    try {
      const response = await get(`tiles/${this.name}/${this.image.id}/${key(place)}?${this.query}`);
      const data =
        this.name === "picture"
          ? await createImageBitmap(await response.blob())
          : new Uint8Array(await response.arrayBuffer());
      const [left, top, right, bottom] = this.#box(place);
      const width = Math.ceil((right - left) / 2 ** place.level);
      const height = Math.ceil((bottom - top) / 2 ** place.level);
      this.#tiles.set(key(place), { stamp, width, height, data });
      this.#arrivals++;
      for (const old of [...this.#tiles.keys()].slice(0, -MOST_TILES)) this.#tiles.delete(old);
    } catch {
      await sleep(500);
    }
    this.#fetching = false;
    update({});
  }
}

/** @param {string} id of a canvas */
export function cleared(id) {
  const canvas = byId(id, HTMLCanvasElement);
  const [width, height] = sizeOf(canvas);
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.reset();
  return context;
}

/** @param {HTMLElement} canvas in the screen's pixels */
function sizeOf({ clientWidth, clientHeight }) {
  return [clientWidth, clientHeight].map((side) => Math.round(side * devicePixelRatio));
}

/** @param {Place} place */
function key({ level, x, y }) {
  return `${level}/${x}/${y}`;
}
