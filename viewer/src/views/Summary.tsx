import { useMemo } from "preact/hooks";
import { groupAborts } from "../analysis/aborts";
import { lineSpans } from "../analysis/functions";
import { type ThreadGrouping, threadRows } from "../analysis/threads";
import { at, heaviest, sum } from "../collections";
import { type Process, type Report, RUNNABLE } from "../data/report";
import type { Pairs } from "../data/wire";
import { bytes, capitalised, commandLine, compact, count, duration, printable } from "../format";
import type { Params } from "../route";
import { StateBar, StateLegend } from "../ui/amounts";
import { Figure, Notice, Section } from "../ui/controls";
import { LeaveOut } from "../ui/Filters";
import { usePage } from "../ui/hooks";
import { Document } from "../ui/Region";
import { HottestActivities } from "./activities";
import { FindingCard } from "./FindingCard";
import { Growing, Holders } from "./Memory";
import { omissionNotice, runNotices } from "./notices";
import { Hottest, LineRanking, ThreadRanking, TraceRanking } from "./rankings";
import { SlowestSpans } from "./spans/Spans";
import { AbortRanking } from "./trace/AbortRanking";
import { LongestWaits } from "./Waits";

const MOST_PROCESSES = 6;
const ABORT_LISTS = [
  ["cause", "Most frequent aborts"],
  ["reason", "Aborts by reason"],
  ["place", "Aborts by place"],
] as const;

export function Summary() {
  const { report, scope, route } = usePage();
  const traces = heaviest(report.traces, (trace) => scope.traces().of(trace.id));
  const [threads, kinds] = useMemo(() => {
    const busy = report.threads.filter(({ id }) => scope.threads().running(id) > 0);
    const busiest = (by: ThreadGrouping) => heaviest(threadRows(scope, busy, by), (row) => row.running);
    return [busiest("thread"), busiest("kind")];
  }, [scope]);
  const lines = useMemo(() => lineSpans(scope, (fn) => report.fn(fn).library === null), [scope]);
  const aborts = useMemo(() => ABORT_LISTS.map(([by]) => groupAborts(scope, report.aborts, by)), [scope]);
  const sought = route.number("finding");
  const more = (view: string, words: string, params?: Params) => <a href={route.to(view, params)}>{words} →</a>;
  return (
    <Document>
      <Figures />
      {scope.hasStates && scope.total > 0 && (
        <div class="state-summary">
          <StateBar states={scope.states()} />
          <div class="legend-row">
            <StateLegend states={scope.states()} />
            <LeaveOut />
          </div>
          {at(scope.states(), RUNNABLE) > 0 && report.data.throttling.map((text) => <Notice>{text}</Notice>)}
        </div>
      )}
      {[...runNotices(report.run), ...report.omissions.map(omissionNotice)].map((text) => (
        <Notice>{text}</Notice>
      ))}
      {scope.total === 0 && (
        <Notice>
          {scope.filtered
            ? "No sample passes the filters."
            : "This recording has no samples: the run may have been too short."}
        </Notice>
      )}
      {report.findings.length > 0 && (
        <Section title="What to change" more={scope.filtered && <span class="muted">For the whole recording</span>}>
          {report.findings.map((finding) => (
            <FindingCard finding={finding} open={finding.id === (sought ?? 0)} isSought={finding.id === sought} />
          ))}
        </Section>
      )}
      {report.isCensus && <Holders most={16} />}
      <div class="two-up">
        <SlowestSpans />
        <LongestWaits />
        <Growing most={5} more={more("memory", "Memory")} />
        {!report.isCensus && <Hottest most={10} />}
        {lines.length > 0 && (
          <Section
            title={report.isCensus ? "Lines whose variables hold most" : "Hottest lines"}
            more={more("source", "Source")}
          >
            <LineRanking name="Lines" spans={lines} most={10} named />
          </Section>
        )}
        <HottestActivities />
        {traces.length > 0 && (
          <Section title="Hottest traces" more={more("traces", "All traces")}>
            <TraceRanking
              name="Traces"
              amounts={new Map(traces.map(({ id }) => [id, scope.traces().of(id)]))}
              most={6}
            />
          </Section>
        )}
        {threads.length > 1 && (
          <Section title="Busiest threads" more={more("threads", "All threads")}>
            <ThreadRanking name="Threads" rows={threads} />
          </Section>
        )}
        {kinds.length < threads.length && report.threads.some((thread) => thread.kind !== null) && (
          <Section title="Threads by kind" more={more("threads", "All kinds", { by: "kind" })}>
            <ThreadRanking name="Kinds" rows={kinds} />
          </Section>
        )}
        {ABORT_LISTS.map(
          ([by, title], position) =>
            // Totals that add nothing up would repeat the first list.
            at(aborts, position).length > 0 &&
            (by === "cause" || at(aborts, position).length < at(aborts, 0).length) && (
              <Section title={title} more={more("aborts", "All aborts", { by })}>
                <AbortRanking name={title} groups={at(aborts, position)} by={by} most={6} />
              </Section>
            ),
        )}
      </div>
      <div class="two-up">
        <Section title="Recording">
          <Facts facts={recordingFacts(report)} />
        </Section>
        {report.processes
          .filter((process) => (scope.filter.process ?? process.id) === process.id)
          .slice(0, MOST_PROCESSES)
          .map((process) => (
            <Section title={`Process: ${report.processName(process)}`}>
              <Facts facts={processFacts(process)} />
            </Section>
          ))}
      </div>
    </Document>
  );
}

function Figures() {
  const { report, scope } = usePage();
  const traces = report.traces.filter((trace) => scope.hasEvent(trace));
  const clock = report.run.wall ? "Wall time" : "CPU time";
  return (
    <div class="figures">
      {[...new Set([scope.filter.metric, ...report.metrics])].map((metric) => (
        <Figure label={`${metric.name === "time" ? clock : capitalised(printable(metric.name))}, ${metric.method}`}>
          {scope.in(metric).format(scope.in(metric).total)}
        </Figure>
      ))}
      {report.run.durationNs > 0 && !report.isCensus && (
        <Figure label="Recorded for">{duration(report.run.durationNs)}</Figure>
      )}
      {scope.samples > 0 && scope.filter.metric.name !== "retained" && (
        <Figure label="Samples">{count(scope.samples)}</Figure>
      )}
      {report.execution?.data.perSecond && (
        <Figure label="Instructions a second">{compact(Math.round(report.execution.data.perSecond))}</Figure>
      )}
      {report.threads.length > 1 && (
        <Figure label="Threads">{count(report.threads.filter(({ id }) => scope.hasThread(id)).length)}</Figure>
      )}
      {report.traces.length + report.aborts.length > 0 && (
        <>
          <Figure label="Traces">{count(traces.length)}</Figure>
          <Figure label="Machine code">{bytes(sum(traces.map((trace) => trace.machineBytes)))}</Figure>
          <Figure label="Aborts">{count(sum(scope.aborts().values()))}</Figure>
          <Figure label="Flushes">{count(report.flushes.filter((flush) => scope.hasEvent(flush)).length)}</Figure>
        </>
      )}
    </div>
  );
}

function recordingFacts({ run, isCensus }: Report): Pairs {
  return [
    ["Command", commandLine(run.command)],
    ["Started", run.startedMs > 0 ? new Date(run.startedMs).toLocaleString() : ""],
    ["Mode", isCensus ? "census" : (run.exact ? "exact" : "sample") + (run.rateHz ? `, ${count(run.rateHz)} Hz` : "")],
    ...run.labels,
    ["Written by", `vmscope ${run.version}`],
  ];
}

function processFacts({ version, host, command, settings }: Process): Pairs {
  return [["VM", version], ["Host", host], ["Command", commandLine(command)], ...settings];
}

/** Short values run on in one paragraph, as a VM may have dozens of settings. */
function Facts({ facts }: { facts: Pairs }) {
  const given = facts.filter(([, value]) => value !== "").map((pair) => pair.map(printable));
  const isShort = ([, value = ""]: string[]) => given.length > 8 && /^\d+$/.test(value);
  return (
    <dl class="facts">
      {given
        .filter((fact) => !isShort(fact))
        .map(([key, value]) => (
          <>
            <dt>{key}</dt>
            <dd>{value}</dd>
          </>
        ))}
      {given.some(isShort) && (
        <>
          <dt>Settings</dt>
          <dd class="code">{given.filter(isShort).map((fact) => `${fact.join("=")} `)}</dd>
        </>
      )}
    </dl>
  );
}
