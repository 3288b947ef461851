/** What the server sends (workspace.py), and what it takes (messages.py). */

type Point = [x: number, y: number];
type Box = [left: number, top: number, right: number, bottom: number];

interface ClassInfo {
  id: number;
  name: string;
  colour: string;
  pixels: number;
  inherited: boolean;
}

type ExportState =
  | { status: "running"; label: string; share: number }
  | { status: "done"; folder: string; problems: string[] }
  | { status: "failed"; problems: string[] }
  | { status: "cancelled" };

interface State {
  version: number;
  project: string;
  folder: string;
  strokes: string;
  images: number;
  classes: ClassInfo[];
  /** By image. A stamp rises whenever the mask changes. */
  stamps: Record<number, number>;
  labelled: number[];
  unread: number;
  unlearned: number;
  undo: number;
  redo: number;
  problems: string[];
  command: string;
  export: ExportState | null;
  loading: boolean;
  following: boolean;
  prediction: { image: number; parts: [...Box, stamp: number][] } | null;
}

interface Listed {
  id: number;
  name: string;
}
interface Opened extends Listed {
  width: number;
  height: number;
}

type Shape =
  | { kind: "stroke"; image: number; label: number; size: number; points: Point[] }
  | { kind: "polygon"; image: number; label: number; points: Point[] };

type Edit =
  | Shape
  | { kind: "accept"; image: number; label: number; point: Point }
  | { kind: "add"; name: string }
  | { kind: "change"; label: number; name: string; colour: string }
  | { kind: "join"; label: number; target: number }
  | { kind: "undo" }
  | { kind: "redo" };

interface Answer {
  state: State;
  image?: number | null;
  among?: number;
}

type Tool = "brush" | "eraser" | "polygon" | "accept" | "pan";
type Mode = "fill" | "outlines" | "unsure" | "hidden";

/** All that the page shows. */
interface Store {
  state: State | null;
  images: Listed[];
  image: Opened | null;
  tool: Tool;
  label: number;
  size: number;
  mode: Mode;
  /** Edits that the server has yet to acknowledge, oldest first. */
  unsaved: (Edit & { key: string })[];
  /** Why the first of them is not saved. */
  obstacle: string;
  connected: boolean;
  /** The shape under the pointer. */
  drawing: Shape | null;
}
