import { at } from "../../collections";

/** A jump between two rows of a listing. Lane 0 is next to the instructions. */
export interface Arrow {
  from: number;
  to: number;
  count: number;
  lane: number;
}

export const MOST_LANES = 12;

export function passes({ from, to }: Arrow, row: number): boolean {
  return Math.min(from, to) <= row && row <= Math.max(from, to);
}

/** Short jumps get the inner lanes. Jumps to one row share a lane, and so do those past the last lane. */
export function inLanes(jumps: Omit<Arrow, "lane">[]): Arrow[] {
  const lanes: Arrow[][] = Array.from({ length: MOST_LANES }, () => []);
  const span = (jump: Omit<Arrow, "lane">) => Math.abs(jump.to - jump.from);
  for (const jump of jumps.toSorted((a, b) => span(a) - span(b))) {
    const arrow = { ...jump, lane: 0 };
    const crosses = (other: Arrow) =>
      other.to !== arrow.to && (passes(arrow, other.from) || passes(arrow, other.to) || passes(other, arrow.to));
    while (arrow.lane < MOST_LANES - 1 && at(lanes, arrow.lane).some(crosses)) arrow.lane++;
    at(lanes, arrow.lane).push(arrow);
  }
  return lanes.flat();
}
