import type { Instruction } from "../data/wire";
import { fourDigits, printable } from "../format";

/** `patched` is the opcode that the VM had put in its place. */
export function Bytecode({ instruction, patched }: { instruction: Instruction; patched?: string }) {
  const { pc, opcode, operands, comment } = instruction;
  return (
    <>
      <span class="faint">{fourDigits(pc)} </span>
      <span class="opcode">{printable(patched ?? opcode).padEnd(6)}</span>{" "}
      {printable(operands.trim().replace(/ +(?=[-\d=])/g, " "))}
      {comment && (
        <span class="comment">
          <span class="faint"> ; </span>
          {printable(comment)}
        </span>
      )}
    </>
  );
}
