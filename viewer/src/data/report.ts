import { at, groupBy, lazy, sum } from "../collections";
import { printable, shortPath } from "../format";
import type { Execution } from "./execution";
import { rows } from "./wire";
import type * as wire from "./wire";

type Row<Fields> = Fields & { id: number };
export type Fn = Row<wire.Fn>;
export type Trace = Row<wire.Trace>;
export type Abort = Row<wire.Abort>;
export type Finding = Row<wire.Finding>;
export type Thread = Row<wire.Thread>;
export type Metric = Row<wire.Metric>;
export type KeptSpan = Row<wire.KeptSpan>;
export type Process = Row<wire.Process>;

/** In the order of a context's `state`. */
export const STATES = ["compiled", "interpreted", "native", "gc", "compiling", "waiting", "runnable", "unknown"];
export const WAITING = STATES.indexOf("waiting");
export const RUNNABLE = STATES.indexOf("runnable");
export const COMPILING = STATES.indexOf("compiling");
export const STATE_LABELS = ["Compiled", "Interpreted", "Native", "GC", "Compiling", "Waiting", "Runnable", "Unknown"];

export function isOnCpu(state: number): boolean {
  return state !== WAITING && state !== RUNNABLE;
}

/** Whether it is a part of how long a span takes. */
export function isDuration({ name, unit }: Metric): boolean {
  return unit === "ns" && ["time", "waited", "quick", "idle"].includes(name);
}

/** A hue that depends on the text alone, so that it is the same on every run. */
export function hueOf(text: string): number {
  let hash = 0x811c9dc5;
  for (let position = 0; position < text.length; position++) {
    hash = Math.imul(hash ^ text.charCodeAt(position), 0x01000193);
  }
  return (hash >>> 8) % 360;
}

function named<Item extends { name: string }>(item: Item): Item {
  item.name = printable(item.name);
  return item;
}

function printableThread(thread: Thread): Thread {
  for (const key of ["kind", "label", "application"] as const) thread[key] &&= printable(thread[key]);
  return named(thread);
}

/** Whether its amounts count for the line that calls it, as a built-in's and a native frame's do. */
export function isPartOfCaller({ kind, source, library }: wire.Fn): boolean {
  return kind !== "script" && (source === null || library !== null);
}

/** The whole recording, whatever the filters say. */
export class Report {
  readonly run;
  readonly metrics;
  readonly processes;
  readonly threads;
  readonly sources;
  /** The sources that have text or functions to list. */
  readonly files;
  readonly functions: Fn[];
  readonly activities: string[];
  readonly traces: Trace[];
  readonly aborts: Abort[];
  readonly flushes;
  readonly findings: Finding[];
  readonly glossary;
  readonly spanNames: string[];
  readonly keptSpans: KeptSpan[];
  readonly inventories;
  readonly ticks: number;
  /** The states that any sample is in. */
  readonly states: number[];

  constructor(
    readonly data: wire.Overview,
    readonly omissions: string[],
    readonly execution: Execution | null,
    /** The grouping that the page has made its stacks by. */
    readonly group: string | null = null,
  ) {
    this.run = data.run;
    this.metrics = rows(data.metrics);
    this.processes = rows(data.run.processes);
    this.threads = rows(data.threads).map(printableThread);
    this.sources = rows(data.sources).map(named);
    this.functions = rows(data.functions).map(named);
    // The loading of a file is recorded before its text is, and so under a source of its own.
    const withText = new Map(this.sources.filter(({ lines }) => lines !== null).map(({ name, id }) => [name, id]));
    for (const fn of this.functions.filter(({ first, instructions }) => first === null && instructions === 0)) {
      if (this.sources[fn.source ?? -1]?.lines === null) fn.source = withText.get(this.file(fn)) ?? fn.source;
    }
    this.files = this.sources.filter(({ id, lines }) => lines !== null || this.functionsBySource().has(id));
    this.activities = data.activities.name.map(printable);
    this.traces = rows(data.jit.traces);
    this.aborts = rows(data.jit.aborts);
    this.flushes = rows(data.jit.flushes);
    this.findings = rows(data.findings);
    const { opcodes, ir, aborts } = data.glossary;
    this.glossary = { opcodes: new Map(opcodes), ir: new Map(ir), aborts: new Map(aborts) };
    this.spanNames = data.spans.names.map(printable);
    this.keptSpans = rows(data.spans.kept);
    this.inventories = rows(data.levels.inventories);
    const isRetaken = this.inventories.length > this.processes.length;
    const timed =
      data.tickNs > 0 && (data.samples.tick.some((tick) => tick > 0) || this.traces.length > 0 || isRetaken);
    this.ticks = timed ? Math.floor(data.run.durationNs / data.tickNs) + 1 : 0;
    this.states = [...new Set(data.samples.context.map((context) => at(data.contexts.state, context)))].sort();
  }

  readonly exits = lazy(() => groupBy(rows(this.data.jit.exits), (exit) => exit.trace));
  readonly sideTraces = lazy(() => groupBy(this.traces, (trace) => trace.parent));
  readonly functionsBySource = lazy(() => groupBy(this.functions, (fn) => fn.source));
  readonly hasNativeFrames = lazy(() => this.data.stacks.function.some((fn) => this.fn(fn).library !== null));
  /** The stacks that each stack calls; outermost ones are under null. */
  readonly callees = lazy(() => {
    const { caller } = this.data.stacks;
    return groupBy(caller.keys(), (stack) => at(caller, stack));
  });

  /** By stack: itself, or for a built-in or native frame the nearest caller that is neither. */
  readonly owners = lazy(() => this.nearest((_, fn) => !isPartOfCaller(fn)).map((owner, stack) => owner ?? stack));

  /** The same, but past all that has no line: a NIF, or a preloaded function of OTP's that calls a built-in. */
  readonly lineOwners = lazy(() => {
    const { stacks } = this.data;
    const hasLine = (stack: number, fn: Fn) =>
      fn.source !== null && fn.library === null && stacks.first[stack] !== null;
    return this.nearest(hasLine).map((located, stack) =>
      this.fn(at(stacks.function, stack)).kind === "script" ? stack : (located ?? at(this.owners(), stack)),
    );
  });

  /** By stack: the nearest one that passes the test, from itself outwards. */
  private nearest(test: (stack: number, fn: Fn) => boolean): (number | undefined)[] {
    const { stacks } = this.data;
    const found: (number | undefined)[] = [];
    stacks.function.forEach((fn, stack) =>
      found.push(test(stack, this.fn(fn)) ? stack : found[stacks.caller[stack] ?? -1]),
    );
    return found;
  }

  /** False for imported profiles, whose every sample is in the unknown state. */
  get knowsStates(): boolean {
    return this.states.some((state) => STATES[state] !== "unknown");
  }

  /** Whether its amounts are read at a moment, and so do not add up over time. */
  isLevel({ id }: Metric): boolean {
    return this.data.levels.inventories.metric.includes(id);
  }

  /** Whether it has only paths that hold memory, and no calls. */
  get isCensus(): boolean {
    return this.data.levels.holders.depth.length > 0 && this.data.samples.tick.length === 0;
  }

  fn(id: number): Fn {
    return at(this.functions, id);
  }

  trace(id: number): Trace {
    return at(this.traces, id);
  }

  file(fn: Fn): string {
    return fn.source === null ? "" : at(this.sources, fn.source).name;
  }

  /** `file:line`, after the library of a native frame; or the kind of a function that has neither. */
  where(fn: Fn, line: number | null = null, path = shortPath): string {
    const library = fn.library === null ? null : printable(fn.library);
    if (fn.source === null)
      return library ?? { script: "", builtin: "built-in", native: "native", marker: "" }[fn.kind];
    const number = line ?? fn.first;
    return (library === null ? "" : `${library} `) + path(this.file(fn)) + (number ? `:${number}` : "");
  }

  /** A place as the page shows it, and with its whole path. */
  placeWords([id, , line]: wire.Place): [short: string, whole: string] {
    return [this.where(this.fn(id), line), this.where(this.fn(id), line, (path) => path)];
  }

  functionHue(fn: Fn): number {
    return hueOf(`${fn.name} ${shortPath(this.file(fn))}`);
  }

  /** By where it starts, since a trace's number differs from run to run. */
  traceHue({ kind, start: [fn, pc] }: Trace): number {
    return hueOf(`${kind} ${pc ?? ""} ${this.functionHue(this.fn(fn))}`);
  }

  /** The trace, its parent, and so on to its root. */
  lineage(trace: Trace): Trace[] {
    const traces = [trace];
    while (trace.parent !== null) traces.push((trace = this.trace(trace.parent)));
    return traces;
  }

  rootOf(trace: Trace): Trace {
    return this.lineage(trace).at(-1) ?? trace;
  }

  exit(trace: number, number: number | null): wire.Exit | undefined {
    return this.exits()
      .get(trace)
      ?.find((exit) => exit.number === number);
  }

  /** Over the whole recording. */
  attempts(aborts: Abort[]): number {
    const ids = new Set(aborts.map(({ id }) => id));
    const { abort, count } = this.data.jit.attempts;
    return sum(count.filter((_, row) => ids.has(at(abort, row))));
  }

  processName({ runtime, pid, host }: Process): string {
    const manyHosts = this.processes.some((other) => other.host !== host);
    return printable([runtime, pid, manyHosts ? `on ${host}` : null].filter((part) => part !== null).join(" "));
  }
}
