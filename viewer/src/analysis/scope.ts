import { addAt, addTo, at, entry, lazy, sum } from "../collections";
import { isDuration, isOnCpu, type KeptSpan, type Metric, type Report, STATES } from "../data/report";
import type { Held, Points } from "../data/wire";
import { amount } from "../format";
import type { Route } from "../route";
import { search } from "../search";
import { functionActivities, lineActivities } from "./activities";
import { functionCosts } from "./functions";
import { groupedReport, groupings } from "./groups";
import { payers } from "./payers";
import { groupName, threadWords } from "./threads";

export interface Filter {
  metric: Metric;
  process: number | null;
  /** Null for all. */
  threads: Set<number> | null;
  /** A position in the names of spans. */
  span: number | null;
  /** Its samples take the place of the recording's. */
  call: KeptSpan | null;
  /** Ticks, the first included and the second not. */
  range: [number, number] | null;
  without: string[];
  group: string | null;
}

const NO_METRIC: Metric = { id: 0, name: "time", unit: "ns", method: "sampled" };

function chosenThreads({ threads }: Report, route: Route): Set<number> | null {
  const one = route.row("thread", threads);
  if (!one && ["threads", "kind", "app"].every((key) => route.text(key).trim() === "")) return null;
  const chosen = search(route.text("threads"), one ? [one] : threads, threadWords).filter((thread) =>
    (["kind", "app"] as const).every((by) => ["", groupName(thread, by)].includes(route.text(by))),
  );
  return new Set(chosen.map(({ id }) => id));
}

const groupedReports = new Map<string, Report>();

export function filterOf(report: Report, route: Route): Filter {
  const tick = (key: string) => {
    const ms = route.number(key);
    return ms === null || report.ticks === 0 ? null : Math.round((ms * 1e6) / report.data.tickNs);
  };
  const [from, to] = [tick("from"), tick("to")];
  return {
    metric:
      report.metrics.find((metric) => metric.name === route.text("metric")) ??
      report.metrics[report.data.firstMetric] ??
      NO_METRIC,
    process: route.row("process", report.processes)?.id ?? null,
    threads: chosenThreads(report, route),
    span: route.row("span", report.spanNames) === undefined ? null : route.number("span"),
    call: route.row("call", report.keptSpans) ?? null,
    range: from === null && to === null ? null : [from ?? 0, to ?? report.ticks],
    without: route.text("without").split(".").filter(Boolean),
    group: groupings(report).find(([key]) => key === route.text("group"))?.[0] ?? null,
  };
}

/** Amounts for a number of rows, each split by VM state. */
export class Amounts {
  readonly totals: Float64Array;
  private readonly split: Float64Array;

  constructor(rows: number) {
    this.totals = new Float64Array(rows);
    this.split = new Float64Array(rows * STATES.length);
  }

  add(row: number, state: number, amount: number): void {
    addAt(this.totals, row, amount);
    addAt(this.split, row * STATES.length + state, amount);
  }

  addRow(row: number, other: Amounts, otherRow: number): void {
    if (other.of(otherRow) === 0) return;
    for (let state = 0; state < STATES.length; state++) {
      this.add(row, state, at(other.split, otherRow * STATES.length + state));
    }
  }

  of(row: number): number {
    return at(this.totals, row);
  }

  /** All that was on a CPU. */
  running(row: number): number {
    return sum(this.states(row).filter((_, state) => isOnCpu(state)));
  }

  states(row: number): Float64Array {
    return this.split.subarray(row * STATES.length, (row + 1) * STATES.length);
  }
}

/** The samples that pass the filters, and sums over them, each worked out when first asked for. */
export class Scope {
  /** By context. */
  readonly weights: Float64Array;
  readonly total: number;
  samples = 0;
  private readonly siblings = new Map<number, Scope>();

  constructor(
    readonly report: Report,
    readonly filter: Filter,
    /** The scope that this one has the groups of. */
    readonly ungrouped: Scope | null = null,
  ) {
    const { samples, contexts } = report.data;
    const { metric, call } = filter;
    this.weights = new Float64Array(contexts.thread.length);
    if (call) {
      // One span's time is all of its length, in whatever metric.
      const isWhole = metric.name === "time";
      this.add(call.samples, (row) => {
        const own = at(report.metrics, at(call.samples.metric, row));
        return isWhole ? isDuration(own) : own.id === metric.id;
      });
    } else {
      this.add(samples, (row) => samples.metric[row] === metric.id && this.hasTick(at(samples.tick, row)));
      const taken = report.inventories.filter((it) => it.metric === metric.id && this.hasMoment(it.atUs));
      for (const last of new Map(taken.map((it) => [it.process, it])).values()) this.add(last.samples, () => true);
    }
    this.total = sum(this.weights);
  }

  private add({ context, amount, count }: Held, counts: (row: number) => boolean): void {
    for (let row = 0; row < context.length; row++) {
      if (counts(row) && this.hasContext(at(context, row))) {
        addAt(this.weights, at(context, row), at(amount, row));
        this.samples += at(count, row);
      }
    }
  }

  private hasContext(context: number): boolean {
    const { contexts, spans } = this.report.data;
    const { span, without } = this.filter;
    return (
      this.hasThread(at(contexts.thread, context)) &&
      !without.includes(at(STATES, at(contexts.state, context))) &&
      (span === null || (spans.paths[contexts.path[context] ?? -1]?.includes(span) ?? false))
    );
  }

  hasProcess(id: number): boolean {
    return (this.filter.process ?? id) === id;
  }

  hasMoment(atUs: number): boolean {
    return this.hasTick(this.tickOf(atUs));
  }

  hasThread(id: number): boolean {
    const { process, threads } = this.filter;
    return (threads?.has(id) ?? true) && (process === null || this.report.threads[id]?.process === process);
  }

  hasTick(tick: number): boolean {
    const { range } = this.filter;
    return !range || (tick >= range[0] && tick < range[1]);
  }

  hasEvent({ thread, atUs }: { thread: number; atUs: number }): boolean {
    return this.hasThread(thread) && this.hasMoment(atUs);
  }

  tickOf(atUs: number): number {
    return Math.floor((atUs * 1000) / this.report.data.tickNs);
  }

  get filtered(): boolean {
    const { process, threads, span, call, range, without } = this.filter;
    return [process, threads, span, call, range].some((part) => part !== null) || without.length > 0;
  }

  share(value: number): number {
    return this.total > 0 ? value / this.total : 0;
  }

  format(value: number): string {
    return amount(value, this.filter.metric.unit);
  }

  /** The same filters, for another metric. */
  in(metric: Metric): Scope {
    if (metric === this.filter.metric) return this;
    return entry(this.siblings, metric.id, () => new Scope(this.report, { ...this.filter, metric }));
  }

  /** By context: how long it lasted, on a CPU or off it, whatever the chosen metric. */
  readonly durations = lazy(() => {
    const metrics = this.report.metrics.filter(this.filter.call ? ({ name }) => name === "time" : isDuration);
    const sums = new Float64Array(this.weights.length);
    for (const metric of metrics) this.in(metric).weights.forEach((weight, context) => addAt(sums, context, weight));
    return sums.map((ns, context) => (this.report.data.contexts.isEcho[context] ? 0 : ns));
  });

  /** The same samples, with the chosen groups in place of functions. */
  readonly grouped = lazy((): Scope => {
    const { group, metric } = this.filter;
    if (group === null || this.ungrouped) return this;
    const report = entry(groupedReports, group, () => groupedReport(this.report, group));
    return new Scope(report, { ...this.filter, metric: report.metrics[metric.id] ?? metric }, this);
  });

  private byContext(rows: number, rowOf: (context: number) => number | null): Amounts {
    const amounts = new Amounts(rows);
    this.weights.forEach((weight, context) => {
      const row = weight > 0 ? rowOf(context) : null;
      if (row !== null) amounts.add(row, at(this.report.data.contexts.state, context), weight);
    });
    return amounts;
  }

  private byColumn(rows: number, column: "thread" | "stack" | "trace"): Amounts {
    return this.byContext(rows, (context) => at(this.report.data.contexts[column], context));
  }

  readonly states = lazy(() => this.byContext(1, () => 0).states(0));
  readonly threads = lazy(() => this.byColumn(this.report.threads.length, "thread"));
  readonly traces = lazy(() => this.byColumn(this.report.traces.length, "trace"));
  readonly stackSelf = lazy(() => this.byColumn(this.report.data.stacks.caller.length, "stack"));
  readonly functions = lazy(() => functionCosts(this));
  readonly payers = lazy(() => payers(this));
  readonly functionActivities = lazy(() => functionActivities(this));
  readonly lineActivities = lazy(() => lineActivities(this));

  /**
   * Like `stackSelf`, but a built-in's amount stays with its caller, whose lines one can open.
   * A native frame's counts twice: for that caller, and in its own source.
   */
  readonly lineSelf = lazy(() => {
    const { stacks } = this.report.data;
    const amounts = new Amounts(stacks.caller.length);
    this.report.lineOwners().forEach((owner, stack) => {
      amounts.addRow(owner, this.stackSelf(), stack);
      const isNative = this.report.fn(at(stacks.function, stack)).library !== null;
      if (isNative && owner !== stack) amounts.addRow(stack, this.stackSelf(), stack);
    });
    return amounts;
  });

  readonly stackTotal = lazy(() => {
    const { caller } = this.report.data.stacks;
    const total = this.byColumn(caller.length, "stack");
    for (let stack = caller.length - 1; stack >= 0; stack--) {
      const outer = at(caller, stack);
      if (outer !== null) total.addRow(outer, total, stack);
    }
    return total;
  });

  /** By tick, over the whole run: the range is chosen from this. */
  readonly timeline = lazy(() => {
    const { samples, contexts } = this.report.data;
    const amounts = new Amounts(this.report.ticks);
    samples.tick.forEach((tick, row) => {
      const context = at(samples.context, row);
      if (samples.metric[row] === this.filter.metric.id && this.hasContext(context))
        amounts.add(tick, at(contexts.state, context), at(samples.amount, row));
    });
    // A level stays until it is read again.
    for (const points of this.levels().values()) {
      points.forEach(([atUs, level], nth) => {
        const end = Math.min(this.report.ticks, this.tickOf(points[nth + 1]?.[0] ?? Infinity));
        for (let tick = this.tickOf(atUs); tick < end; tick++) amounts.add(tick, 0, level);
      });
    }
    return amounts;
  });

  /** By process, over the whole run: the sum of each inventory. */
  readonly levels = lazy(() => {
    const series = new Map<number, Points>();
    for (const { process, metric, atUs, samples } of this.report.inventories) {
      if (metric !== this.filter.metric.id) continue;
      const level = sum(samples.amount.filter((_, row) => this.hasContext(at(samples.context, row))));
      entry(series, process, (): Points => []).push([atUs, level]);
    }
    return series;
  });

  /** Whether amounts are worth showing by the VM's state. */
  get hasStates(): boolean {
    return this.report.knowsStates && !this.report.isLevel(this.filter.metric);
  }

  /** Attempts by abort. */
  readonly aborts = lazy(() => {
    const { abort, tick, count } = this.report.data.jit.attempts;
    const attempts = new Map<number, number>();
    abort.forEach((id, row) => {
      const passes = this.hasTick(at(tick, row)) && this.hasThread(at(this.report.aborts, id).thread);
      if (passes) addTo(attempts, id, at(count, row));
    });
    return attempts;
  });
}
