import type { Scope } from "../../analysis/scope";
import { addTo, at } from "../../collections";
import type { Ir, Listing } from "../../data/listing";
import type { Params, Route } from "../../route";

/** A row of one of the three panes: a step, an IR number, a snapshot, or a machine instruction. */
export interface Focus {
  kind: "step" | "ir" | "exit" | "code";
  id: number;
}

/** In an address, steps count from 1 as they do in `3/4`, and machine code goes by its offset. */
export function focusOf(route: Route, { machine }: Listing): Focus | null {
  for (const kind of ["step", "ir", "exit", "code"] as const) {
    const value = route.number(kind);
    if (value === null) continue;
    return {
      kind,
      id: kind === "step" ? value - 1 : kind === "code" ? machine.findIndex((row) => row.offset === value) : value,
    };
  }
  return null;
}

export function paramsOf({ kind, id }: Focus, { machine }: Listing): Params {
  const value = kind === "step" ? id + 1 : kind === "code" ? at(machine, id).offset : id;
  return { step: null, ir: null, exit: null, code: null, [kind]: value };
}

export interface Lit {
  steps: Set<number>;
  ir: Set<number>;
  snapshots: Set<number>;
}

/** A row's counterparts. Machine code is known only by its snapshot, so it stands for a range of IR. */
export function counterparts(listing: Listing, focus: Focus | null): Lit {
  const snapshot =
    focus?.kind === "code" ? listing.machine[focus.id]?.snapshot : focus?.kind === "exit" ? focus.id : null;
  const belongs = (row: Ir) =>
    focus?.kind === "step"
      ? row.step === focus.id
      : focus?.kind === "ir"
        ? row.number === focus.id
        : row.snapshot !== null && row.snapshot === snapshot;
  const ir = focus ? listing.ir.filter(belongs) : [];
  const known = (ids: (number | null | undefined)[]) => new Set(ids.filter((id) => typeof id === "number"));
  return {
    steps: known([...ir.map((row) => row.step), focus?.kind === "step" ? focus.id : null]),
    ir: known(ir.map((row) => row.number)),
    snapshots: known([...ir.map((row) => row.snapshot), snapshot]),
  };
}

export interface TraceHeat {
  machine: Map<number, number>;
  snapshots: Map<number, number>;
  /** By step: the hottest range that it is in, and the ranges that start at it. */
  steps: Map<number, { hottest: number; starting: number }>;
}

export function traceHeat(scope: Scope, trace: number, listing: Listing): TraceHeat {
  const { contexts } = scope.report.data;
  const heat: TraceHeat = { machine: new Map(), snapshots: new Map(), steps: new Map() };
  scope.weights.forEach((weight, context) => {
    if (weight === 0 || contexts.trace[context] !== trace) return;
    const offset = at(contexts.offset, context);
    // The offset is just past the instruction that took the time.
    const row = offset === null ? undefined : listing.machine.find((some) => offset <= some.offset + some.length);
    const snapshot = row?.snapshot ?? at(contexts.snapshot, context);
    if (row) addTo(heat.machine, row.id, weight);
    if (snapshot !== null) addTo(heat.snapshots, snapshot, weight);
  });
  for (const [snapshot, amount] of heat.snapshots) {
    [...counterparts(listing, { kind: "exit", id: snapshot }).steps].forEach((step, position) => {
      const { hottest = 0, starting = 0 } = heat.steps.get(step) ?? {};
      heat.steps.set(step, { hottest: Math.max(hottest, amount), starting: starting + (position === 0 ? amount : 0) });
    });
  }
  return heat;
}
