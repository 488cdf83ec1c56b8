/** Where time was spent, running or waiting, by the nearest line of the user's. */
import { addAt, at, entry, heaviest } from "../collections";
import { isOnCpu, RUNNABLE, STATES } from "../data/report";
import type { Place } from "../data/wire";
import { Scope } from "./scope";

export interface Part {
  doing: "running" | "waiting" | "runnable" | "idle";
  /** A position in `awaited`, for what is waiting. */
  awaited: number | null;
  place: Place | null;
  ns: number;
  states: Float64Array;
}

/** Longest first. Waiting that is no wait, as that of a server for work, is idle. */
export function parts(scope: Scope, among: Iterable<number> = scope.weights.keys()): Part[] {
  const { contexts, lines } = scope.report.data;
  const found = new Map<string, Part>();
  for (const context of among) {
    const [ns, state, awaited] = [
      at(scope.durations(), context),
      at(contexts.state, context),
      at(contexts.awaited, context),
    ];
    if (ns === 0) continue;
    const doing = awaited !== null ? "waiting" : isOnCpu(state) ? "running" : state === RUNNABLE ? "runnable" : "idle";
    const line = doing === "waiting" || doing === "running" ? at(contexts.line, context) : null;
    const part = entry(found, `${doing} ${awaited} ${line}`, (): Part => {
      return { doing, awaited, place: lines[line ?? -1] ?? null, ns: 0, states: new Float64Array(STATES.length) };
    });
    part.ns += ns;
    addAt(part.states, state, ns);
  }
  return heaviest(found.values(), (part) => part.ns);
}

export function waits(scope: Scope): Part[] {
  const { awaited } = scope.report.data.contexts;
  return parts(
    scope,
    [...awaited.keys()].filter((context) => awaited[context] !== null),
  );
}

/** What the threads that a wait is for did, in the same range of time. Empty if it is for none. */
export function serverParts({ report, filter }: Scope, awaited: number): Part[] {
  const threads = new Set(at(report.data.awaited.threads, awaited));
  if (threads.size === 0) return [];
  return parts(new Scope(report, { ...filter, threads, process: null, span: null, call: null, without: [] }));
}
