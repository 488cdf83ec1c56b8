import type { ComponentChildren } from "preact";
import { useContext, useMemo } from "preact/hooks";
import { replace } from "../route";
import { RouteContext } from "./hooks";
import { List, TABLE_ROW } from "./List";

export interface Column<Row> {
  title: string;
  width: string;
  hint?: string;
  /** Numbers are set flush right, and sort largest first. */
  number?: (row: Row) => number | null;
  text?: (row: Row) => string;
  /** Smallest first, as for times of day and serial numbers. */
  ascending?: boolean;
  cell: (row: Row) => ComponentChildren;
}

/** A column may be left out where the recording has no data for it. */
export type Columns<Row> = (Column<Row> | false)[];

interface Props<Row> {
  label: string;
  rows: readonly Row[];
  columns: Columns<Row>;
  sortedBy: string;
  /** Turns the sorted rows into those to show, for a tree. */
  unfold?: (rows: Row[], sort: (rows: readonly Row[]) => Row[]) => Row[];
  isChosen?: (row: Row) => boolean;
  onChoose?: (row: Row) => void;
  onKey?: (key: string, row: Row) => void;
  empty?: string;
}

function sorted<Row>(rows: readonly Row[], column: Column<Row> | undefined, reversed: boolean): Row[] {
  const sign = (column?.number && !column.ascending ? -1 : 1) * (reversed ? -1 : 1);
  return rows
    .map((row) => ({ row, key: column?.text?.(row).toLowerCase() ?? column?.number?.(row) ?? -Infinity }))
    .sort((a, b) => (a.key < b.key ? -sign : a.key > b.key ? sign : 0))
    .map(({ row }) => row);
}

/** A sortable list. The order is part of the address. It sorts again when `rows` is a new array. */
export function Table<Row>({ rows, sortedBy, unfold, isChosen, ...props }: Props<Row>) {
  const route = useContext(RouteContext);
  const columns = props.columns.filter((column) => column !== false);
  const titled = (title: string) => columns.find((column) => column.title === title);
  const active = titled(route.text("sort") || sortedBy) ?? titled(sortedBy);
  const reversed = route.text("reversed") !== "";
  const shown = useMemo(() => {
    const sort = (some: readonly Row[]) => sorted(some, active, reversed);
    return unfold ? unfold(sort(rows), sort) : sort(rows);
  }, [rows, active?.title, reversed, unfold]);
  const descending = (active?.number !== undefined && !active.ascending) !== reversed;

  const heading = (column: Column<Row>) => (
    <span
      role="columnheader"
      class={column.number ? "number" : ""}
      title={column.hint}
      aria-sort={column === active ? (descending ? "descending" : "ascending") : undefined}
    >
      {(column.number ?? column.text) ? (
        <button
          onClick={() =>
            replace(route.with({ sort: column.title, reversed: column === active && !reversed ? 1 : null }))
          }
        >
          {column.title}
        </button>
      ) : (
        column.title
      )}
    </span>
  );
  return (
    <List
      {...props}
      class="table"
      order={[active?.title, reversed, route.text("q")].join()}
      rows={shown}
      rowHeight={TABLE_ROW}
      template={columns.map((column) => column.width).join(" ")}
      header={columns.map(heading)}
      cursor={isChosen && shown.findIndex(isChosen)}
      cells={(row) =>
        columns.map((column) => (
          <span role="gridcell" class={column.number ? "number" : ""}>
            {column.cell(row)}
          </span>
        ))
      }
    />
  );
}
