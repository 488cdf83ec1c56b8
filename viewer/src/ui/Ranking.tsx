import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { count } from "../format";
import { Amount, Bar, StateBar } from "./amounts";
import { usePage } from "./hooks";

export interface Ranked {
  label: ComponentChildren;
  value: number;
  states?: Float64Array;
}

/** A short list of the costliest things, which can be made longer. */
export function Ranking<Item>(props: { items: Item[]; most: number; row: (item: Item) => Ranked }) {
  const { report } = usePage();
  const [most, setMost] = useState(props.most);
  const rows = props.items.slice(0, most).map(props.row);
  const whole = rows[0]?.value ?? 0;
  return (
    <ol class="ranking">
      {rows.map(({ label, value, states }) => (
        <li>
          <span class="label">{label}</span>
          {states && report.knowsStates ? <StateBar states={states} whole={whole} /> : <Bar share={value / whole} />}
          <span class="number">
            <Amount value={value} />
          </span>
        </li>
      ))}
      {props.items.length > most && (
        <button class="more" onClick={() => setMost(most + 25)}>
          {count(props.items.length - most)} more
        </button>
      )}
    </ol>
  );
}
