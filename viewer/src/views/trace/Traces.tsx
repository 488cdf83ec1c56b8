import { useCallback, useMemo, useState } from "preact/hooks";
import type { Scope } from "../../analysis/scope";
import { addAt, at } from "../../collections";
import type { Trace } from "../../data/report";
import { count, duration, plural } from "../../format";
import { replace } from "../../route";
import { Amount } from "../../ui/amounts";
import { Choice, matcher, Search } from "../../ui/controls";
import { usePage } from "../../ui/hooks";
import { Ending, TraceLink, Where } from "../../ui/links";
import { type Columns, Table } from "../../ui/Table";
import { type Families, TraceGraph } from "./TraceGraph";

/** A parent comes before its side traces, so one pass backwards adds them up. */
function families(scope: Scope): Families {
  const { traces } = scope.report;
  const amounts = scope.traces().totals.slice();
  const sizes = new Float64Array(traces.length).fill(1);
  for (const { id, parent } of traces.toReversed()) {
    if (parent === null) continue;
    addAt(amounts, parent, at(amounts, id));
    addAt(sizes, parent, at(sizes, id));
  }
  return { amounts, sizes };
}

export function Traces() {
  const { report, scope, route } = usePage();
  const query = route.text("q");
  const tree = route.text("shape") !== "flat" && query === "";
  const { amounts, sizes } = useMemo(() => families(scope), [scope]);
  const own = ({ id }: Trace) => scope.traces().of(id);
  const rows = useMemo(() => {
    const matches = matcher(query);
    const words = ({ number, kind, linkKind, start: [fn, , line] }: Trace) =>
      `#${number} ${kind} ${linkKind} ${report.fn(fn).name} ${report.where(report.fn(fn), line)}`;
    const ran = (trace: Trace) => (tree ? at(amounts, trace.id) : own(trace)) > 0 || scope.hasEvent(trace);
    return report.traces.filter(
      (trace) => (!tree || trace.parent === null) && ran(trace) && (matches?.(words(trace)) ?? true),
    );
  }, [scope, tree, query]);
  const weight = (trace: Trace) => (tree ? at(amounts, trace.id) : own(trace));
  const chosen =
    route.row("id", report.traces) ??
    rows.reduce((best, trace) => (best && weight(best) >= weight(trace) ? best : trace), rows[0]);

  const ancestors = (trace: Trace | undefined) =>
    trace
      ? report
          .lineage(trace)
          .slice(1)
          .map(({ id }) => id)
      : [];
  const [toggled, setToggled] = useState(new Map(chosen ? [[chosen.id, true]] : []));
  const forced = ancestors(chosen);
  const isOpen = ({ id }: Trace) => forced.includes(id) || (toggled.get(id) ?? false);
  const setOpen = (trace: Trace, open: boolean) => {
    setToggled(new Map([...toggled, ...forced.map((id) => [id, true] as const), [trace.id, open]]));
    replace(route.with({ id: trace.id }));
  };
  const unfold = useCallback(
    (roots: Trace[], sort: (traces: Trace[]) => Trace[]) => {
      const [shown, work] = [[] as Trace[], roots.reverse()];
      for (let trace = work.pop(); trace; trace = work.pop()) {
        shown.push(trace);
        if (isOpen(trace)) work.push(...sort(report.sideTraces().get(trace.id) ?? []).reverse());
      }
      return shown;
    },
    [toggled, chosen?.parent],
  );

  const columns: Columns<Trace> = [
    {
      title: "Trace",
      width: "minmax(190px, 1fr)",
      text: (trace) => String(trace.number).padStart(8),
      cell: (trace) => (
        <span style={tree ? { paddingLeft: `${Math.min(8, ancestors(trace).length) * 10}px` } : undefined}>
          {tree && (
            <button
              class="fold"
              tabIndex={-1}
              disabled={at(sizes, trace.id) === 1}
              aria-label="Side traces"
              aria-expanded={isOpen(trace)}
              onClick={() => setOpen(trace, !isOpen(trace))}
            />
          )}
          <TraceLink id={trace.id} /> <Where place={trace.start} />
        </span>
      ),
    },
    !tree && { title: "Kind", width: "58px", text: (trace) => trace.kind, cell: (trace) => trace.kind },
    { title: "Ends", width: "104px", text: (trace) => trace.linkKind, cell: (trace) => <Ending trace={trace} /> },
    tree && {
      title: "Sides",
      hint: "The traces that grew from it",
      width: "58px",
      number: ({ id }) => at(sizes, id),
      cell: ({ id }) => at(sizes, id) > 1 && count(at(sizes, id) - 1),
    },
    !tree && { title: "IR", width: "54px", number: (trace) => trace.irCount, cell: (trace) => count(trace.irCount) },
    !tree && {
      title: "At",
      hint: "When it was compiled",
      width: "70px",
      ascending: true,
      number: (trace) => trace.atUs,
      cell: (trace) => duration(trace.atUs * 1000),
    },
    {
      title: tree ? "With sides" : "Self",
      width: "122px",
      number: weight,
      cell: (trace) => <Amount value={weight(trace)} />,
    },
  ];
  return (
    <div class={tree ? "split halves" : "split halves wide"}>
      <div class="pane">
        <div class="toolbar">
          <Search placeholder="Search traces" />
          <Choice
            name="shape"
            value={tree ? "tree" : "flat"}
            options={[
              ["tree", "By root"],
              ["flat", "All"],
            ]}
          />
          <span class="muted">{plural(rows.length, tree ? "root" : "trace")}</span>
        </div>
        <Table
          label="Traces"
          rows={rows}
          columns={columns}
          sortedBy={tree ? "With sides" : "Self"}
          unfold={tree ? unfold : undefined}
          isChosen={(trace) => trace === chosen}
          onChoose={({ id }) => replace(route.with({ id }))}
          onKey={(key, trace) => (key === "ArrowRight" || key === "ArrowLeft") && setOpen(trace, key === "ArrowRight")}
        />
      </div>
      {chosen && <TraceGraph key={report.rootOf(chosen).id} chosen={chosen} amounts={amounts} sizes={sizes} />}
    </div>
  );
}
