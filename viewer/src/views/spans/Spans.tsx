import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";
import { Scope } from "../../analysis/scope";
import { type SpanRow, spanRows } from "../../analysis/spans";
import { parts } from "../../analysis/waits";
import { at, largest, sum } from "../../collections";
import type { KeptSpan } from "../../data/report";
import { type Cause, rows } from "../../data/wire";
import { amount, count, duration, percent, plural } from "../../format";
import { Bar, StateBar } from "../../ui/amounts";
import { Prose, Section } from "../../ui/controls";
import { usePage } from "../../ui/hooks";
import { Where } from "../../ui/links";
import { Listed, useFirst } from "../../ui/Ranking";
import { Document } from "../../ui/Region";
import { PartLabel } from "../parts";
import { callAddress, Histogram, OverTime } from "./charts";

/** Of a span's time. */
const NOTABLE = 0.1;

/** The filter for one span has no meaning among all of them. */
function useSpans(): [Scope, SpanRow[]] {
  const { report, scope } = usePage();
  return useMemo(() => {
    const all = scope.filter.call ? new Scope(report, { ...scope.filter, call: null }) : scope;
    return [all, spanRows(all)];
  }, [scope]);
}

const time = (ns: number) => amount(Math.round(ns), "ns");

const FIGURES: [string, (row: SpanRow) => string][] = [
  ["Mean", ({ times }) => time(times.meanNs)],
  ["p50", ({ times }) => time(times.percentile(50))],
  ["p99", ({ times }) => time(times.percentile(99))],
  ["Max", ({ times }) => time(times.maxNs)],
  ["Count", ({ times }) => count(times.count)],
  ["CPU each", ({ times, cpuNs }) => time(cpuNs / times.count)],
  ["Waiting each", ({ times, states, cpuNs }) => time((sum(states) - cpuNs) / times.count)],
];

export function Spans() {
  const { report, route } = usePage();
  const [scope, all] = useSpans();
  const [shown, more] = useFirst({ name: "Spans", items: all, most: 8 });
  const chosen = all.find((row) => row.id === route.number("name")) ?? all[0];
  if (!chosen) return <p class="empty">No span passes the filters.</p>;
  const slowAbove = new Map(report.data.spans.slowAbove).get(chosen.id) ?? Infinity;
  const longest = largest(all.map(({ times, states }) => Math.max(times.meanNs, sum(states) / times.count)));
  const flame = (words: string, metric: string) => (
    <a href={route.to("flame", { span: chosen.id, call: null, metric })}>{words} →</a>
  );
  return (
    <Document>
      <div>
        <table class="spans" aria-label="Spans">
          <tr>
            <th scope="col">Span</th>
            {FIGURES.map(([title]) => (
              <th scope="col">{title}</th>
            ))}
            <td />
          </tr>
          {shown.map((row) => (
            <tr aria-current={row === chosen}>
              <th scope="row">
                <a href={route.with({ name: row.id })} title={row.name}>
                  {row.name}
                </a>
              </th>
              {FIGURES.map(([, text]) => (
                <td>{text(row)}</td>
              ))}
              <td>
                <StateBar states={row.states} whole={longest * row.times.count} />
              </td>
            </tr>
          ))}
        </table>
        {more}
      </div>
      <Section title={`${chosen.name} over time`}>
        <OverTime row={chosen} slowAbove={slowAbove} />
      </Section>
      <Causes name={chosen.id} />
      <div class="two-up">
        <Section title="Distribution">
          <Histogram row={chosen} slowAbove={slowAbove} />
        </Section>
        <Section
          title="Where the mean one spends its time"
          more={
            <span class="chips">
              {flame("Flame graph", "time")}
              {report.metrics.some(({ name }) => name === "waited") && flame("Of its waits", "waited")}
            </span>
          }
        >
          <Parts scope={scope} row={chosen} />
        </Section>
      </div>
      <Slowest scope={scope} name={chosen.id} />
    </Document>
  );
}

function Parts({ scope, row: { contexts, times } }: { scope: Scope; row: SpanRow }) {
  const all = useMemo(() => parts(scope, contexts), [contexts]);
  const [shown, more] = useFirst({ name: "Parts", items: all, most: 5 });
  if (all.length === 0) return <p class="muted">No sample fell into these spans.</p>;
  return (
    <ol class="ranking">
      {shown.map((part) => (
        <li>
          <span class="label">
            <PartLabel part={part} />
          </span>
          <StateBar states={part.states} whole={at(all, 0).ns} />
          <span class="number">
            {time(part.ns / times.count)}
            <span class="share">{percent(part.ns / sum(all.map(({ ns }) => ns)))}</span>
          </span>
        </li>
      ))}
      {more}
    </ol>
  );
}

function Doing({ cause: { doing, place } }: { cause: Cause }) {
  return (
    <>
      <Prose text={doing} /> {place && <Where place={place} />}
    </>
  );
}

function Causes({ name }: { name: number }) {
  const { report, scope } = usePage();
  const causes = rows(report.data.spans.causes).filter((cause) => cause.name === name);
  if (causes.length === 0) return null;
  return (
    <Section
      title="What the slow ones did that the others did not"
      more={scope.filtered && <span class="muted">For the whole recording</span>}
    >
      {causes.map((cause) => (
        <div class="cause">
          <strong class="stake">{time(cause.meanNs)}</strong>
          <span>
            <Doing cause={cause} />
          </span>
          <span class="muted">
            in {plural(cause.spans, "slow span")}; {cause.othersMeanNs > 0 ? time(cause.othersMeanNs) : "none"} in the
            others
          </span>
          <p class="muted">
            {cause.hottest && (
              <span class="key">
                {percent(cause.hottest[1])} of it in <Where place={cause.hottest[0]} />
                {cause.through.map((place) => (
                  <>
                    {" < "}
                    <Where place={place} />
                  </>
                ))}
              </span>
            )}
            {cause.callers.map((place, nth) => (
              <>
                {nth === 0 ? "called from" : " <"} <Where place={place} />
              </>
            ))}
          </p>
        </div>
      ))}
    </Section>
  );
}

function Slowest({ scope, name }: { scope: Scope; name: number }) {
  const { report, route } = usePage();
  const kept = report.keptSpans.filter((span) => span.name === name && scope.hasEvent(span));
  if (kept.length === 0) return null;
  const row = (call: KeptSpan): [ComponentChildren, ComponentChildren] => {
    const all = parts(new Scope(report, { ...scope.filter, call }), new Set(call.samples.context));
    const main = all.filter((part, rank) => rank === 0 || (rank < 3 && part.ns >= NOTABLE * call.totalNs));
    return [
      <>
        <a class="call" href={callAddress(route, call)}>
          <b>{duration(call.totalNs)}</b> at {duration(call.atUs * 1000)}
        </a>
        {main.map((part) => (
          <span class="key">
            {duration(part.ns)} <PartLabel part={part} />
          </span>
        ))}
      </>,
      report.threads.length > 1 && <span class="muted">{at(report.threads, call.thread).name}</span>,
    ];
  };
  return (
    <Section title="Slowest" more={<span class="muted">Each leads to its own flame graph</span>}>
      <Listed name="Slowest" items={kept} most={8} row={row} />
    </Section>
  );
}

export function SlowestSpans() {
  const { report, route } = usePage();
  const [, all] = useSpans();
  const [shown, more] = useFirst({ name: "Spans", items: all, most: 6 });
  if (all.length === 0) return null;
  const causes = rows(report.data.spans.causes).filter((cause) => cause.isMain);
  return (
    <Section title="Slowest spans" more={<a href={route.to("spans")}>All spans →</a>}>
      <ol class="ranking">
        {shown.map(({ id, name, times }) => {
          const cause = causes.find((it) => it.name === id);
          return (
            <>
              <li>
                <span class="label">
                  <a class="name" href={route.to("spans", { name: id })}>
                    {name}
                  </a>{" "}
                  <span class="place">
                    {count(times.count)} ×, p99 {time(times.percentile(99))}
                  </span>
                </span>
                <Bar share={times.meanNs / at(all, 0).times.meanNs} />
                <span class="number">{time(times.meanNs)}</span>
              </li>
              {cause && (
                <li class="note">
                  <span class="label muted">
                    {plural(cause.spans, "slow one")}: {time(cause.meanNs)} <Doing cause={cause} />
                  </span>
                </li>
              )}
            </>
          );
        })}
        {more}
      </ol>
    </Section>
  );
}
