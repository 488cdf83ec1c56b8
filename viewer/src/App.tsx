import type { ComponentType } from "preact";
import { useMemo } from "preact/hooks";
import { filterOf, Scope } from "./analysis/scope";
import { sum } from "./collections";
import type { Report } from "./data/report";
import { capitalised, compact, pluralNoun, shortCommand } from "./format";
import { useRoute } from "./history";
import { Filters } from "./ui/Filters";
import { GoTo } from "./ui/GoTo";
import { ScopeContext } from "./ui/hooks";
import { Shell, type Tab } from "./ui/Shell";
import { Flame } from "./views/Flame";
import { Functions } from "./views/Functions";
import { Instructions } from "./views/instructions/Instructions";
import { Memory } from "./views/Memory";
import { Source } from "./views/source/Source";
import { Spans } from "./views/spans/Spans";
import { Summary } from "./views/Summary";
import { Threads } from "./views/Threads";
import { Timeline } from "./views/Timeline";
import { Aborts } from "./views/trace/Aborts";
import { OneTrace } from "./views/trace/OneTrace";
import { Traces } from "./views/trace/Traces";
import { Waits } from "./views/Waits";

/** The views in which groups take the place of all functions. */
const OF_GROUPS = ["flame", "functions"];

/** The views that the recording has data for. */
function viewsOf(report: Report, noun: string): (Tab & { View: ComponentType })[] {
  const hasStacks = report.data.stacks.caller.length > 0;
  const hasCode =
    report.sources.length > 0 || (!report.execution && report.functions.some((fn) => fn.instructions > 0));
  const { awaited, levels } = report.data;
  const hasWaits = awaited.name.length + levels.mailboxes.process.length > 0;
  const hasMemory = report.inventories.length > 0 || levels.heaps.points.some((points) => points.length > 1);
  const [traces, aborts, threads] = [report.traces.length, sum(report.data.jit.attempts.count), report.threads.length];
  return [
    { view: "summary", title: "Summary", View: Summary },
    report.data.spans.tallies.name.length > 0 && { view: "spans", title: "Spans", View: Spans },
    hasWaits && { view: "waits", title: "Waits", View: Waits },
    hasMemory && { view: "memory", title: "Memory", View: Memory },
    hasStacks && { view: "flame", title: "Flame graph", View: Flame },
    hasStacks && { view: "functions", title: capitalised(pluralNoun(noun)), View: Functions },
    hasCode && { view: "source", title: "Source", View: Source },
    report.execution !== null && { view: "instructions", title: "Instructions", View: Instructions },
    traces > 0 && { view: "traces", title: "Traces", badge: compact(traces), View: Traces },
    aborts > 0 && { view: "aborts", title: "Aborts", badge: compact(aborts), View: Aborts },
    threads > 1 && { view: "threads", title: "Threads", badge: compact(threads), View: Threads },
    report.ticks > 1 && { view: "timeline", title: "Timeline", View: Timeline },
  ].filter((tab) => tab !== false);
}

export function App({ report }: { report: Report }) {
  const route = useRoute();
  const scope = useMemo(() => new Scope(report, filterOf(report, route)), [route.filterKey]);
  const { noun } = scope.grouped().report.data;
  const views = useMemo(() => viewsOf(report, noun), [noun]);
  const trace = route.view === "trace" ? route.row("id", report.traces) : undefined;
  const { view, View } = views.find((tab) => tab.view === (route.view === "trace" ? "traces" : route.view)) ?? {
    view: "summary",
    View: Summary,
  };
  return (
    <ScopeContext value={scope}>
      <Shell
        route={route}
        title={shortCommand(report.run.command)}
        tabs={views}
        current={view}
        tools={<GoTo />}
        below={<Filters strip={view !== "timeline"} groups={[...OF_GROUPS, "summary", "timeline"].includes(view)} />}
      >
        <ScopeContext value={OF_GROUPS.includes(view) ? scope.grouped() : scope}>
          {trace ? <OneTrace key={trace.id} trace={trace} /> : <View />}
        </ScopeContext>
      </Shell>
    </ScopeContext>
  );
}
