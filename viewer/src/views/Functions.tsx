import { useMemo } from "preact/hooks";
import { searchFunctions } from "../analysis/functions";
import { largest } from "../collections";
import type { Fn } from "../data/report";
import { capitalised, plural, printable } from "../format";
import { go } from "../history";
import { Amount, Bar, StateBar } from "../ui/amounts";
import { usePage } from "../ui/hooks";
import { Dot, PlaceLink } from "../ui/links";
import { Search } from "../ui/Search";
import { type Column, type Columns, Table, useChosen } from "../ui/Table";
import { FunctionPanel } from "./FunctionPanel";

export function Functions() {
  const { report, scope, route } = usePage();
  const { self, total } = scope.functions();
  const others = report.metrics.filter((metric) => metric !== scope.filter.metric).map((metric) => scope.in(metric));
  const { noun } = report.data;
  const query = route.text("q").trim();
  const wanted = route.row("fn", report.functions);
  const ran = (fn: Fn) => [scope, ...others].some((some) => some.functions().total.of(fn.id) > 0);
  // A link may lead to a function that has no sample at all.
  const guest = wanted && !scope.filtered && !ran(wanted) ? wanted : undefined;
  const rows = useMemo(() => {
    const listed = report.functions.filter(
      (fn) => fn === guest || (query !== "" && !scope.filtered && !report.group) || ran(fn),
    );
    return searchFunctions(report, listed, query);
  }, [scope, query, guest]);
  const hottest = largest(self.totals);

  const columns: Columns<Fn> = [
    { title: "Self", width: "128px", number: (fn) => self.of(fn.id), cell: (fn) => <Amount value={self.of(fn.id)} /> },
    {
      title: "",
      width: "84px",
      cell: ({ id }) =>
        scope.hasStates ? <StateBar states={self.states(id)} whole={hottest} /> : <Bar share={self.of(id) / hottest} />,
    },
    {
      title: "Total",
      hint: "With callees",
      width: "128px",
      number: (fn) => total.of(fn.id),
      cell: (fn) => <Amount value={total.of(fn.id)} />,
    },
    ...others.map((other): Column<Fn> => {
      const own = (fn: Fn) => other.functions().self.of(fn.id);
      return {
        title: capitalised(printable(other.filter.metric.name)),
        hint: `Its own, ${other.filter.metric.method}`,
        width: "92px",
        number: own,
        cell: (fn) => own(fn) > 0 && other.format(own(fn)),
      };
    }),
    {
      title: capitalised(noun),
      width: "minmax(160px, 3fr)",
      text: (fn) => fn.name,
      cell: (fn) => (
        <span title={fn.name}>
          <Dot fn={fn} />
          {fn.name}
        </span>
      ),
    },
    (report.sources.length > 0 || report.hasNativeFrames()) &&
      !report.group && {
        title: "Defined at",
        width: "minmax(100px, 2fr)",
        text: (fn) => report.where(fn),
        cell: (fn) => <PlaceLink place={[fn.id, null, null]} />,
      },
  ];
  const table = { rows, columns, sortedBy: report.data.sortsByTotal ? "Total" : "Self" };
  const chosen = useChosen(wanted, table);
  return (
    <div class="split">
      <div class="pane">
        <div class="toolbar">
          <Search placeholder="Search functions and files" />
          <span class="muted">{plural(rows.length, noun)}</span>
          {wanted && !ran(wanted) && scope.filtered && (
            <span class="chip warning">No sample of {wanted.name} passes the filters</span>
          )}
        </div>
        <Table
          label="Functions"
          {...table}
          isChosen={(fn) => fn === chosen}
          onChoose={(fn) => go(route.with({ fn: fn.id }), "row")}
        />
      </div>
      {chosen && <FunctionPanel key={chosen.id} fn={chosen} />}
    </div>
  );
}
