import { useContext, useMemo } from "preact/hooks";
import { type Change, rows } from "../../data/wire";
import { amount, printable } from "../../format";
import { useRoute } from "../../route";
import { matcher, Search } from "../../ui/controls";
import { RouteContext } from "../../ui/hooks";
import { Shell } from "../../ui/Shell";
import { type Column, Table } from "../../ui/Table";
import { counted, Delta, delta, type DiffProps, isReal, Position } from "./changes";
import { DiffFlame } from "./DiffFlame";
import { DiffSummary } from "./DiffSummary";

/** Old, new and the change, whose column sorts by size with the real ones first. */
function changeColumns<Row>(prefix: string, unit: string, changeOf: (row: Row) => Change): Column<Row>[] {
  const side = (title: string, key: "old" | "new"): Column<Row> => ({
    title: `${prefix} ${title}`,
    width: "104px",
    number: (row) => changeOf(row)[key],
    cell: (row) => changeOf(row)[key] > 0 && amount(changeOf(row)[key], unit),
  });
  const size = (change: Change) => (isReal(change) ? Math.abs(delta(change)) : -1 / (1 + Math.abs(delta(change))));
  return [
    side("old", "old"),
    side("new", "new"),
    {
      title: `${prefix} change`,
      width: "150px",
      number: (row) => size(changeOf(row)),
      cell: (row) => <Delta change={changeOf(row)} unit={unit} />,
    },
  ];
}

function ChangeTable<Row>({
  label,
  all,
  text,
  columns,
}: {
  label: string;
  all: () => Row[];
  text: (row: Row) => string;
  columns: Column<Row>[];
}) {
  const query = useContext(RouteContext).text("q");
  const shown = useMemo(() => {
    const matches = matcher(query);
    return all().filter((row) => matches?.(text(row)) ?? true);
  }, [query]);
  return (
    <div class="pane">
      <div class="toolbar">
        <Search placeholder={`Search ${label.toLowerCase()}`} />
      </div>
      <Table
        label={label}
        rows={shown}
        columns={columns}
        sortedBy={columns.find(({ title }) => title.endsWith("change"))?.title ?? ""}
      />
    </div>
  );
}

function textColumn<Row>(title: string, text: (row: Row) => string): Column<Row> {
  return { title, width: "minmax(120px, 2fr)", text, cell: (row) => printable(text(row)) };
}

const positionColumn: Column<{ position: string }> = {
  title: "Place",
  width: "minmax(100px, 1fr)",
  text: (row) => row.position,
  cell: (row) => <Position text={row.position} />,
};

function Functions({ diff }: DiffProps) {
  const route = useContext(RouteContext);
  const all = () => rows(diff.functions);
  type Row = ReturnType<typeof all>[number];
  const link = ({ id, name }: Row) => (
    <a class="name" href={route.to("flame", { fn: id })}>
      {printable(name)}
    </a>
  );
  const columns = [
    { ...textColumn("Function", (row: Row) => row.name), cell: link },
    positionColumn,
    ...changeColumns("Self", diff.unit, (row: Row) => row.own),
    ...changeColumns("Total", diff.unit, (row: Row) => row.total),
  ];
  return (
    <ChangeTable<Row> label="Functions" all={all} text={(row) => `${row.name} ${row.position}`} columns={columns} />
  );
}

function Aborts({ diff }: DiffProps) {
  const all = () => rows(diff.aborts);
  type Row = ReturnType<typeof all>[number];
  const columns = [
    textColumn("Reason", (row: Row) => row.reason),
    positionColumn,
    ...changeColumns<Row>("Times", "", counted),
  ];
  return (
    <ChangeTable<Row>
      label="Aborts"
      all={all}
      text={(row) => `${row.reason} ${row.position} ${row.status}`}
      columns={columns}
    />
  );
}

function Opcodes({ diff }: DiffProps) {
  const all = () => rows(diff.opcodes);
  type Row = ReturnType<typeof all>[number];
  const columns = [
    textColumn("Opcode", (row: Row) => row.opcode),
    textColumn("Measure", (row: Row) => row.measure),
    ...changeColumns("Amount", "", (row: Row) => row.change),
  ];
  return (
    <ChangeTable<Row> label="Opcodes" all={all} text={(row) => `${row.opcode} ${row.measure}`} columns={columns} />
  );
}

export function DiffApp(props: DiffProps) {
  const { diff } = props;
  const route = useRoute();
  const summary = { view: "summary", title: "What changed", View: DiffSummary };
  const tabs = [
    summary,
    diff.frames.caller.length > 0 && { view: "flame", title: "Flame graph", View: DiffFlame },
    diff.functions.name.length > 0 && { view: "functions", title: "Functions", View: Functions },
    diff.aborts.reason.length > 0 && { view: "aborts", title: "Aborts", View: Aborts },
    diff.opcodes.opcode.length > 0 && { view: "opcodes", title: "Opcodes", View: Opcodes },
  ].filter((tab) => tab !== false);
  const { view, View } = tabs.find((tab) => tab.view === route.view) ?? summary;
  return (
    <Shell route={route} title={printable(diff.files.join(" → "))} tabs={tabs} current={view}>
      <View {...props} />
    </Shell>
  );
}
