import { entry, groupBy, largest } from "../../collections";
import type { Code } from "../../data/code";
import type { Finding, Fn, Report } from "../../data/report";
import type { Instruction } from "../../data/wire";

export interface CodeRow {
  kind: "code";
  line: number | null;
  /** A line's text stands beside its first instruction, and again where the bytecode returns to it. */
  text: "first" | "again" | "none";
  fn?: Fn;
  instruction?: Instruction;
}

export type Row =
  CodeRow | { kind: "function"; fn: Fn } | { kind: "finding"; finding: Finding; related: number | null };

/** Instructions in a row from one line. */
interface Run {
  fn: Fn;
  line: number | null;
  instructions: Instruction[];
}

/** By the furthest line that their function's bytecode had reached. */
function runsByLine(functions: Fn[], code: Code): Map<number, Run[]> {
  const runs = new Map<number, Run[]>();
  for (const fn of functions) {
    let furthest = fn.first ?? 0;
    let run: Run | undefined;
    for (const instruction of code.functions.get(fn.id) ?? []) {
      const line = instruction.line === 0 ? null : instruction.line;
      if (!run || (line !== null && line !== run.line)) {
        furthest = Math.max(furthest, line ?? 0);
        run = { fn, line, instructions: [] };
        entry(runs, furthest, () => []).push(run);
      }
      run.instructions.push(instruction);
    }
  }
  return runs;
}

function findingsByLine(report: Report, source: number | null): Map<number, Row[]> {
  const rows = new Map<number, Row[]>();
  for (const finding of report.findings) {
    const places = [finding.place, ...finding.related.map(([place]) => place)];
    for (const [position, place] of places.entries()) {
      if (!place || report.fn(place[0]).source !== source) continue;
      entry(rows, place[2] ?? report.fn(place[0]).first ?? 0, () => []).push({
        kind: "finding",
        finding,
        related: position > 0 ? position - 1 : null,
      });
    }
  }
  return rows;
}

/** A source from top to bottom, with each function's bytecode in its own order. */
export function sourceRows(
  report: Report,
  source: number | null,
  code: Code,
  bytecode: boolean,
  known: number[],
): Row[] {
  const functions = report.functionsBySource().get(source) ?? [];
  const starts = groupBy(functions, (fn) => fn.first ?? 0);
  const runs = runsByLine(bytecode ? functions : [], code);
  const findings = findingsByLine(report, source);
  const numbers = [...starts.keys(), ...runs.keys(), ...findings.keys(), ...known];
  const lines = new Set([...numbers, ...Array.from(code.lines ?? [], (_, position) => position + 1)]);
  const textLines = code.lines?.length ?? largest(numbers);
  const rows: Row[] = [];
  for (const line of [...lines].sort((a, b) => a - b)) {
    // An inner function that ends here comes before the instruction that makes its closure.
    const here = (runs.get(line) ?? []).sort((a, b) => (a.fn.last ?? 0) - (b.fn.last ?? 0));
    const byFunction = groupBy(here, (run) => run.fn);
    const lineless = line === 0;
    for (const fn of starts.get(line) ?? []) {
      if (lineless && !byFunction.has(fn)) continue;
      rows.push({ kind: "function", fn });
      if (lineless) for (const run of byFunction.get(fn) ?? []) addRun(rows, run, "none");
    }
    if (!lineless) {
      if (here[0]?.line !== line && line <= textLines) rows.push({ kind: "code", line, text: "first" });
      here.forEach((run, position) => addRun(rows, run, position === 0 && run.line === line ? "first" : "again"));
    }
    rows.push(...(findings.get(line) ?? []));
  }
  return rows;
}

function addRun(rows: Row[], { fn, line, instructions }: Run, text: CodeRow["text"]): void {
  instructions.forEach((instruction, position) => {
    rows.push({ kind: "code", line, text: position === 0 && line !== null ? text : "none", fn, instruction });
  });
}
