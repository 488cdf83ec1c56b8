import { at, entry, lazy } from "../collections";
import { printable } from "../format";
import { readBlock } from "./blocks";
import { type CodeBlock, type Instruction, type LinksBlock, rows } from "./wire";

/** The text and bytecode of one source. */
export interface Code {
  lines: string[] | null;
  functions: Map<number, Instruction[]>;
  instruction: (fn: number, pc: number | null) => Instruction | undefined;
}

export interface TraceStep {
  trace: number;
  step: number;
}

/** Names an instruction in a Map. */
export function placeKey(fn: number, pc: number): number {
  return fn * 2 ** 32 + pc;
}

const sources = new Map<number | null, Promise<Code | null>>();

/** Null if it was left out of the page. */
export function loadCode(source: number | null): Promise<Code | null> {
  return entry(sources, source, async () => {
    const block = await readBlock<CodeBlock>(`code-${source ?? "none"}`);
    if (!block) return null;
    const functions = new Map(block.functions.map(([fn, code]) => [fn, rows(code)]));
    const byPlace = lazy(
      () => new Map([...functions].flatMap(([fn, code]) => code.map((row) => [placeKey(fn, row.pc), row] as const))),
    );
    return {
      lines:
        block.text
          ?.replace(/\r?\n$/, "")
          .split(/\r\n|\n|\r/)
          .map(printable) ?? null,
      functions,
      instruction: (fn: number, pc: number | null) => (pc === null ? undefined : byPlace().get(placeKey(fn, pc))),
    };
  });
}

/** Where traces recorded each instruction of a source, hottest trace first. */
export async function loadLinks(source: number): Promise<Map<number, TraceStep[]>> {
  const links = new Map<number, TraceStep[]>();
  for (const [fn, columns] of (await readBlock<LinksBlock>(`links-${source}`)) ?? []) {
    columns.pc.forEach((pc, row) => {
      const link = { trace: at(columns.trace, row), step: at(columns.stepLessPc, row) + pc };
      entry(links, placeKey(fn, pc), () => []).push(link);
    });
  }
  return links;
}
