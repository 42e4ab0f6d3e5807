import type { Point } from "./api";

export const SCALE = 1.5; // pixels to a point
export const GRID = 8 * SCALE;
export const MORE = "+"; // the port that stands for a block's folded outputs

export type Spot = { x: number; y: number };

export const inPoints = ({ x, y }: Spot): Point => [x / SCALE, y / SCALE];
export const inPixels = ([x, y]: Point): Spot => ({ x: x * SCALE, y: y * SCALE });
export const spotOf = ({ clientX, clientY }: { clientX: number; clientY: number }): Spot => ({
  x: clientX,
  y: clientY,
});
