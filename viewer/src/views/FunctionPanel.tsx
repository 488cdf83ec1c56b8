import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";
import { lineSpans, neighbours } from "../analysis/functions";
import { members } from "../analysis/groups";
import type { Scope } from "../analysis/scope";
import { heaviest } from "../collections";
import type { Fn } from "../data/report";
import { capitalised, percent, printable } from "../format";
import { StateBar, StateLegend } from "../ui/amounts";
import { Prose, Section } from "../ui/controls";
import { ScopeContext, usePage } from "../ui/hooks";
import { Dot, FunctionLink, placeAddress, PlaceLink, Where } from "../ui/links";
import { Ranking } from "../ui/Ranking";
import { Panel } from "../ui/Region";
import { ActivityRanking } from "./activities";
import { LineRanking, TraceRanking } from "./rankings";

/** Its amounts in every metric, since a table may be sorted by any of them. */
function Costs({ fn }: { fn: Fn }) {
  const { report, scope } = usePage();
  const scopes = [...new Set([scope.filter.metric, ...report.metrics])].map((metric) => scope.in(metric));
  const cell = (some: Scope, part: "self" | "total") => {
    const value = some.functions()[part].of(fn.id);
    return (
      <td>
        {value === 0 ? (
          <span class="faint">–</span>
        ) : (
          <>
            <b>{some.format(value)}</b> <small>{percent(some.share(value))}</small>
          </>
        )}
      </td>
    );
  };
  return (
    <table class="costs">
      <tr>
        <td />
        <th scope="col">Self</th>
        <th scope="col">With callees</th>
      </tr>
      {scopes.map((some) => (
        <tr>
          <th scope="row">{capitalised(printable(some.filter.metric.name))}</th>
          {cell(some, "self")}
          {cell(some, "total")}
        </tr>
      ))}
    </table>
  );
}

/** A group's functions, each with the built-ins that it calls, as the group's own amount has them. */
function Members({ group, grouped }: { group: Fn; grouped: Scope }) {
  const { report, scope } = usePage();
  const amounts = useMemo(() => members(grouped, scope, group.id), [grouped, group]);
  if (amounts.size === 0) return null;
  return (
    <Section title={scope.filter.group === "library" ? "Its functions" : "Its functions, with their built-ins"}>
      <Ranking
        name={`Members of ${group.id}`}
        items={heaviest(amounts, ([, value]) => value)}
        most={8}
        row={([id, value]) => ({ label: <FunctionLink fn={report.fn(id)} />, value })}
      />
    </Section>
  );
}

/** All that is known about one function, with the ways onward from it. `frame` describes one frame of it. */
export function FunctionPanel({ fn, frame }: { fn: Fn; frame?: ComponentChildren }) {
  const { report, scope, route } = usePage();
  const { total } = scope.functions();
  const { callers, callees, traces } = useMemo(() => neighbours(scope, fn.id), [scope, fn]);
  const lines = useMemo(() => lineSpans(scope, (id) => id === fn.id), [scope, fn]);
  const payers = scope.payers().get(fn.id);
  const activities = scope.functionActivities().get(fn.id);
  const source = placeAddress(report, route, [fn.id, null, null]);
  const calls = (title: string, amounts: Map<number, number>) =>
    amounts.size > 0 && (
      <Section title={title}>
        <Ranking
          name={`${title} of ${fn.id}`}
          items={heaviest(amounts, ([, value]) => value)}
          most={6}
          row={([id, value]) => ({ label: <FunctionLink fn={report.fn(id)} />, value })}
        />
      </Section>
    );
  return (
    <Panel label="Function">
      <h1>
        <Dot fn={fn} />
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
        {report.group === "kind" && (
          <a class="button" href={route.to("functions", { kind: fn.name, group: null })}>
            Its functions
          </a>
        )}
        <a class="button" href={route.to("flame", { fn: fn.id })}>
          {route.view === "flame" ? "Find all its frames" : "In the flame graph"}
        </a>
      </p>
      {frame && <Section title="This frame">{frame}</Section>}
      <Section title={frame ? "All its frames, wherever it is called" : "Wherever it is called"}>
        <Costs fn={fn} />
      </Section>
      {scope.hasStates && total.of(fn.id) > 0 && (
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
      {scope.ungrouped && report.group !== "kind" && (
        <ScopeContext value={scope.ungrouped}>
          <Members group={fn} grouped={scope} />
        </ScopeContext>
      )}
      {activities && (
        <Section title="Activities in its own time">
          <ActivityRanking name={`Activities of ${fn.id}`} activities={activities} most={5} />
        </Section>
      )}
      {payers && (
        <Section title="Your lines that pay for it">
          <Ranking
            name={`Payers of ${fn.id}`}
            items={payers}
            most={5}
            row={({ place, value }) => ({ label: <Where place={place} />, value })}
          />
        </Section>
      )}
      {calls("Callers", callers)}
      {calls("Callees", callees)}
      {lines.length > 0 && (
        <Section title="Lines">
          <LineRanking name={`Lines of ${fn.id}`} spans={lines} most={5} />
        </Section>
      )}
      {traces.size > 0 && (
        <Section title="Traces that run it">
          <TraceRanking name={`Traces of ${fn.id}`} amounts={traces} most={5} />
        </Section>
      )}
    </Panel>
  );
}
