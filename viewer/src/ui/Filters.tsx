import { groupings } from "../analysis/groups";
import { at } from "../collections";
import { COMPILING, STATE_LABELS, STATES, WAITING } from "../data/report";
import { capitalised, commandLine, duration, percent, printable, shortCommand } from "../format";
import { go } from "../history";
import { NO_FILTERS } from "../route";
import { usePage } from "./hooks";
import { useShortcut } from "./keys";
import { Search } from "./Search";
import { Columns, RangePicker } from "./TimeChart";

/** Idle threads and the JIT compiler can drown all else, so this is offered where one of them has much. */
export function LeaveOut() {
  const { scope, route } = usePage();
  const share = (state: number) => scope.share(at(scope.states(), state));
  const state = share(WAITING) >= 0.5 ? WAITING : share(COMPILING) >= 0.2 ? COMPILING : null;
  if (state === null) return null;
  return (
    <a href={route.with({ without: [...scope.filter.without, STATES[state]].join(".") })}>
      Leave out {STATES[state]} ({percent(share(state))})
    </a>
  );
}

/** The bar of choices that hold for every view. */
export function Filters({ strip, groups }: { strip: boolean; groups: boolean }) {
  const { report, scope, route } = usePage();
  const { metric, process, group, span, call, range, without } = scope.filter;
  const time = (tick: number) => duration(Math.min(Math.max(0, tick) * report.data.tickNs, report.run.durationNs));
  const toggled = (state: string) =>
    without.includes(state) ? without.filter((other) => other !== state) : [...without, state];
  const command = commandLine(report.run.command);
  const wholeRun = route.with({ from: null, to: null });
  const threadFilters = [
    ["thread", route.row("thread", report.threads)?.name],
    ["kind", route.text("kind")],
    ["app", route.text("app")],
  ] as const;
  const coarser = groups ? groupings(report) : [];
  useShortcut((key) => {
    // A flame graph zooms out first.
    if (key !== "Escape" || !range || route.text("zoom")) return false;
    go(wholeRun);
    return true;
  });
  return (
    <div class="filters">
      <code class="command" title={command}>
        {shortCommand(report.run.command)}
      </code>
      {strip && report.ticks > 1 ? (
        <RangePicker>
          <Columns amounts={scope.timeline()} colour={scope.hasStates ? undefined : "accent"} height={22} />
        </RangePicker>
      ) : (
        <span class="spacer" />
      )}
      {range && (
        <a class="filter" href={wholeRun} title="Show the whole run">
          {time(range[0])} – {time(range[1])}
        </a>
      )}
      {threadFilters.map(
        ([key, name]) =>
          name && (
            <a class="filter" href={route.with({ [key]: null })} title="Show the other threads too">
              {printable(name)}
            </a>
          ),
      )}
      {span !== null && (
        <a class="filter" href={route.with({ span: null })} title="Show what is outside these spans too">
          {report.spanNames[span]}
        </a>
      )}
      {call && (
        <a class="filter" href={route.with({ call: null })} title="Show all, and not this one span">
          {report.spanNames[call.name]}: {duration(call.totalNs)} at {duration(call.atUs * 1000)}
        </a>
      )}
      {report.threads.length > report.processes.length && <Search name="threads" placeholder="Only these threads" />}
      {report.states.length > 1 && scope.hasStates && (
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
      {coarser.length > 0 && (
        <select
          aria-label="Group by"
          value={group ?? ""}
          onChange={(event) => go(route.with({ group: event.currentTarget.value, fn: null, zoom: null }))}
        >
          <option value="">By function</option>
          {coarser.map(([key, noun]) => (
            <option value={key}>By {noun}</option>
          ))}
        </select>
      )}
      {scope.filtered && <a href={route.with(NO_FILTERS)}>Clear filters</a>}
    </div>
  );
}
