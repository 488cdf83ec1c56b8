import { useMemo } from "preact/hooks";
import { type Part, serverParts, waits } from "../analysis/waits";
import { at, sum } from "../collections";
import { rows } from "../data/wire";
import { count, duration, percent, plural, printable } from "../format";
import { Bar, StateBar } from "../ui/amounts";
import { Figure, Section } from "../ui/controls";
import { usePage } from "../ui/hooks";
import { LevelChart, peakOf } from "../ui/LevelChart";
import { useFirst } from "../ui/Ranking";
import { Document } from "../ui/Region";
import { At, PartLabel } from "./parts";

/** Of a server's time. */
const NOTABLE = 0.05;
const MOST_PARTS = 5;
const LONGEST_CHAIN = 4;
const MOST_MAILBOXES = 6;

function Share({ ns, whole }: { ns: number; whole: number }) {
  return (
    <span class="number">
      {duration(ns)}
      <span class="share">{percent(ns / whole)}</span>
    </span>
  );
}

/** What the called server did, and in turn those that it called. `callers` are the servers that led here. */
function Chain({ awaited, callers }: { awaited: number; callers: number[] }) {
  const { report, scope, route } = usePage();
  const all = useMemo(() => serverParts(scope, awaited), [scope, awaited]);
  if (all.length === 0 || callers.includes(awaited) || callers.length >= LONGEST_CHAIN) return null;
  const whole = sum(all.map((part) => part.ns));
  const [name, threads] = [at(report.data.awaited.name, awaited), at(report.data.awaited.threads, awaited)];
  const running = sum(all.filter((part) => part.doing === "running").map((part) => part.ns));
  const filter = threads.length === 1 ? { thread: threads[0] } : { thread: null, threads: name };
  return (
    <ol class="ranking chain">
      <li>
        <span class="label muted">
          <a href={route.to("flame", { ...filter, metric: null, span: null, call: null })}>{printable(name)}</a>
          {threads.length > 1 && `, of which there are ${count(threads.length)},`} ran {percent(running / whole)} of its
          time
        </span>
      </li>
      {all
        .filter((part, rank) => rank < MOST_PARTS && (rank === 0 || part.ns >= NOTABLE * whole))
        .map((part) => (
          <>
            <li>
              <span class="label">
                <PartLabel part={part} />
              </span>
              <StateBar states={part.states} whole={whole} />
              <Share ns={part.ns} whole={whole} />
            </li>
            {part.awaited !== null && <Chain awaited={part.awaited} callers={[...callers, awaited]} />}
          </>
        ))}
    </ol>
  );
}

function WaitList({ all, most, follows }: { all: Part[]; most: number; follows: boolean }) {
  const { report } = usePage();
  const [items, more] = useFirst({ name: "Waits", items: all, most });
  const whole = sum(all.map((wait) => wait.ns));
  return (
    <ol class="ranking">
      {items.map(({ awaited, place, ns }, rank) => (
        <>
          <li>
            <span class="label">
              <b>{printable(report.data.awaited.name[awaited ?? -1] ?? "")}</b> {place && <At place={place} />}
            </span>
            <Bar share={ns / at(all, 0).ns} />
            <Share ns={ns} whole={whole} />
          </li>
          {follows && awaited !== null && all.findIndex((wait) => wait.awaited === awaited) === rank && (
            <Chain awaited={awaited} callers={[]} />
          )}
        </>
      ))}
      {more}
    </ol>
  );
}

export function LongestWaits() {
  const { scope, route } = usePage();
  const all = useMemo(() => waits(scope), [scope]);
  if (all.length === 0) return null;
  return (
    <Section title="Longest waits" more={<a href={route.to("waits")}>All waits →</a>}>
      <WaitList all={all} most={6} follows={false} />
    </Section>
  );
}

export function Waits() {
  const { report, scope, route } = usePage();
  const all = useMemo(() => waits(scope), [scope]);
  const [waited, idle] = ["waited", "idle"].map((name) => report.metrics.find((metric) => metric.name === name));
  const lanes = rows(report.data.levels.mailboxes)
    .flatMap(({ thread, points }) =>
      thread !== null && scope.hasThread(thread) ? [{ thread: at(report.threads, thread), points }] : [],
    )
    .slice(0, MOST_MAILBOXES)
    .map(({ thread, points }) => {
      const note = `at most ${plural(peakOf(points), "message")}`;
      return { title: thread.name, note, series: [[thread.name, points] as [string, typeof points]] };
    });
  return (
    <Document>
      <div class="figures">
        <Figure label="Waited, added up over all who did">{duration(sum(all.map((wait) => wait.ns)))}</Figure>
        {idle && <Figure label="Idle servers, apart from that">{duration(scope.in(idle).total)}</Figure>}
      </div>
      <Section
        title="Who waits for what"
        more={<a href={route.to("flame", { metric: waited?.name ?? null })}>Flame graph →</a>}
      >
        {all.length > 0 ? <WaitList all={all} most={12} follows /> : <p class="muted">No wait passes the filters.</p>}
      </Section>
      {lanes.length > 0 && (
        <Section title="Mailboxes">
          <LevelChart lanes={lanes} height={44} format={count} />
        </Section>
      )}
    </Document>
  );
}
