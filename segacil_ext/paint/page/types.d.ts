/** What the server sends (workspace.py), and what it takes (messages.py). */

type Point = [x: number, y: number];
type Box = [left: number, top: number, right: number, bottom: number];
type Part = [...Box, stamp: number];

interface ClassInfo {
  /** In masks. A new class may take one that has become free. */
  id: number;
  /** In edits. */
  key: string;
  name: string;
  colour: string;
  pixels: number;
  inherited: boolean;
  /** IoU, on labels that are held out. */
  score: number | null;
}

type ExportState =
  | { status: "running"; label: string; share: number }
  | { status: "done"; folder: string; problems: string[]; outdated: boolean }
  | { status: "failed"; problems: string[] }
  | { status: "cancelled" };

interface Prediction {
  image: number;
  parts: Part[];
  objects: { stamp: number; whole: boolean; counts: Record<number, number> } | null;
}

interface State {
  version: number;
  project: string;
  folder: string;
  strokes: string;
  images: number;
  /** Rises when the folder's files change. */
  listing: number;
  classes: ClassInfo[];
  /** By image. A stamp rises whenever the mask changes. */
  stamps: Record<number, number>;
  checksums: Record<number, number>;
  labelled: number[];
  unread: number;
  unlearned: number;
  /** The keys of the last few steps, with the next at the end. */
  undo: string[];
  redo: string[];
  problems: string[];
  /** What has gone, of the files that were saved. */
  loss: string | null;
  command: string;
  export: ExportState | null;
  loading: boolean;
  following: boolean;
  scoring: boolean;
  prediction: Prediction | null;
}

interface Listed {
  id: number;
  name: string;
  edition: string;
}
interface Opened extends Listed {
  width: number;
  height: number;
  /** The file's band behind each plane. */
  bands: number[];
}

/** A label of null erases. */
interface Marking {
  image: number;
  checksum: number | null;
  label: string | null;
}
type Stroke = Marking & { kind: "stroke"; size: number; points: Point[] };

type Edit =
  | Stroke
  | (Marking & { kind: "polygon"; points: Point[] })
  | (Marking & { kind: "outline"; rings: Point[][] })
  | (Marking & { kind: "accept"; point: Point; box: Box; parts: Part[] })
  | { kind: "add"; name: string }
  | { kind: "change"; label: string; name: string; colour: string }
  | { kind: "join"; label: string; target: string | null }
  | { kind: "undo" | "redo"; step: string };
type Sent = Edit & { key: string; tab: string };

interface Answer {
  state: State;
  image?: number | null;
  note?: string;
  among?: number;
  rings?: Point[][];
}

/** What the object tool has been told. A click is inside the object, or outside it. */
interface Hints {
  clicks: [...Point, inside: boolean][];
  frame: Box | null;
}

/** What the tool in hand has yet to make labels of. */
interface Sketch extends Partial<Hints> {
  stroke?: Stroke;
  /** Of a polygon. The last one follows the pointer. */
  corners?: Point[];
  rings?: Point[][];
}

/** What a tool does with the pointer and the keys. Points are in the image's pixels. */
interface Actions {
  press?(point: Point): void;
  move?(points: Point[]): void;
  release?(point: Point, event?: PointerEvent): void;
  /** The press was not meant, as at the start of a pinch. */
  cancel?(): void;
  finish?(): void;
  /** Takes back the last part of its sketch. */
  back?(): void;
}

type Tool = "brush" | "eraser" | "polygon" | "object" | "accept" | "pan";
type Mode = "fill" | "outlines" | "objects" | "unsure" | "hidden";

/** All that the page shows. */
interface Store {
  state: State | null;
  images: Listed[];
  image: Opened | null;
  /** Why the chosen image is not open. */
  unreadable: string;
  /** Those of the image that are red, green and blue. */
  planes: number[];
  tool: Tool;
  /** The key of the chosen class, which may have gone. */
  label: string;
  size: number;
  mode: Mode;
  labelsShown: boolean;
  /** Edits that the server has yet to acknowledge, oldest first. */
  unsaved: Sent[];
  /** Why the first of them is not saved. */
  obstacle: string;
  /** How many are unsaved at the addresses of earlier servers, by their ports. */
  stranded: Record<string, number>;
  connected: boolean;
  sketch: Sketch | null;
  /** Of the object tool. */
  outliner: { busy: boolean; fault: string };
}
