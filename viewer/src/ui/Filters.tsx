import { at } from "../collections";
import { STATE_LABELS, STATES, WAITING } from "../data/report";
import { capitalised, commandLine, duration, percent, printable, shortCommand } from "../format";
import { go } from "../route";
import { usePage } from "./hooks";
import { Columns, RangePicker } from "./TimeChart";

/** Idle threads can drown all else, so this is offered where most of the time is waiting. */
export function WithoutWaiting() {
  const { scope, route } = usePage();
  const share = scope.share(at(scope.states(), WAITING));
  if (share < 0.5) return null;
  return (
    <a href={route.with({ without: [...scope.filter.without, "waiting"].join(".") })}>
      Leave out waiting ({percent(share)})
    </a>
  );
}

/** The bar of choices that hold for every view. */
export function Filters({ strip }: { strip: boolean }) {
  const { report, scope, route } = usePage();
  const { metric, process, thread, range, without } = scope.filter;
  const time = (tick: number) => duration(Math.min(Math.max(0, tick) * report.data.tickNs, report.run.durationNs));
  const toggled = (state: string) =>
    without.includes(state) ? without.filter((other) => other !== state) : [...without, state];
  const command = commandLine(report.run.command);
  return (
    <div class="filters">
      <code class="command" title={command}>
        {shortCommand(report.run.command)}
      </code>
      {strip && report.ticks > 1 ? (
        <RangePicker>
          <Columns amounts={scope.timeline()} colour={report.knowsStates ? undefined : "accent"} height={22} />
        </RangePicker>
      ) : (
        <span class="spacer" />
      )}
      {range && (
        <a class="filter" href={route.with({ from: null, to: null })} title="Show the whole run">
          {time(range[0])} – {time(range[1])}
        </a>
      )}
      {thread !== null && (
        <a class="filter" href={route.with({ thread: null })} title="Show every thread">
          {at(report.threads, thread).name}
        </a>
      )}
      {report.states.length > 1 && (
        <span class="state-switches" role="group" aria-label="VM states">
          {report.states.map((state) => (
            <button
              aria-pressed={!without.includes(at(STATES, state))}
              title="Count this state, or leave it out"
              onClick={() => go(route.with({ without: toggled(at(STATES, state)).join(".") }))}
            >
              <i class={`swatch state-${at(STATES, state)}`} />
              {STATE_LABELS[state]}
            </button>
          ))}
        </span>
      )}
      {report.processes.length > 1 && (
        <select
          aria-label="Process"
          value={process ?? ""}
          onChange={(event) => go(route.with({ process: event.currentTarget.value, thread: null }))}
        >
          <option value="">All {report.processes.length} processes</option>
          {report.processes.map((row) => (
            <option value={row.id}>{report.processName(row)}</option>
          ))}
        </select>
      )}
      {report.metrics.length > 1 && (
        <select
          aria-label="Metric"
          value={metric.name}
          onChange={(event) => go(route.with({ metric: event.currentTarget.value }))}
        >
          {report.metrics.map(({ name }) => (
            <option value={name}>{capitalised(printable(name))}</option>
          ))}
        </select>
      )}
    </div>
  );
}
