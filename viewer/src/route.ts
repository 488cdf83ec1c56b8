export type Params = Record<string, string | number | null | undefined>;

/** What leaves samples out. */
const FILTERS = ["process", "thread", "threads", "kind", "app", "span", "call", "from", "to", "without"];
/** These stay in the address from view to view. */
const LASTING = ["metric", "group", ...FILTERS];

export const NO_FILTERS: Params = Object.fromEntries(FILTERS.map((key) => [key, null]));

/** An address such as `#/trace?id=3&step=4`, which is all the state worth sending to someone. */
export class Route {
  readonly view: string;
  private readonly params: URLSearchParams;

  constructor(hash: string) {
    const [, view, query] = /^#?\/?([^?]*)\??(.*)$/.exec(hash) ?? [];
    this.view = view ?? "";
    this.params = new URLSearchParams(query);
  }

  text(key: string): string {
    return this.params.get(key) ?? "";
  }

  number(key: string): number | null {
    const value = Number.parseFloat(this.text(key));
    return Number.isFinite(value) ? value : null;
  }

  /** The row that a parameter names. An address may be stale or edited by hand. */
  row<Row>(key: string, table: readonly Row[]): Row | undefined {
    return table[this.number(key) ?? -1];
  }

  get filterKey(): string {
    return JSON.stringify(LASTING.map((key) => this.text(key)));
  }

  /** Another view, under the same filters. */
  to(view: string, params: Params = {}): string {
    return address(view, { ...Object.fromEntries(LASTING.map((key) => [key, this.text(key)])), ...params });
  }

  /** This view, with some parameters changed. */
  with(params: Params): string {
    return address(this.view, { ...Object.fromEntries(this.params), ...params });
  }
}

function address(view: string, params: Params): string {
  const given = Object.entries(params).map(([key, value]) => [key, String(value ?? "")]);
  const query = new URLSearchParams(given.filter(([, value]) => value !== "")).toString();
  return `#/${view}${query && "?"}${query}`;
}
