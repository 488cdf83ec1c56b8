import type { ComponentChildren } from "preact";
import { count } from "../format";
import { Amount, Bar, StateBar } from "./amounts";
import { usePage } from "./hooks";
import { useRemembered } from "./memory";

export interface Ranked {
  label: ComponentChildren;
  value: number;
  states?: Float64Array;
}

export interface Short {
  /** Tells it from the other lists of its view. */
  name: string;
  /** How many rows it has at first. */
  most: number;
}

type Props<Item> = Short & { items: Item[] };

const MORE = 25;

/** The first few items, and a button that shows more. */
export function useFirst<Item>({ name, items, most }: Props<Item>): [Item[], ComponentChildren] {
  const [shown, show] = useRemembered(`length of ${name}`, most);
  return [
    items.slice(0, shown),
    items.length > shown && (
      <button class="more" onClick={() => show(shown + Math.max(MORE, shown))}>
        {count(items.length - shown)} more
      </button>
    ),
  ];
}

/** A short list of the costliest things, which can be made longer. */
export function Ranking<Item>(props: Props<Item> & { row: (item: Item) => Ranked }) {
  const { scope } = usePage();
  const [items, more] = useFirst(props);
  const rows = items.map(props.row);
  const whole = rows[0]?.value ?? 0;
  return (
    <ol class="ranking">
      {rows.map(({ label, value, states }) => (
        <li>
          <span class="label">{label}</span>
          {states && scope.hasStates ? <StateBar states={states} whole={whole} /> : <Bar share={value / whole} />}
          <span class="number">
            <Amount value={value} />
          </span>
        </li>
      ))}
      {more}
    </ol>
  );
}

/** The same for what is not an amount of the metric, such as events. */
export function Listed<Item>(
  props: Props<Item> & { row: (item: Item) => [label: ComponentChildren, figure: ComponentChildren] },
) {
  const [items, more] = useFirst(props);
  return (
    <ol class="ranking plain">
      {items.map(props.row).map(([label, figure]) => (
        <li>
          <span class="label">{label}</span>
          <span class="number">{figure}</span>
        </li>
      ))}
      {more}
    </ol>
  );
}
