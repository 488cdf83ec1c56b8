import { useRef, useState } from "preact/hooks";
import type { Scope } from "../analysis/scope";
import { clamp } from "../collections";
import { duration, shortPath } from "../format";
import { go, type Route } from "../route";
import { usePage } from "./hooks";
import { useShortcut } from "./Shell";

const MOST = 12;

interface Destination {
  kind: string;
  name: string;
  note: string;
  address: string;
}

function destinations(scope: Scope, route: Route, typed: string): Destination[] {
  const { report } = scope;
  const query = typed.trim().toLowerCase();
  const has = (text: string) => text.toLowerCase().includes(query);
  const [, path = query, line] = /^(.+):(\d+)$/.exec(query) ?? [];
  const number = Number(/^(?:#|trace )?(\d+)$/.exec(query)?.[1]);
  const { total } = scope.functions();
  const traces = report.traces.filter((trace) => trace.number === number);
  const files = report.sources.filter(({ name }) => query !== "" && name.toLowerCase().includes(path));
  const functions = report.functions.filter((fn) => has(fn.name)).sort((a, b) => total.of(b.id) - total.of(a.id));
  return [
    ...traces.slice(0, MOST).map(({ id, start, atUs }) => ({
      kind: "Trace",
      name: `#${number}`,
      note: `${report.where(report.fn(start[0]), start[2])}, at ${duration(atUs * 1000)}`,
      address: route.to("trace", { id }),
    })),
    ...files.slice(0, 4).map(({ id, name }) => ({
      kind: "File",
      name: shortPath(name) + (line ? `:${line}` : ""),
      note: name,
      address: route.to("source", { file: id, line }),
    })),
    ...functions.slice(0, MOST).map((fn) => ({
      kind: "Function",
      name: fn.name,
      note: report.where(fn),
      address: route.to("functions", { fn: fn.id }),
    })),
  ].slice(0, MOST);
}

/** Finds a function, `file:line` or trace number from anywhere. */
export function GoTo() {
  const { scope, route } = usePage();
  const dialog = useRef<HTMLDialogElement>(null);
  const [query, setQuery] = useState<string | null>(null);
  const [cursor, setCursor] = useState(0);
  const found = query === null ? [] : destinations(scope, route, query);
  const search = (text: string) => {
    setQuery(text);
    setCursor(0);
  };
  const open = () => {
    search("");
    dialog.current?.showModal();
    return true;
  };
  useShortcut((key) => key === "g" && open());
  const onKeyDown = (event: KeyboardEvent) => {
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (move !== undefined) setCursor(clamp(cursor + move, 0, found.length - 1));
    if (event.key !== "Enter" || !found[cursor]) return;
    event.preventDefault();
    go(found[cursor].address);
    dialog.current?.close();
  };
  return (
    <>
      <button class="go-to" onClick={open}>
        Go to… <kbd>G</kbd>
      </button>
      <dialog
        ref={dialog}
        aria-label="Go to"
        onClose={() => setQuery(null)}
        onClick={(event) => event.target instanceof HTMLInputElement || dialog.current?.close()}
      >
        <input
          value={query ?? ""}
          spellcheck={false}
          aria-label="Function, file:line or trace number"
          placeholder="Function, file:line or trace number"
          onInput={(event) => search(event.currentTarget.value)}
          onKeyDown={onKeyDown}
        />
        {found.map(({ kind, name, note, address }, position) => (
          <a href={address} class={position === cursor ? "chosen" : ""}>
            <small>{kind}</small>
            {name} <span class="muted">{note}</span>
          </a>
        ))}
      </dialog>
    </>
  );
}
