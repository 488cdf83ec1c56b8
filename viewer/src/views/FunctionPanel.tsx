import { useMemo } from "preact/hooks";
import { lineSpans, neighbours } from "../analysis/functions";
import { heaviest } from "../collections";
import type { Fn } from "../data/report";
import { percent, printable } from "../format";
import { StateBar, StateLegend } from "../ui/amounts";
import { Figure, Prose, Section } from "../ui/controls";
import { usePage } from "../ui/hooks";
import { Dot, FunctionLink, placeAddress, PlaceLink } from "../ui/links";
import { Ranking } from "../ui/Ranking";
import { LineRanking, TraceRanking } from "./rankings";

/** All that is known about one function, with the ways onward from it. */
export function FunctionPanel({ fn }: { fn: Fn }) {
  const { report, scope, route } = usePage();
  const { self, total } = scope.functions();
  const { callers, callees, traces } = useMemo(() => neighbours(scope, fn.id), [scope, fn]);
  const lines = useMemo(() => lineSpans(scope, (id) => id === fn.id), [scope, fn]);
  const source = placeAddress(report, route, [fn.id, null, null]);
  const calls = (title: string, amounts: Map<number, number>) =>
    amounts.size > 0 && (
      <Section title={title}>
        <Ranking
          items={heaviest(amounts, ([, value]) => value)}
          most={6}
          row={([id, value]) => ({ label: <FunctionLink fn={report.fn(id)} />, value })}
        />
      </Section>
    );
  const figure = (label: string, value: number) => (
    <Figure label={label}>
      {scope.format(value)} <small>{percent(scope.share(value))}</small>
    </Figure>
  );
  return (
    <aside class="panel" key={fn.id} aria-label="Function">
      <h1>
        <Dot hue={report.functionHue(fn)} />
        {fn.name}
      </h1>
      <p class="chips">
        <PlaceLink place={[fn.id, null, null]} />
        {fn.marks.map((mark) => (
          <span class="chip warning">{printable(mark)}</span>
        ))}
      </p>
      <p class="chips">
        {report.execution?.byFunction().has(fn.id) && (
          <a class="button" href={route.to("instructions", { show: "listing", fn: fn.id })}>
            Listing
          </a>
        )}
        {source && fn.source !== null && (
          <a class="button" href={source}>
            Source
          </a>
        )}
        <a class="button" href={route.to("flame", { fn: fn.id })}>
          {route.view === "flame" ? "Find all its frames" : "In the flame graph"}
        </a>
      </p>
      <div class="figures">
        {figure("Self", self.of(fn.id))}
        {figure("With callees", total.of(fn.id))}
      </div>
      {report.knowsStates && total.of(fn.id) > 0 && (
        <div class="state-summary">
          <StateBar states={total.states(fn.id)} />
          <StateLegend states={total.states(fn.id)} />
        </div>
      )}
      {report.findings
        .filter((finding) => finding.place?.[0] === fn.id)
        .map((finding) => (
          <a class="notice" href={route.to("summary", { finding: finding.id })}>
            <b>{percent(finding.share)}</b> <Prose text={finding.title} />
          </a>
        ))}
      {calls("Callers", callers)}
      {calls("Callees", callees)}
      {lines.length > 0 && (
        <Section title="Lines">
          <LineRanking spans={lines} most={5} />
        </Section>
      )}
      {traces.size > 0 && (
        <Section title="Traces that run it">
          <TraceRanking amounts={traces} most={5} />
        </Section>
      )}
    </aside>
  );
}
