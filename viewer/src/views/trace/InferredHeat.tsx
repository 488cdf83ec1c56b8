import { percent } from "../../format";
import { warmth } from "../../ui/amounts";
import { usePage } from "../../ui/hooks";
import type { SharedHeat } from "./focus";

export function InferredHeading() {
  return (
    <span class="number" title="Inferred from the samples of the machine code">
      ≈ Self
    </span>
  );
}

export function InferredHeat({ heat, hottest }: { heat: SharedHeat | undefined; hottest: number }) {
  const { scope } = usePage();
  if (!heat) return <span />;
  const hint = heat.ranged
    ? "Some of this may belong to any of the marked rows. It is counted at the first."
    : undefined;
  return (
    <span class={heat.ranged ? "heat ranged" : "heat"} style={warmth(heat.warmth / hottest)} title={hint}>
      {heat.shown > 0 && percent(scope.share(heat.shown))}
    </span>
  );
}
