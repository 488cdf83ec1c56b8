import { at } from "../../collections";
import type { Report, Trace } from "../../data/report";

export const [WIDTH, HEIGHT, MARGIN] = [136, 40, 24];
const [COLUMN, ROW] = [WIDTH + 92, HEIGHT + 20];
/** The straight end of a branch, which carries its label. */
const LABEL = 52;

export interface Point {
  x: number;
  y: number;
}

export interface Node extends Point {
  trace: Trace;
}

/** Stands for the side traces of one parent that are not drawn, and all that grew from them. */
export interface Folded extends Point {
  parent: Node;
  traces: Trace[];
}

/** A column for each generation, hottest first. No trace is higher than its parent. */
export function layOut(
  report: Report,
  root: Trace,
  amounts: Float64Array,
  isDrawn: (trace: Trace) => boolean,
): { nodes: Map<number, Node>; folded: Folded[] } {
  const nodes = new Map([[root.id, { trace: root, x: MARGIN, y: MARGIN }]]);
  const folded: Folded[] = [];
  const freeY = new Map<number, number>();
  const besideOf = (parent: Node): Point => {
    const x = parent.x + COLUMN;
    const y = Math.max(parent.y, freeY.get(x) ?? 0);
    freeY.set(x, y + ROW);
    return { x, y };
  };
  // The loop also visits the nodes that it adds, so it goes generation by generation.
  for (const parent of nodes.values()) {
    const sides = (report.sideTraces().get(parent.trace.id) ?? []).toSorted(
      (a, b) => at(amounts, b.id) - at(amounts, a.id),
    );
    for (const trace of sides.filter(isDrawn)) nodes.set(trace.id, { trace, ...besideOf(parent) });
    const traces = sides.filter((trace) => !nodes.has(trace.id));
    if (traces.length > 0) folded.push({ parent, traces, ...besideOf(parent) });
  }
  return { nodes, folded };
}

export function branchPath(from: Point, to: Point): string {
  const [x, y, bendX, endY] = [from.x + WIDTH, from.y + HEIGHT / 2, to.x - LABEL, to.y + HEIGHT / 2];
  const middle = (x + bendX) / 2;
  return `M${x} ${y}C${middle + 8} ${y} ${middle - 8} ${endY} ${bendX} ${endY}H${to.x}`;
}

/** Links run in the gaps under the rows, and join on their way into the trace that they lead to. */
export function linkPath(from: Point, to: Point): string {
  if (from === to) return `M${from.x + 52} ${from.y}c0 -17 -30 -17 -30 -1`;
  const [x, gap, busX] = [from.x + 22, from.y + HEIGHT + 10, to.x + 12];
  const turn = x > busX ? -5 : 5;
  const [bend, endY] = to.y > from.y ? [5, to.y - 1] : [-5, to.y + HEIGHT + 1];
  return `M${x} ${from.y + HEIGHT}V${gap - 5}q0 5 ${turn} 5H${busX - turn}q${turn} 0 ${turn} ${bend}V${endY}`;
}
