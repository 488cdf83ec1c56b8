import { useMemo, useState } from "preact/hooks";
import { groupBy } from "../../collections";
import type { Ir, Listing, Snapshot } from "../../data/listing";
import type { Trace } from "../../data/report";
import { fourDigits } from "../../format";

import { usePage } from "../../ui/hooks";
import { ExitNote } from "../../ui/links";
import { CODE_ROW, List } from "../../ui/List";
import type { Focus, Lit, TraceHeat } from "./focus";
import { InferredHeading, InferredHeat } from "./InferredHeat";

export interface PaneProps {
  trace: Trace;
  listing: Listing;
  heat: TraceHeat;
  hottest: number;
  lit: Lit;
  chosen: Focus | null;
  /** The counterparts of the chosen row, which the pane scrolls to. */
  wanted: Lit;
  onChoose: (focus: Focus) => void;
  onPoint: (focus: Focus | null) => void;
}

type Row = Ir | Snapshot;

function isIr(row: Row): row is Ir {
  return "opcode" in row;
}

function focusOn(row: Row): Focus {
  return isIr(row) ? { kind: "ir", id: row.number } : { kind: "exit", id: row.id };
}

export function IrList({
  trace,
  listing,
  heat,
  hottest,
  lit,
  chosen,
  wanted,
  onChoose,
  onPoint,
  withSlots,
}: PaneProps & { withSlots: boolean }) {
  const { report } = usePage();
  const [reference, setReference] = useState<number | null>(null);
  const rows = useMemo(() => {
    const before = groupBy(listing.snapshots, (snapshot) => Math.min(Math.max(1, snapshot.ir), listing.ir.length + 1));
    const body = listing.ir.flatMap((row): Row[] => [...(before.get(row.number) ?? []), ...(row.hidden ? [] : [row])]);
    return [...body, ...(before.get(listing.ir.length + 1) ?? [])];
  }, [listing]);

  const followed = reference ?? (lit.ir.size === 1 ? [...lit.ir][0] : null);
  const cursor = rows.findIndex((row) => focusOn(row).kind === chosen?.kind && focusOn(row).id === chosen.id);

  const number = (value: number, isUse: boolean) => (
    <button
      class={`reference ${isUse ? "use" : "definition"} ${value === followed ? "followed" : ""}`}
      tabIndex={-1}
      onMouseEnter={() => setReference(value)}
      onMouseLeave={() => setReference(null)}
      onClick={() => onChoose({ kind: "ir", id: value })}
    >
      {fourDigits(value)}
    </button>
  );
  const instruction = (row: Ir) => (
    <>
      <InferredHeat heat={heat.ir.get(row.number)} hottest={hottest} />
      <span>
        {number(row.number, false)} <span class="register">{row.location.padEnd(5)}</span>
        <span
          class="flag"
          title={[row.guard && "A guard", row.phi && "Carried round the loop"].filter(Boolean).join(". ")}
        >
          {row.guard ? ">" : " "}
          {row.phi ? "+" : " "}
        </span>{" "}
        <span class="faint">{row.kind.padEnd(3)}</span> <span class="opcode">{row.opcode.padEnd(6)}</span>{" "}
        {row.operands.map((text, position) => [
          position > 0 && number(row.uses[position - 1] ?? 0, true),
          text.replace(/^ +/, " "),
        ])}
      </span>
    </>
  );
  const snapshot = (row: Snapshot) => (
    <>
      <span />
      <span class="noted">
        <span>
          snapshot {row.id} {withSlots && <span class="slots">{row.text}</span>}
        </span>
        <ExitNote exit={report.exit(trace.id, row.id)} />
      </span>
    </>
  );
  const rowClass = (row: Row) => {
    if (!isIr(row)) return "snapshot";
    return lit.ir.has(row.number) || row.number === reference ? "lit" : "";
  };
  return (
    <List
      label="IR"
      class="code"
      rows={rows}
      rowHeight={CODE_ROW}
      template="46px minmax(0, 1fr)"
      header={[<InferredHeading />, <span>IR</span>]}
      cursor={cursor}
      reveal={cursor >= 0 ? cursor : rows.findIndex((row) => isIr(row) && wanted.ir.has(row.number))}
      onChoose={(row) => onChoose(focusOn(row))}
      onPoint={(row) => onPoint(row && focusOn(row))}
      rowClass={rowClass}
      cells={(row) => (isIr(row) ? instruction(row) : snapshot(row))}
      empty="This build of vmscope cannot list this VM's IR."
    />
  );
}
