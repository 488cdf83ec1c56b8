import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";
import { lineSpans } from "../analysis/functions";
import type { Scope } from "../analysis/scope";
import { at } from "../collections";
import { type Growth, type Points, rows } from "../data/wire";
import { bytes, capitalised, count, percent, printable } from "../format";
import { NO_FILTERS } from "../route";
import { Bar } from "../ui/amounts";
import { Figure, Section } from "../ui/controls";
import { ScopeContext, usePage } from "../ui/hooks";
import { type Lane, LevelChart, peakOf, Sparkline } from "../ui/LevelChart";
import { Where } from "../ui/links";
import { useFirst } from "../ui/Ranking";
import { Document } from "../ui/Region";
import { LineRanking } from "./rankings";

const MOST_LANES = 6;

function lanesOf(scope: Scope, levels: Scope[]): Lane[] {
  const { report } = scope;
  const heaps = rows(report.data.levels.heaps);
  const lanes = report.processes
    .filter(({ id }) => scope.hasProcess(id))
    .map((process) => {
      const all: [string, Points][] = [
        ["Heap", heaps.find((heap) => heap.process === process.id)?.points ?? []],
        ...levels.map((level): [string, Points] => [
          capitalised(printable(level.filter.metric.name)),
          level.levels().get(process.id) ?? [],
        ]),
      ];
      const series = all.filter(([, points]) => points.length > 1);
      const note = series.map(([name, points], nth) => (
        <span class="key">
          <i class={nth > 0 ? "swatch area strong" : "swatch area"} />
          {name}: {bytes(at(points, 0)[1])} → {bytes(at(points, points.length - 1)[1])}, at most {bytes(peakOf(points))}
        </span>
      ));
      return { title: report.processName(process), note, series };
    });
  return lanes.filter(({ series }) => series.length > 0).slice(0, MOST_LANES);
}

export function Memory() {
  const { report, scope, route } = usePage();
  const levels = report.metrics.filter((metric) => report.isLevel(metric)).map((metric) => scope.in(metric));
  const lanes = useMemo(() => lanesOf(scope, levels), [scope]);
  const live = levels.find((level) => level.filter.metric.name !== "retained");
  const lines = useMemo(() => (live ? lineSpans(live, (fn) => report.fn(fn).library === null) : []), [live]);
  return (
    <Document>
      <div class="figures">
        {levels.map(({ filter: { metric, range }, total }) => (
          <Figure
            label={`${capitalised(printable(metric.name))} at the end${range ? " of this range" : ""}, ${metric.method}`}
          >
            {bytes(total)}
          </Figure>
        ))}
        {levels.length === 0 && (
          <Figure label="Largest heap">{bytes(peakOf(report.data.levels.heaps.points.flat()))}</Figure>
        )}
      </div>
      {lanes.length > 0 && <LevelChart lanes={lanes} height={lanes.length > 2 ? 60 : 150} format={bytes} />}
      <div class="two-up">
        <Growing most={10} more={<span class="muted">From the first reading to the last</span>} />
        {live && lines.length > 0 && (
          <Section
            title="Lines whose memory stays"
            more={<a href={route.to("flame", { metric: live.filter.metric.name })}>Flame graph →</a>}
          >
            <ScopeContext value={live}>
              <LineRanking name="Live lines" spans={lines} most={10} named />
            </ScopeContext>
          </Section>
        )}
      </div>
      <Holders most={Infinity} />
    </Document>
  );
}

/** These are of the whole recording, so their links drop the filters. */
function HolderLink({ frames, children }: { frames: number[]; children: string }) {
  const { route } = usePage();
  const address = route.to("flame", { ...NO_FILTERS, metric: "retained", group: null, zoom: frames.join(".") });
  return (
    <a class="name" href={address} title={printable(children)}>
      {printable(children)}
    </a>
  );
}

export function Growing({ most, more }: { most: number; more: ComponentChildren }) {
  const { report, scope } = usePage();
  const [items, rest] = useFirst({ name: "Growth", items: rows(report.data.levels.growth), most });
  if (items.length === 0) return null;
  const holder = ({ place, path }: Growth) =>
    place ? <Where place={place} /> : path ? <HolderLink frames={path[1]}>{path[0]}</HolderLink> : "Outside your code";
  return (
    <Section title={scope.filtered ? "What grew, in the whole recording" : "What grew"} more={more}>
      <ol class="ranking growth">
        {items.map((row) => (
          <li>
            <span class="label">
              {row.isSteady && <span class="chip warning">keeps rising</span>} {holder(row)}
            </span>
            <Sparkline points={row.points} strong={row.isSteady} />
            <span class="number">
              +{bytes(row.last - row.first)} <span class="muted">to {bytes(row.last)}</span>
            </span>
          </li>
        ))}
        {rest}
      </ol>
    </Section>
  );
}

export function Holders({ most }: { most: number }) {
  const { report, scope, route } = usePage();
  const all = rows(report.data.levels.holders);
  if (all.length === 0) return null;
  const whole = report.data.levels.retained;
  const least = all.map((row) => row.bytes).sort((a, b) => b - a)[most - 1] ?? 0;
  return (
    <Section
      title={scope.filtered ? "Who holds the memory, in the whole recording" : "Who holds the memory"}
      more={<a href={route.to("flame", { metric: "retained" })}>Flame graph →</a>}
    >
      <ol class="ranking holders">
        {all
          .filter((row) => row.bytes >= least)
          .map((row) => (
            <li>
              <span class="label" style={{ paddingLeft: `${row.depth * 18}px` }}>
                <HolderLink frames={row.frames}>{row.steps}</HolderLink>
              </span>
              <span class="number muted">{row.objects > 0 && `${count(row.objects)} ×`}</span>
              <Bar share={row.bytes / whole} />
              <span class="number">
                {bytes(row.bytes)}
                <span class="share">{percent(row.bytes / whole)}</span>
              </span>
            </li>
          ))}
      </ol>
    </Section>
  );
}
