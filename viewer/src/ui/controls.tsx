import type { ComponentChildren } from "preact";
import { useContext } from "preact/hooks";
import { printable } from "../format";
import { replace, type Route } from "../route";
import { RouteContext } from "./hooks";

/** One of a few options, kept in the address. The first is the default. */
export function Choice({ name, options, value }: { name: string; options: [string, string][]; value?: string }) {
  const route = useContext(RouteContext);
  const current = value ?? (route.text(name) || options[0]?.[0]);
  return (
    <span class="choice">
      {options.map(([key, label]) => (
        <button aria-pressed={key === current} onClick={() => replace(route.with({ [name]: key }))}>
          {label}
        </button>
      ))}
    </span>
  );
}

export function isOn(route: Route, name: string, byDefault = false): boolean {
  return route.text(name) === "" ? byDefault : route.text(name) === "1";
}

export function Switch({ name, on, children }: { name: string; on: boolean; children: ComponentChildren }) {
  const route = useContext(RouteContext);
  return (
    <label class="switch">
      <input type="checkbox" checked={on} onChange={() => replace(route.with({ [name]: on ? 0 : 1 }))} />
      {children}
    </label>
  );
}

export function Search({ placeholder }: { placeholder: string }) {
  const route = useContext(RouteContext);
  return (
    <input
      type="search"
      class="search"
      spellcheck={false}
      placeholder={placeholder}
      aria-label={placeholder}
      // Keys may come faster than the address changes, so the field keeps its own text while in use.
      ref={(input) => void (input && input !== document.activeElement && (input.value = route.text("q")))}
      onInput={(event) => replace(route.with({ q: event.currentTarget.value }))}
    />
  );
}

/** Matches the text itself or, where it is one, the regular expression. Null for no search. */
export function matcher(query: string): ((text: string) => boolean) | null {
  if (query === "") return null;
  const contains = (text: string) => text.toLowerCase().includes(query.toLowerCase());
  try {
    const pattern = new RegExp(query, "i");
    return (text) => contains(text) || pattern.test(text);
  } catch {
    return contains;
  }
}

export function Section(props: { title: string; more?: ComponentChildren; children: ComponentChildren }) {
  return (
    <section class="section">
      <header>
        <h2>{props.title}</h2>
        {props.more}
      </header>
      {props.children}
    </section>
  );
}

export function Figure({ label, hint, children }: { label: string; hint?: string; children: ComponentChildren }) {
  return (
    <div class="figure" title={hint}>
      <span>{label}</span>
      <strong>{children}</strong>
    </div>
  );
}

export function Notice({ children }: { children: string }) {
  return <p class="notice">{printable(children)}</p>;
}

/** Text in which `backticks` mark code. */
export function Prose({ text }: { text: string }) {
  const parts = printable(text).split(/`([^`]+)`/);
  return <>{parts.map((part, position) => (position % 2 ? <code>{part}</code> : part))}</>;
}

/** The line that explains an opcode or a row. */
export function Meaning({ text = "" }: { text: string | undefined }) {
  return (
    <span class="explanation">
      <Prose text={text} />
    </span>
  );
}
