/** From a tile of class ids to a picture. */

import { VOID } from "./store.js";

/** The server's confidence, from 0 to 255, at which a pixel starts to glow, and glows fully. */
const SURE = 217;
const UNSURE = 128;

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
    if (mode === "outlines") keepEdges(pixels, data, width);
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
 * @param {Uint32Array} pixels
 * @param {Uint8Array} ids
 * @param {number} width
 */
function keepEdges(pixels, ids, width) {
  for (let i = 0; i < pixels.length; i++) {
    const x = i % width;
    const across = (x > 0 && ids[i - 1] !== ids[i]) || (x + 1 < width && ids[i + 1] !== ids[i]);
    const above = i >= width && ids[i - width] !== ids[i];
    const below = i + width < pixels.length && ids[i + width] !== ids[i];
    if (!(across || above || below)) pixels[i] = 0;
  }
}
