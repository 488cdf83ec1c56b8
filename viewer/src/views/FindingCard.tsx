import { useMemo } from "preact/hooks";
import { abortsOf } from "../analysis/aborts";
import { type Abort, type Finding, STATES } from "../data/report";
import type { Place } from "../data/wire";
import { percent, plural } from "../format";
import { NO_FILTERS, type Params } from "../route";
import { Prose, useSought } from "../ui/controls";
import { usePage } from "../ui/hooks";
import { PlaceLink, TraceLink } from "../ui/links";
import { useRemembered } from "../ui/memory";

const MOST_TRACES = 12;

/** A finding names a line. Where the JIT gave up on that line, the instruction is known too. */
function withInstruction(place: Place, aborts: Abort[]): Place {
  const [fn, , line] = place;
  return aborts.find((abort) => abort.place[0] === fn && abort.place[2] === line)?.place ?? place;
}

/** The views that have a finding's evidence. Findings cover the whole recording, so these links drop the filters. */
function Evidence({ finding, aborts }: { finding: Finding; aborts: Abort[] }) {
  const { report, route } = usePage();
  const link = (words: string, view: string, params: Params = {}) => (
    <a class="button" href={route.to(view, { ...NO_FILTERS, metric: null, ...params })}>
      {words}
    </a>
  );
  const isCompilers = ["flush-loop", "compile-time"].includes(finding.rule);
  const isLeak = finding.stake === "memory";
  const attempts = report.attempts(isCompilers ? report.aborts : aborts);
  const only = (state: string) => ({ without: STATES.filter((other) => other !== state).join(".") });
  return (
    <>
      {finding.rule === "flush-loop" &&
        link(plural(report.flushes.length, "flush", "flushes"), "timeline", { show: "flushes" })}
      {attempts > 0 && link(plural(attempts, "abort"), "aborts", { finding: isCompilers ? null : finding.id })}
      {isCompilers && link("What is compiled", "flame", only("compiling"))}
      {finding.rule === "garbage-collection" && link("Where it collects", "flame", only("gc"))}
      {isLeak && link("What grew", "memory")}
      {finding.place &&
        link("In the flame graph", "flame", { fn: finding.place[0], group: null, metric: isLeak ? "live" : null })}
    </>
  );
}

interface Props {
  finding: Finding;
  open: boolean;
  isSought?: boolean;
}

export function FindingCard({ finding, open, isSought = false }: Props) {
  const { report } = usePage();
  const aborts = useMemo(() => abortsOf(report, finding), [finding]);
  const [isOpen, setOpen] = useRemembered(`finding ${finding.id}`, open);
  return (
    <details
      ref={useSought<HTMLDetailsElement>(isSought)}
      class="finding"
      open={isOpen}
      onToggle={(event) => event.currentTarget.open !== isOpen && setOpen(!isOpen)}
    >
      <summary>
        <strong class="stake" title={`The share of the ${finding.stake} that is at stake`}>
          {percent(finding.share)}
        </strong>
        <h3>
          <Prose text={finding.title} />
        </h3>
        {finding.place ? (
          <PlaceLink place={withInstruction(finding.place, aborts)} />
        ) : (
          finding.stake === "time" && <span class="place">whole program</span>
        )}
      </summary>
      <div class="finding-body">
        <p class="advice">
          <Prose text={finding.advice} />
        </p>
        <ul>
          {finding.evidence.map((sentence) => (
            <li>
              <Prose text={sentence} />
            </li>
          ))}
          {finding.related.map(([place, note]) => (
            <li>
              <PlaceLink place={place} /> <Prose text={note} />
            </li>
          ))}
        </ul>
        <p class="chips">
          <Evidence finding={finding} aborts={aborts} />
          <code class="muted" title="The rule's name in the manual">
            {finding.rule}
          </code>
          {finding.traces.slice(0, MOST_TRACES).map((id) => (
            <TraceLink id={id} />
          ))}
        </p>
      </div>
    </details>
  );
}
