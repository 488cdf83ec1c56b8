import { useMemo } from "preact/hooks";
import type { Scope } from "../analysis/scope";
import { addTo, at, entry, heaviest, largest } from "../collections";
import { WAITING } from "../data/report";
import { plural } from "../format";
import { Amount, StateBar } from "../ui/amounts";
import { matcher, Search } from "../ui/controls";
import { usePage } from "../ui/hooks";
import { FunctionLink } from "../ui/links";
import { type Columns, Table } from "../ui/Table";

function hottestFunctions({ report, weights }: Scope): Map<number, number | undefined> {
  const { contexts, stacks } = report.data;
  const threads = new Map<number, Map<number, number>>();
  weights.forEach((weight, context) => {
    const fn = stacks.function[contexts.stack[context] ?? -1];
    if (fn !== undefined && weight > 0 && contexts.state[context] !== WAITING) {
      addTo(
        entry(threads, at(contexts.thread, context), () => new Map<number, number>()),
        fn,
        weight,
      );
    }
  });
  return new Map([...threads].map(([thread, amounts]) => [thread, heaviest(amounts, ([, value]) => value)[0]?.[0]]));
}

export function Threads() {
  const { report, scope, route } = usePage();
  const amounts = scope.threads();
  const hottest = useMemo(() => hottestFunctions(scope), [scope]);
  const rows = useMemo(() => {
    const matches = matcher(route.text("q"));
    return report.threads.filter(({ id, name }) => scope.hasThread(id) && (matches?.(name) ?? true));
  }, [scope, route.text("q")]);
  const most = largest(amounts.totals);
  type Thread = (typeof rows)[number];
  const process = (thread: Thread) => report.processName(at(report.processes, thread.process));
  const waits = at(scope.states(), WAITING) > 0;
  const columns: Columns<Thread> = [
    waits && {
      title: "Running",
      hint: "All but waiting",
      width: "128px",
      number: ({ id }) => amounts.running(id),
      cell: ({ id }) => <Amount value={amounts.running(id)} />,
    },
    {
      title: "Total",
      width: "128px",
      number: ({ id }) => amounts.of(id),
      cell: ({ id }) => <Amount value={amounts.of(id)} />,
    },
    {
      title: "By state",
      width: "minmax(120px, 2fr)",
      cell: ({ id }) => <StateBar states={amounts.states(id)} whole={most} />,
    },
    {
      title: "Thread",
      width: "minmax(160px, 3fr)",
      text: ({ name }) => name,
      cell: ({ id, name }) => <a href={route.to("flame", { thread: id })}>{name}</a>,
    },
    report.processes.length > 1 && { title: "Process", width: "minmax(120px, 1.5fr)", text: process, cell: process },
    {
      title: "Hottest function",
      width: "minmax(160px, 3fr)",
      cell: ({ id }) => {
        const fn = report.functions[hottest.get(id) ?? -1];
        return fn && <FunctionLink fn={fn} />;
      },
    },
  ];
  return (
    <div class="pane">
      <div class="toolbar">
        <Search placeholder="Search threads" />
        <span class="muted">{plural(rows.length, "thread")}. Choose one to see only its part in every view.</span>
      </div>
      <Table label="Threads" rows={rows} columns={columns} sortedBy={waits ? "Running" : "Total"} />
    </div>
  );
}
