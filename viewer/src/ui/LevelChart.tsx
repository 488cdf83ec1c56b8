import type { ComponentChildren } from "preact";
import { at, largest } from "../collections";
import type { Points } from "../data/wire";
import { duration } from "../format";
import { usePage } from "./hooks";
import { Axis, chartNs, RangePicker } from "./TimeChart";

export function peakOf(points: Points): number {
  return largest(points.map(([, value]) => value));
}

interface AreaProps {
  points: Points;
  peak: number;
  /** In microseconds. */
  range: [number, number];
  strong?: boolean;
}

function Area({ points, peak, range: [start, end], strong }: AreaProps) {
  const x = (atUs: number) => ((atUs - start) / (end - start || 1)) * 1000;
  const line = points.map(([atUs, value]) => `${x(atUs)},${100 - (value / (peak || 1)) * 98}`).join(" ");
  return (
    <g class={strong ? "area strong" : "area"}>
      <polygon points={`${x(at(points, 0)[0])},100 ${line} ${x(at(points, points.length - 1)[0])},100`} />
      <polyline points={line} />
    </g>
  );
}

/** From its first point to its last, and from zero up. */
export function Sparkline({ points, strong }: { points: Points; strong?: boolean }) {
  const range: [number, number] = [at(points, 0)[0], at(points, points.length - 1)[0]];
  return (
    <svg class="sparkline" viewBox="0 0 1000 100" preserveAspectRatio="none" aria-hidden="true">
      <Area points={points} peak={peakOf(points)} range={range} strong={strong} />
    </svg>
  );
}

export interface Lane {
  title: string;
  note: ComponentChildren;
  /** Names and points. The second is drawn over the first, and stronger. */
  series: [string, Points][];
}

/** Levels over the whole run, each lane from zero to its own peak. Dragging chooses the time range. */
export function LevelChart({
  lanes,
  height,
  format,
}: {
  lanes: Lane[];
  height: number;
  format: (value: number) => string;
}) {
  const { report } = usePage();
  const { tickNs } = report.data;
  const tip = (tick: number) => (
    <>
      <h3>{duration((tick + 1) * tickNs)}</h3>
      {lanes
        .flatMap(({ series }) => series)
        .map(([name, points]) => {
          const latest = points.findLast(([atUs]) => atUs * 1000 < (tick + 1) * tickNs);
          return latest && <p>{`${name}: ${format(latest[1])}`}</p>;
        })}
    </>
  );
  const chart = (
    <>
      <Axis />
      {lanes.map(({ title, note, series }) => {
        const peak = largest(series.map(([, points]) => peakOf(points)));
        return (
          <>
            <h3 class="lane-title">
              {title} <span class="muted">{note}</span>
            </h3>
            <svg
              class="levels"
              height={height}
              viewBox="0 0 1000 100"
              preserveAspectRatio="none"
              role="img"
              aria-label={title}
            >
              {series.map(([, points], nth) => (
                <Area points={points} peak={peak} range={[0, chartNs(report) / 1000]} strong={nth > 0} />
              ))}
            </svg>
          </>
        );
      })}
    </>
  );
  return report.ticks > 1 ? <RangePicker tip={tip}>{chart}</RangePicker> : <div>{chart}</div>;
}
