import { useMemo } from "preact/hooks";
import { heaviest, largest } from "../collections";
import type { Fn } from "../data/report";
import { capitalised, plural, printable } from "../format";
import { replace } from "../route";
import { Amount, Bar, StateBar } from "../ui/amounts";
import { matcher, Search } from "../ui/controls";
import { usePage } from "../ui/hooks";
import { Dot, PlaceLink } from "../ui/links";
import { type Column, type Columns, Table } from "../ui/Table";
import { FunctionPanel } from "./FunctionPanel";

export function Functions() {
  const { report, scope, route } = usePage();
  const { self, total } = scope.functions();
  const others = report.metrics.filter((metric) => metric !== scope.filter.metric).map((metric) => scope.in(metric));
  const rows = useMemo(() => {
    const matches = matcher(route.text("q"));
    const ran = (fn: Fn) => [scope, ...others].some((some) => some.functions().total.of(fn.id) > 0);
    return report.functions.filter((fn) => (matches ? matches(`${fn.name} ${report.file(fn)}`) : ran(fn)));
  }, [scope, route.text("q")]);
  const chosen = route.row("fn", report.functions) ?? heaviest(rows, (fn) => self.of(fn.id))[0];
  const hottest = largest(self.totals);

  const columns: Columns<Fn> = [
    { title: "Self", width: "128px", number: (fn) => self.of(fn.id), cell: (fn) => <Amount value={self.of(fn.id)} /> },
    {
      title: "",
      width: "84px",
      cell: ({ id }) =>
        report.knowsStates ? (
          <StateBar states={self.states(id)} whole={hottest} />
        ) : (
          <Bar share={self.of(id) / hottest} />
        ),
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
      title: "Function",
      width: "minmax(160px, 3fr)",
      text: (fn) => fn.name,
      cell: (fn) => (
        <span title={fn.name}>
          <Dot hue={report.functionHue(fn)} />
          {fn.name}
        </span>
      ),
    },
    report.sources.length > 0 && {
      title: "Defined at",
      width: "minmax(100px, 2fr)",
      text: (fn) => report.where(fn),
      cell: (fn) => <PlaceLink place={[fn.id, null, null]} />,
    },
  ];
  return (
    <div class="split">
      <div class="pane">
        <div class="toolbar">
          <Search placeholder="Search functions and files" />
          <span class="muted">{plural(rows.length, "function")}</span>
        </div>
        <Table
          label="Functions"
          rows={rows}
          columns={columns}
          sortedBy="Self"
          isChosen={(fn) => fn === chosen}
          onChoose={(fn) => replace(route.with({ fn: fn.id }))}
        />
      </div>
      {chosen && <FunctionPanel fn={chosen} />}
    </div>
  );
}
