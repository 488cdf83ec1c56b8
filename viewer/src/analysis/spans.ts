/** The distribution of each name's spans, and where their time went. */
import { addAt, addTo, at, entry, groupBy, largest, sum } from "../collections";
import { isOnCpu, STATES } from "../data/report";
import { rows, type SpanTally } from "../data/wire";
import type { Scope } from "./scope";

export class Distribution {
  /** By their time. */
  readonly bins: [ns: number, spans: number][];
  readonly count: number;
  readonly totalNs: number;
  readonly minNs: number;
  readonly maxNs: number;

  constructor(readonly tallies: SpanTally[]) {
    const bins = new Map<number, number>();
    for (const tally of tallies) for (const [ns, spans] of tally.bins) addTo(bins, ns, spans);
    this.bins = [...bins].sort(([a], [b]) => a - b);
    this.count = sum(bins.values());
    this.totalNs = sum(tallies.map((tally) => tally.totalNs));
    this.minNs = tallies.reduce((least, tally) => Math.min(least, tally.minNs), Infinity);
    this.maxNs = largest(tallies.map((tally) => tally.maxNs));
  }

  get meanNs(): number {
    return this.totalNs / this.count;
  }

  percentile(percent: number): number {
    let left = Math.ceil((this.count * percent) / 100);
    const [ns = 0] = this.bins.find(([, spans]) => (left -= spans) <= 0) ?? [];
    return Math.min(Math.max(ns, this.minNs), this.maxNs);
  }
}

export interface SpanRow {
  id: number;
  name: string;
  times: Distribution;
  /** Of all its spans together. */
  states: Float64Array;
  cpuNs: number;
  contexts: number[];
}

/** Of the whole run, in the chosen process. */
export function talliesOf(scope: Scope): SpanTally[] {
  return rows(scope.report.data.spans.tallies).filter((tally) => scope.hasProcess(tally.process));
}

/** Slowest first. */
export function spanRows(scope: Scope): SpanRow[] {
  const { contexts, spans } = scope.report.data;
  const inside = new Map<number, number[]>();
  contexts.path.forEach((path, context) => {
    if (path === null || scope.durations()[context] === 0) return;
    for (const name of at(spans.paths, path)) entry(inside, name, (): number[] => []).push(context);
  });
  const tallies = talliesOf(scope).filter(
    (it) => scope.hasMoment(it.atUs) && (scope.filter.span ?? it.name) === it.name,
  );
  const all = Array.from(
    groupBy(tallies, (tally) => tally.name),
    ([id, own]) => {
      const [states, ofName] = [new Float64Array(STATES.length), inside.get(id) ?? []];
      for (const context of ofName) addAt(states, at(contexts.state, context), at(scope.durations(), context));
      const cpuNs = sum(states.filter((_, state) => isOnCpu(state)));
      return {
        id,
        name: at(scope.report.spanNames, id),
        times: new Distribution(own),
        states,
        cpuNs,
        contexts: ofName,
      };
    },
  );
  return all.filter((row) => row.times.count > 0).sort((a, b) => b.times.meanNs - a.times.meanNs);
}
