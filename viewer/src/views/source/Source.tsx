import { useMemo } from "preact/hooks";
import { addTo, heaviest } from "../../collections";
import { loadCode, loadLinks, type TraceStep } from "../../data/code";
import type { Fn } from "../../data/report";
import { percent, shortPath } from "../../format";
import { go } from "../../route";
import { matcher, Search } from "../../ui/controls";
import { useLoaded, usePage } from "../../ui/hooks";
import { Dot } from "../../ui/links";
import { List, TABLE_ROW } from "../../ui/List";
import { SourceListing } from "./SourceListing";

const NO_SOURCE = "(no source)";

export function Source() {
  const { report, scope, route } = usePage();
  const { self, total } = scope.functions();
  const heat = useMemo(() => {
    const bySource = new Map<number | null, number>(report.sources.map(({ id }) => [id, 0]));
    for (const fn of report.functions) {
      if (fn.source !== null || fn.instructions > 0) addTo(bySource, fn.source, self.of(fn.id));
    }
    return new Map([...bySource].sort((a, b) => b[1] - a[1]));
  }, [scope]);
  const fn = route.row("fn", report.functions);
  const source = fn ? fn.source : (route.row("file", report.sources)?.id ?? [...heat.keys()][0] ?? null);
  const name = (id: number | null) => report.sources[id ?? -1]?.name ?? NO_SOURCE;
  const loaded = useLoaded(source, () =>
    Promise.all([loadCode(source), source === null ? new Map<number, TraceStep[]>() : loadLinks(source)]),
  );

  const matches = matcher(route.text("q"));
  const files = [...heat.keys()].filter((id) => matches?.(name(id)) ?? true);
  const functions = useMemo(() => {
    const listed = (report.functionsBySource().get(source) ?? []).filter(
      (row) => source !== null || row.instructions > 0,
    );
    return listed.sort((a, b) => self.of(b.id) - self.of(a.id) || total.of(b.id) - total.of(a.id));
  }, [scope, source]);
  const share = (value = 0) => <span class="number muted">{value > 0 && percent(scope.share(value))}</span>;
  const open = (params: { file?: number | null; fn?: number }) =>
    go(route.with({ file: null, fn: null, pc: null, line: null, finding: null, related: null, ...params }));
  const firstWithoutSource = () =>
    heaviest(report.functionsBySource().get(null) ?? [], (row) => row.instructions)[0]?.id;
  return (
    <div class="split">
      <div class="sidebar">
        <div class="toolbar">
          <Search placeholder="Search files" />
        </div>
        <div class="files" style={{ "--count": files.length }}>
          <List
            label="Files"
            class="table"
            rows={files}
            rowHeight={TABLE_ROW}
            template="1fr 58px"
            header={[<span>File</span>, <span class="number">Self</span>]}
            cursor={files.indexOf(source)}
            onChoose={(id) => open(id === null ? { fn: firstWithoutSource() } : { file: id })}
            cells={(id) => [<span title={name(id)}>{shortPath(name(id))}</span>, share(heat.get(id))]}
          />
        </div>
        <List
          label="Functions of this file"
          class="table"
          rows={functions}
          rowHeight={TABLE_ROW}
          template="1fr 58px"
          header={[<span>Function</span>, <span class="number">Self</span>]}
          cursor={fn ? functions.indexOf(fn) : -1}
          onChoose={({ id }) => open({ fn: id })}
          empty="None ran."
          cells={(row: Fn) => [
            <span title={row.name}>
              <Dot hue={report.functionHue(row)} />
              {withoutModule(row.name, name(source))}
            </span>,
            share(self.of(row.id)),
          ]}
        />
      </div>
      {loaded?.[0] ? (
        <SourceListing key={source} source={source} name={name(source)} code={loaded[0]} links={loaded[1]} />
      ) : (
        <div class="pane">{loaded && <p class="empty">This source was left out to keep the page small.</p>}</div>
      )}
    </div>
  );
}

/** In the list of one file's functions, `lists:` before each would crowd out what differs. */
function withoutModule(name: string, path: string): string {
  const module = /([^/]+)\.erl$/.exec(path)?.[1];
  return module !== undefined && name.startsWith(`${module}:`) ? name.slice(module.length + 1) : name;
}
