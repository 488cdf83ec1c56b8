import { at, sum } from "../collections";
import { STATE_LABELS, STATES } from "../data/report";
import { percent } from "../format";
import { usePage } from "./hooks";

function width(share: number): { width: string } {
  return { width: `${Math.min(100, share * 100)}%` };
}

export function Bar({ share }: { share: number }) {
  return (
    <span class="bar">
      <i style={width(share)} />
    </span>
  );
}

/** As long as its share of `whole`, and divided by VM state. */
export function StateBar({ states, whole = sum(states) }: { states: Float64Array; whole?: number }) {
  const parts = [...states.keys()].filter((state) => at(states, state) > 0);
  const words = parts
    .map((state) => `${at(STATE_LABELS, state)} ${percent(at(states, state) / sum(states))}`)
    .join(", ");
  return (
    <span class="bar" role="img" aria-label={words} title={words}>
      {parts.map((state) => (
        <i class={`state-${at(STATES, state)}`} style={width(at(states, state) / whole)} />
      ))}
    </span>
  );
}

/** An amount and its share of the whole. */
export function Amount({ value }: { value: number }) {
  const { scope } = usePage();
  if (value === 0) return <span class="faint">–</span>;
  return (
    <>
      {scope.format(value)}
      <span class="share">{percent(scope.share(value))}</span>
    </>
  );
}

/** Small shares must stay visible, so colour grows with the square root. */
export function warmth(share: number): { "--warmth": string } {
  return { "--warmth": share > 0 ? (0.06 + 0.6 * Math.sqrt(Math.min(1, share))).toFixed(3) : "0" };
}

/** In cold code, the hottest row is not painted as if it were hot. */
export const LEAST_HOT = 0.02;

/** A cell of a listing's margin, coloured by its part of `hottest`.  */
export function Heat({ value = 0, hottest }: { value: number | undefined; hottest: number }) {
  const { scope } = usePage();
  return (
    <span class="heat" style={warmth(value / hottest)} title={value > 0 ? scope.format(value) : undefined}>
      {value > 0 && percent(scope.share(value))}
    </span>
  );
}

export function StateLegend({ states }: { states: Float64Array }) {
  const { scope } = usePage();
  const shown = [...states.keys()].filter((state) => at(states, state) > 0);
  return (
    <ul class="legend">
      {shown.map((state) => (
        <li>
          <i class={`swatch state-${at(STATES, state)}`} />
          {STATE_LABELS[state]} <b>{percent(at(states, state) / sum(states))}</b>
          <span class="muted">{scope.format(at(states, state))}</span>
        </li>
      ))}
    </ul>
  );
}
