import { groupBy, largest, lazy, sum } from "../collections";
import { placeKey } from "./code";
import { type ExecutionBlock, type InstructionStats, rows } from "./wire";

/** Exact statistics of the instructions that ran, over all threads and the whole run. */
export class Execution {
  readonly instructions;
  readonly opcodes;
  readonly pairs;
  readonly loops;
  readonly totalNs: number;
  /** The metrics, such as gas, that instructions have a cost in. */
  readonly costMetrics: number[];

  constructor(readonly data: ExecutionBlock) {
    this.instructions = rows(data.instructions);
    this.opcodes = rows(data.opcodes);
    this.pairs = rows(data.pairs);
    this.loops = rows(data.loops);
    this.totalNs = sum(this.opcodes.map((row) => row.totalNs ?? 0));
    this.costMetrics = [...new Set(this.opcodes.flatMap((row) => row.costs.map(([metric]) => metric)))];
  }

  readonly byFunction = lazy(() => groupBy(this.instructions, (row) => row.place[0]));
  readonly jumps = lazy(() => groupBy(rows(this.data.jumps), (jump) => jump.function));
  private readonly byPlace = lazy(
    () => new Map(this.instructions.map((row) => [placeKey(row.place[0], row.place[1] ?? 0), row])),
  );

  /** How many bins every distribution is drawn with, so that they compare. */
  readonly bins = lazy(() => 1 + largest(this.instructions.map((row) => row.spread?.bins.at(-1)?.[0] ?? 0)));

  at(fn: number, pc: number): InstructionStats | undefined {
    return this.byPlace().get(placeKey(fn, pc));
  }

  has(field: "spread" | "branch" | "reads" | "writes"): boolean {
    return this.data.instructions[field].some((value) => value !== null);
  }
}
