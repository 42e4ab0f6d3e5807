// What the server is asked, and what it answers. Lengths are points.

export type Point = [number, number];
export type End = { block: string; port: string };
export type Port = { name: string; offset: number; isWired: boolean };

export type Block = {
  name: string;
  x: number;
  y: number;
  width: number;
  height: number;
  lines: { text: string; style: string }[];
  inputs: Port[];
  outputs: Port[];
  signals: { port: string; path: string }[];
  isEstimator: boolean;
  canEnter: boolean;
  file: string | null;
};

export type Wire = {
  source: End;
  target: End;
  entry: unknown;
  points: Point[];
  width: string;
  path: string;
  about: string;
};

export type Problem = {
  level: string[];
  block: string | null;
  member: string | null;
  text: string;
  wire: unknown[] | null;
};

export type Slider = {
  within: (string | number)[];
  value: number;
  low: number;
  high: number;
  step: number;
};

export type Field = {
  keys: string[];
  widget:
    | "flag"
    | "choice"
    | "value"
    | "string"
    | "code"
    | "lines"
    | "formulas"
    | "file"
    | "columns";
  text: string;
  default: string;
  help: string;
  choices: string[];
  chosen: string[];
  isRequired: boolean;
  isCommon: boolean;
  sliders: Slider[];
};

export type Form = { name: string | null; title: string; help: string; fields: Field[] };

export type View = {
  file: string;
  notice: string;
  hasEdits: boolean;
  isOnDisk: boolean;
  hasChangedOnDisk: boolean;
  canUndo: boolean;
  canRedo: boolean;
  stamp: string; // of all that a run depends on
  level: string[];
  blocks: Block[];
  wires: Wire[];
  dots: Point[];
  problems: Problem[];
  form: Form;
};

export type Edit =
  | { op: "add"; title: string; at: Point; isDropped?: boolean }
  | { op: "remove"; blocks?: string[]; wires?: unknown[] }
  | { op: "rename"; block: string; name: string }
  | { op: "connect"; source: End; target: End }
  | { op: "move"; places: Record<string, Point>; isDropped: boolean }
  | { op: "tidy" }
  | { op: "set"; block: string | null; keys: string[]; text: string }
  | { op: "set"; block: string | null; keys: string[]; within: Slider["within"]; number: number }
  | { op: "paste"; text: string };

export type BlockType = { title: string; family: string; aliases: string; help: string };

export type Files = {
  diagrams: { name: string; hasDraft: boolean }[];
  examples: { name: string; about: string }[];
  paths: string[];
};

/** Each of its series is an array of doubles, in base 64. */
export type Line = {
  caption: string;
  colour: number;
  isStepped: boolean;
  values: string;
  low?: string;
  high?: string;
  truth?: string;
  earlier?: string;
};

export type Panel = {
  key: string;
  title: string;
  label: string;
  probe: string | null;
  limits: Point | null;
  lines: Line[];
};

export type Plots = {
  stamp: string;
  time: string;
  unit: string;
  isThinned: boolean;
  panels: Panel[];
  hidden: number;
};

export type Run = {
  status: "idle" | "running" | "live" | "done" | "stopped" | "failed";
  stamp?: string;
  isPaced?: boolean;
  done?: number;
  total?: number;
  seconds?: number;
  error?: string;
  culprit?: string | null;
  missing?: string[];
  plots?: Plots | null;
};

export type Section = {
  title: string;
  rows: string[][];
  hasHeader: boolean;
  grade: string | null;
  verdict: string;
  notes: string[];
};

export const CONFLICT = 409;
export const GONE = 0;

export class Refusal extends Error {
  constructor(
    message: string,
    readonly status: number,
  ) {
    super(message);
  }
}

const token = new URLSearchParams(location.hash.slice(1)).get("token") ?? "";

async function post(name: string, body: object): Promise<Response> {
  const request = {
    method: "POST",
    headers: { "x-blockident-token": token },
    body: JSON.stringify(body),
  };
  const response = await fetch(`/api/${name}`, request).catch(() => {
    const cure = "Start it again, and your edits so far will be there.";
    throw new Refusal(`The editor's server has stopped. ${cure}`, GONE);
  });
  if (!response.ok) throw new Refusal((await response.json()).error, response.status);
  return response;
}

export async function ask<Answer>(name: string, body: object = {}): Promise<Answer> {
  return (await post(name, body)).json();
}

export async function download(name: string, file: string): Promise<void> {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await (await post(name, {})).blob());
  link.download = file;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
