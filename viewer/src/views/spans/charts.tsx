/** Both charts have durations on a logarithmic axis, so that the usual spans and the spikes both show. */
import { useMemo, useRef } from "preact/hooks";
import { Distribution, type SpanRow, talliesOf } from "../../analysis/spans";
import { addTo, clamp, groupBy, largest } from "../../collections";
import type { KeptSpan } from "../../data/report";
import { duration, plural } from "../../format";
import type { Route } from "../../route";
import { usePage, useSize } from "../../ui/hooks";
import { Axis, chartNs, roundDuration } from "../../ui/TimeChart";

const HEIGHT = 190;
const MOST_DOTS = 1500;
const BARS = 64;
/** An axis spans at least this factor, and at most the second. */
const [NARROWEST, WIDEST] = [4, 1e5];

class LogScale {
  readonly low: number;
  readonly high: number;

  constructor(minNs: number, maxNs: number) {
    const margin = Math.max(1.25, Math.sqrt((NARROWEST * minNs) / Math.max(1, minNs, maxNs)) || 0);
    this.high = Math.max(1, maxNs) * margin;
    this.low = clamp(minNs / margin, this.high / WIDEST, this.high / NARROWEST);
  }

  /** From 0 to 1. */
  part(ns: number): number {
    return Math.log(clamp(ns, this.low, this.high) / this.low) / Math.log(this.high / this.low);
  }

  at(part: number): number {
    return this.low * (this.high / this.low) ** part;
  }

  get marks(): number[] {
    const factors = this.high / this.low > 200 ? [1] : [1, 2, 5];
    const all = Array.from({ length: 20 }, (_, power) => factors.map((factor) => factor * 10 ** power));
    return all.flat().filter((ns) => ns >= this.low && this.part(ns) < 0.95);
  }
}

/** The flame graph of one span, with its waiting. */
export function callAddress(route: Route, { id }: KeptSpan): string {
  return route.to("flame", { call: id, span: null, metric: "time", without: null });
}

interface Props {
  row: SpanRow;
  slowAbove: number;
}

/** A band from the median to the 99th percentile of all spans, and a dot for each kept one. */
export function OverTime({ row, slowAbove }: Props) {
  const { report, scope, route } = usePage();
  const box = useRef<HTMLDivElement>(null);
  const { width } = useSize(box);
  const { intervalNs } = report.data.spans;
  const intervals = useMemo(() => {
    const tallies = talliesOf(scope).filter((tally) => tally.name === row.id);
    const groups = groupBy(tallies, (tally) => Math.floor((tally.atUs * 1000) / intervalNs));
    return Array.from(groups, ([nth, own]) => [nth * intervalNs, new Distribution(own)] as const);
  }, [scope, row.id]);
  const kept = report.keptSpans
    .filter((span) => span.name === row.id && scope.hasThread(span.thread))
    .slice(0, MOST_DOTS);
  const usual = intervals.reduce((least, [, times]) => Math.min(least, times.percentile(5)), Infinity);
  const scale = new LogScale(usual, largest([...intervals.map(([, times]) => times.maxNs), kept[0]?.totalNs ?? 0]));
  const x = (ns: number) => Math.min(1, ns / chartNs(report)) * width;
  const y = (ns: number) => (1 - scale.part(ns)) * HEIGHT;
  const inRange = (atUs: number) => (scope.hasMoment(atUs) ? undefined : "outside");
  return (
    <div ref={box}>
      <Axis />
      <svg class="span-chart" height={HEIGHT} role="group" aria-label="Spans over time">
        {scale.marks.map((ns) => (
          <line class="grid" x2={width} y1={y(ns)} y2={y(ns)} />
        ))}
        {intervals.map(([atNs, times]) => {
          const [left, right, median, tail] = [
            x(atNs),
            x(atNs + intervalNs),
            times.percentile(50),
            times.percentile(99),
          ];
          return (
            <g class={inRange(atNs / 1000)}>
              <title>{`${plural(times.count, "span")} from ${duration(atNs)}: median ${duration(median)}, p99 ${duration(tail)}`}</title>
              <rect class="band" x={left} y={y(tail)} width={right - left} height={y(median) - y(tail)} />
              <line class="median" x1={left} x2={right} y1={y(median)} y2={y(median)} />
            </g>
          );
        })}
        {kept.toReversed().map((span) => {
          const [isSlow, cx, cy] = [span.totalNs > slowAbove, x(span.atUs * 1000), y(span.totalNs)];
          const words = `${duration(span.totalNs)} at ${duration(span.atUs * 1000)}`;
          return (
            <a href={callAddress(route, span)} class={inRange(span.atUs)} aria-label={words} tabindex={-1}>
              <title>{words}</title>
              <circle class={isSlow ? "kept slow" : "kept"} cx={cx} cy={cy} r={isSlow ? 4 : 2} />
            </a>
          );
        })}
        {scale.marks.map((ns) => (
          <text x={width - 2} y={y(ns) - 3} text-anchor="end">
            {roundDuration(ns)}
          </text>
        ))}
      </svg>
      <ul class="legend chart-legend">
        <li>
          <i class="swatch area" />
          Median to p99
        </li>
        <li>
          <i class="swatch kept" />
          Kept span
        </li>
        {slowAbove < Infinity && (
          <li>
            <i class="swatch kept slow" />
            Over {duration(slowAbove)}
          </li>
        )}
        <li class="muted">A dot leads to that span's flame graph.</li>
      </ul>
    </div>
  );
}

/** Heights are square roots, to show the tail. */
export function Histogram({ row: { times }, slowAbove }: Props) {
  const box = useRef<HTMLDivElement>(null);
  const { width } = useSize(box);
  const [scale, bars, height] = [new LogScale(times.minNs, times.maxNs), new Map<number, number>(), 110];
  for (const [ns, spans] of times.bins) addTo(bars, Math.min(BARS - 1, Math.floor(scale.part(ns) * BARS)), spans);
  const most = largest(bars.values());
  return (
    <div ref={box}>
      <svg class="span-chart" height={height} role="img" aria-label="Distribution of durations">
        {Array.from(bars, ([bar, spans]) => {
          const [from, to, size] = [
            scale.at(bar / BARS),
            scale.at((bar + 1) / BARS),
            Math.max(2, Math.sqrt(spans / most) * (height - 4)),
          ];
          return (
            <rect
              class={from > slowAbove ? "kept slow" : "kept"}
              x={(bar / BARS) * width}
              y={height - size}
              width={(width / BARS) * 0.85}
              height={size}
            >
              <title>{`${plural(spans, "span")} from ${duration(from)} to ${duration(to)}`}</title>
            </rect>
          );
        })}
      </svg>
      <div class="axis below">
        {scale.marks.map((ns) => (
          <span style={{ left: `${scale.part(ns) * 100}%` }}>{roundDuration(ns)}</span>
        ))}
      </div>
    </div>
  );
}
