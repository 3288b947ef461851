/** From a tile of class ids to a picture. */

import { VOID } from "./store.js";

/** The server's confidence, from 0 to 255, at which a pixel starts to glow, and glows fully. */
const SURE = 217;
const UNSURE = 128;
/** The opacity inside an object, of 255. */
const FAINT = 70;

/**
 * @param {ClassInfo[]} classes
 * @param {Mode} mode
 * @returns {(data: Uint8Array, width: number, height: number) => CanvasImageSource}
 */
export function colouring(classes, mode) {
  return (data, width, height) => {
    const picture = new ImageData(width, height);
    const pixels = new Uint32Array(picture.data.buffer);
    const table = mode === "unsure" ? glow() : palette(classes);
    const first = mode === "unsure" ? pixels.length : 0; // the confidence follows the classes
    for (let i = 0; i < pixels.length; i++) pixels[i] = table[data[first + i]];
    const objects = data.subarray(2 * pixels.length);
    for (let i = 0; mode === "outlines" && i < pixels.length; i++)
      if (!isEdge(data, i, width, pixels.length)) pixels[i] = 0;
    for (let i = 0; mode === "objects" && i < pixels.length; i++) {
      if (!objects[i]) pixels[i] = 0;
      else if (!isEdge(objects, i, width, pixels.length)) picture.data[4 * i + 3] = FAINT;
    }
    const canvas = new OffscreenCanvas(width, height);
    canvas.getContext("2d")?.putImageData(picture, 0, 0);
    return canvas;
  };
}

/** @param {ClassInfo[]} classes */
function palette(classes) {
  const table = new Uint8Array(4 * (VOID + 1));
  for (const { id, colour } of classes) {
    table.set(
      [...[1, 3, 5].map((at) => Number.parseInt(colour.slice(at, at + 2), 16)), 255],
      4 * id,
    );
  }
  return new Uint32Array(table.buffer);
}

function glow() {
  const table = new Uint8ClampedArray(4 * 256);
  for (let confidence = 0; confidence < SURE; confidence++) {
    const doubt = (SURE - confidence) / (SURE - UNSURE);
    table.set([255, 230 * (1 - doubt), 200 * doubt, 255 * doubt], 4 * confidence);
  }
  return new Uint32Array(table.buffer);
}

/**
 * @param {Uint8Array} values
 * @param {number} i
 * @param {number} width
 * @param {number} length of the plane
 */
function isEdge(values, i, width, length) {
  const [x, own] = [i % width, values[i]];
  const across = (x > 0 && values[i - 1] !== own) || (x + 1 < width && values[i + 1] !== own);
  const above = i >= width && values[i - width] !== own;
  return across || above || (i + width < length && values[i + width] !== own);
}
