import { useMemo } from "preact/hooks";
import { hottestFunctions, type ThreadGrouping, type ThreadRow, threadRows, threadWords } from "../analysis/threads";
import { at, largest, sum } from "../collections";
import { isOnCpu, type Thread } from "../data/report";
import { count, plural } from "../format";
import { search } from "../search";
import { Amount, StateBar } from "../ui/amounts";
import { Choice } from "../ui/controls";
import { usePage } from "../ui/hooks";
import { FunctionLink } from "../ui/links";
import { Search } from "../ui/Search";
import { type Column, type Columns, Table } from "../ui/Table";

const TITLES: Record<ThreadGrouping, string> = { thread: "Thread", kind: "Kind", app: "Application" };

export function Threads() {
  const { report, scope, route } = usePage();
  const has = (detail: "kind" | "label" | "application") => report.threads.some((thread) => thread[detail] !== null);
  const groupings: [ThreadGrouping, string][] = [["thread", "Each"]];
  if (has("kind")) groupings.push(["kind", "By kind"]);
  if (has("application")) groupings.push(["app", "By application"]);
  const wanted = route.text("by") || (scope.filter.group === "kind" ? "kind" : "");
  const by = groupings.find(([key]) => key === wanted)?.[0] ?? "thread";
  const process = (thread: Thread) => report.processName(at(report.processes, thread.process));
  const [rows, hottest] = useMemo(() => {
    const passing = report.threads.filter(({ id }) => scope.hasThread(id));
    const each = threadRows(scope, passing, "thread");
    const hottestOfEach = hottestFunctions(scope, each);
    const found = search(route.text("q"), each, (row) => [
      ...row.threads.flatMap(threadWords),
      ...(report.processes.length > 1 ? row.threads.map(process) : []),
      report.functions[hottestOfEach.get(row) ?? -1]?.name ?? "",
    ]).flatMap((row) => row.threads);
    const shown = threadRows(scope, found, by);
    return [shown, hottestFunctions(scope, shown)];
  }, [scope, by, route.text("q")]);
  const most = largest(rows.map((row) => row.total));
  const waits = scope.states().some((amount, state) => amount > 0 && !isOnCpu(state));

  const amount = (title: string, key: "running" | "total"): Column<ThreadRow> => {
    return { title, width: "120px", number: (row) => row[key], cell: (row) => <Amount value={row[key]} /> };
  };
  /** What all of a row's threads agree in. */
  const detail = (title: string, textOf: (thread: Thread) => string | null, width = 2): Column<ThreadRow> => {
    const text = ({ threads }: ThreadRow) => {
      const first = textOf(at(threads, 0));
      return threads.every((thread) => textOf(thread) === first) ? (first ?? "") : "";
    };
    const cell = (row: ThreadRow) => <span title={text(row)}>{text(row)}</span>;
    return { title, width: `minmax(80px, ${width}fr)`, text, cell };
  };
  const columns: Columns<ThreadRow> = [
    waits && { ...amount("Running", "running"), hint: "On a CPU" },
    amount("Total", "total"),
    { title: "By state", width: "minmax(70px, 1fr)", cell: (row) => <StateBar states={row.states} whole={most} /> },
    by !== "thread" && {
      title: "Threads",
      width: "76px",
      number: (row) => row.threads.length,
      cell: (row) => count(row.threads.length),
    },
    {
      title: TITLES[by],
      width: "minmax(110px, 2.5fr)",
      text: (row) => row.name,
      cell: ({ name, filter }) => (
        <a href={route.to("flame", { ...filter, group: null })} title={name}>
          {name}
        </a>
      ),
    },
    by === "thread" && has("label") && detail("Label", (thread) => thread.label, 3),
    by === "thread" && has("kind") && detail("Kind", (thread) => thread.kind),
    by !== "app" && has("application") && detail("Application", (thread) => thread.application, 1),
    report.processes.length > 1 && detail("Process", process, 1),
    {
      title: "Hottest function",
      width: "minmax(130px, 2.5fr)",
      cell: (row) => {
        const fn = report.functions[hottest.get(row) ?? -1];
        return fn && <FunctionLink fn={fn} under={row.filter} />;
      },
    },
  ];
  return (
    <div class="pane">
      <div class="toolbar">
        <Search placeholder="Search threads" />
        {groupings.length > 1 && <Choice name="by" value={by} options={groupings} />}
        <span class="muted">
          {plural(sum(rows.map((row) => row.threads.length)), "thread")}. Choose a row to see only its part in every
          view.
        </span>
      </div>
      <Table label="Threads" rows={rows} columns={columns} sortedBy={waits ? "Running" : "Total"} />
    </div>
  );
}
