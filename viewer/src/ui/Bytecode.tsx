import type { Instruction } from "../data/wire";
import { fourDigits, printable } from "../format";

/** `patched` is the opcode that the VM had put in its place. */
export function Bytecode({
  instruction,
  patched,
  bare,
}: {
  instruction: Instruction;
  patched?: string;
  bare?: boolean;
}) {
  const { pc, opcode, operands, comment } = instruction;
  return (
    <>
      {!bare && <span class="faint">{fourDigits(pc)} </span>}
      <span class="opcode">{printable(patched ?? opcode).padEnd(6)}</span>{" "}
      {printable(operands.trim().replace(/ +(?=[-\d=])/g, " "))}
      {comment && <span class="comment"> {printable(comment)}</span>}
    </>
  );
}
