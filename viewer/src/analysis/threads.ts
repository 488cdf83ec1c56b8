import { addAt, addTo, at, entry, groupBy, heaviest, sum } from "../collections";
import { isOnCpu, STATES, type Thread } from "../data/report";
import type { Params } from "../route";
import { NO_KIND } from "./groups";
import type { Scope } from "./scope";

export type ThreadGrouping = "thread" | "kind" | "app";

export function threadWords({ name, label, kind, application }: Thread): string[] {
  return [name, label, kind, application].filter((word) => word !== null);
}

export function groupName({ name, kind, application }: Thread, by: ThreadGrouping): string {
  return { thread: name, kind: kind ?? NO_KIND, app: application ?? "(no application)" }[by];
}

/** One thread, or all of a kind or an application. */
export interface ThreadRow {
  name: string;
  threads: Thread[];
  /** Leaves only these threads. */
  filter: Params;
  states: Float64Array;
  total: number;
  /** All that was on a CPU. */
  running: number;
}

export function threadRows(scope: Scope, threads: readonly Thread[], by: ThreadGrouping): ThreadRow[] {
  const groups = groupBy(threads, (thread) => (by === "thread" ? thread.id : groupName(thread, by)));
  return Array.from(groups, ([key, alike]) => {
    const states = new Float64Array(STATES.length);
    const amounts = scope.threads();
    for (const { id } of alike) amounts.states(id).forEach((amount, state) => addAt(states, state, amount));
    const running = sum(alike.map(({ id }) => amounts.running(id)));
    const name = groupName(at(alike, 0), by);
    return { name, threads: alike, filter: { [by]: key }, states, total: sum(states), running };
  });
}

/** For each row, the function that has the most of its running. */
export function hottestFunctions({ report, weights }: Scope, rows: ThreadRow[]): Map<ThreadRow, number | undefined> {
  const { contexts, stacks } = report.data;
  const rowOf = new Map(rows.flatMap((row) => row.threads.map(({ id }) => [id, row] as const)));
  const sums = new Map<ThreadRow, Map<number, number>>();
  weights.forEach((weight, context) => {
    const [row, fn] = [rowOf.get(at(contexts.thread, context)), stacks.function[contexts.stack[context] ?? -1]];
    if (!row || fn === undefined || weight === 0 || !isOnCpu(at(contexts.state, context))) return;
    const functions = entry(sums, row, () => new Map<number, number>());
    addTo(functions, fn, weight);
  });
  return new Map(Array.from(sums, ([row, functions]) => [row, heaviest(functions, ([, value]) => value)[0]?.[0]]));
}
