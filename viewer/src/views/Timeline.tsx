import { useMemo } from "preact/hooks";
import { Amounts, type Scope } from "../analysis/scope";
import { at, largest } from "../collections";
import { bytes, capitalised, count, duration, plural, printable } from "../format";
import { StateLegend } from "../ui/amounts";
import { Section } from "../ui/controls";
import { usePage } from "../ui/hooks";
import { Listed } from "../ui/Ranking";
import { Document } from "../ui/Region";
import { Axis, Columns, RangePicker } from "../ui/TimeChart";
import { Hottest } from "./rankings";

interface Lane {
  title: string;
  colour: string;
  amounts: Amounts;
}

function eventLanes(scope: Scope): Lane[] {
  const { ticks, traces, flushes, aborts, data } = scope.report;
  const lane = (title: string, colour: string, events: [thread: number, tick: number, count: number][]) => {
    const amounts = new Amounts(ticks);
    for (const [thread, tick, times] of events)
      if (scope.hasThread(thread)) amounts.add(Math.min(tick, ticks - 1), 0, times);
    return events.length > 0 ? [{ title, colour, amounts }] : [];
  };
  const once = (event: { thread: number; atUs: number }): [number, number, number] => [
    event.thread,
    scope.tickOf(event.atUs),
    1,
  ];
  const { abort, tick, count: attempts } = data.jit.attempts;
  return [
    ...lane("Traces compiled", "accent", traces.map(once)),
    ...lane(
      "Aborts",
      "warning",
      abort.map((id, row) => [at(aborts, id).thread, at(tick, row), at(attempts, row)]),
    ),
    ...lane("Flushes", "text", flushes.map(once)),
  ];
}

export function Timeline() {
  const { report, scope, route } = usePage();
  const { tickNs } = report.data;
  const lanes = useMemo(() => eventLanes(scope), [scope]);
  const flushes = report.flushes.filter((flush) => scope.hasEvent(flush));
  const peak = largest(scope.timeline().totals);
  const tip = (tick: number) => (
    <>
      <h3>
        {duration(tick * tickNs)} – {duration((tick + 1) * tickNs)}
      </h3>
      {report.isLevel(scope.filter.metric) ? (
        <p>{scope.format(scope.timeline().of(tick))}</p>
      ) : (
        <StateLegend states={scope.timeline().states(tick)} />
      )}
      {lanes.map(({ title, amounts }) => amounts.of(tick) > 0 && <p>{`${title}: ${count(amounts.of(tick))}`}</p>)}
    </>
  );
  const heading = (title: string, peak: string) => (
    <h3 class="lane-title">
      {title}{" "}
      <span class="muted">
        at most {peak} in {duration(tickNs)}
      </span>
    </h3>
  );
  return (
    <Document wide>
      <RangePicker tip={tip}>
        <Axis />
        {peak > 0 && (
          <>
            {heading(capitalised(printable(scope.filter.metric.name)), scope.format(peak))}
            <Columns amounts={scope.timeline()} colour={scope.hasStates ? undefined : "accent"} height={150} />
          </>
        )}
        {lanes.map(({ title, colour, amounts }) => (
          <>
            {heading(title, count(largest(amounts.totals)))}
            <Columns amounts={amounts} colour={colour} height={largest(amounts.totals) > 1 ? 36 : 16} />
          </>
        ))}
      </RangePicker>
      <div class="under-chart">
        {scope.hasStates && <StateLegend states={scope.states()} />}
        <span class="spacer" />
        <span class="muted">Drag over the chart to filter every view.</span>
      </div>
      <div class="two-up">
        <Hottest most={8} suffix={scope.filter.range ? " in this range" : ""} />
        {flushes.length > 0 && (
          <Section title={plural(flushes.length, "flush", "flushes")} isSought={route.text("show") === "flushes"}>
            <Listed
              name="Flushes"
              items={flushes}
              most={8}
              row={(flush) => [
                <span title={printable(flush.reason)}>
                  <span class="moment">{duration(flush.atUs * 1000)}</span> {printable(flush.reason)}
                </span>,
                <span class="muted">
                  {plural(flush.traces, "trace")}, {bytes(flush.machineBytes)}
                </span>,
              ]}
            />
          </Section>
        )}
      </div>
    </Document>
  );
}
