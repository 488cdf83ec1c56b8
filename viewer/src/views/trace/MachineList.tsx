import type { Machine } from "../../data/listing";
import { Heat } from "../../ui/amounts";
import { usePage } from "../../ui/hooks";
import { ExitNote, TraceLink } from "../../ui/links";
import { CODE_ROW, List } from "../../ui/List";
import type { PaneProps } from "./IrList";

export function MachineList({ trace, listing, heat, hottest, lit, chosen, wanted, onChoose, onPoint }: PaneProps) {
  const { report } = usePage();
  const { machine, address, loopOffset } = listing;

  const cursor = chosen?.kind === "code" ? chosen.id : -1;
  const cells = (row: Machine) => {
    const [, mnemonic = "", operands] = /^(\S*)\s*(.*)$/s.exec(row.text) ?? [];
    return (
      <>
        <Heat value={heat.machine.get(row.id)} hottest={hottest} />
        <span class="noted">
          <span>
            <span class="faint">{(address + BigInt(row.offset)).toString(16).slice(-4)}</span>{" "}
            <span class="opcode">{mnemonic.padEnd(6)}</span> {operands}
          </span>
          {row.offset === loopOffset && <span class="chip">loop</span>}
          {row.exit !== null && <ExitNote exit={report.exit(trace.id, row.exit)} />}
          {row.trace !== null && row.trace !== trace.id && row.exit === null && <TraceLink id={row.trace} />}
        </span>
      </>
    );
  };
  return (
    <List
      label="Machine code"
      class="code"
      rows={machine}
      rowHeight={CODE_ROW}
      template="46px minmax(0, 1fr)"
      header={[<span class="number">Self</span>, <span>Machine code</span>]}
      cursor={cursor}
      reveal={cursor >= 0 ? cursor : machine.findIndex((row) => wanted.machine.has(row.id))}
      onChoose={({ id }) => onChoose({ kind: "code", id })}
      onPoint={(row) => onPoint(row && { kind: "code", id: row.id })}
      rowClass={(row) => `${lit.machine.has(row.id) ? "lit" : ""} ${row.offset === loopOffset ? "loop-head" : ""}`}
      cells={cells}
      empty="This build of vmscope cannot list this machine code."
    />
  );
}
