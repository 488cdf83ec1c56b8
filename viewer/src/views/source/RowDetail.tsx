import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { TraceStep } from "../../data/code";
import type { Abort, Finding } from "../../data/report";
import type { Instruction } from "../../data/wire";
import { count, printable } from "../../format";
import { Bytecode } from "../../ui/Bytecode";
import { Meaning } from "../../ui/controls";
import { usePage } from "../../ui/hooks";
import { TraceLink } from "../../ui/links";
import { FindingCard } from "../FindingCard";
import { attempts, type Marks } from "./marks";

const FIRST_FEW = 40;

interface Props {
  finding?: Finding;
  /** The whole line, which its row may have cut. */
  text?: string;
  instruction?: Instruction;
  marks?: Marks;
  links?: TraceStep[];
}

function Fact<Item>({
  title,
  items,
  show,
}: {
  title: string;
  items: Item[] | undefined;
  show: (item: Item) => ComponentChildren;
}) {
  const [opened, setOpened] = useState<Item[]>();
  if (!items?.length) return null;
  const shown = opened === items ? items : items.slice(0, FIRST_FEW);
  return (
    <>
      <dt>{title}</dt>
      <dd class="chips">
        {shown.map(show)}
        {shown.length < items.length && (
          <button class="more" onClick={() => setOpened(items)}>
            {count(items.length - shown.length)} more
          </button>
        )}
      </dd>
    </>
  );
}

/** All that there is no room for in the chosen row of a source. */
export function RowDetail({ finding, text, instruction, marks, links }: Props) {
  const { report, scope, route } = usePage();
  if (!finding && !text && !instruction && !marks) return null;
  const abortLink = (abort: Abort) => (
    <a class="chip warning" href={route.to("aborts", { id: abort.id })}>
      {count(attempts(scope, [abort]))}× {printable(abort.reason)}
      {abort.blacklisted && ", then blacklisted"}
    </a>
  );
  return (
    <div class="detail">
      {finding && <FindingCard finding={finding} open />}
      {text && <code class="muted">{text}</code>}
      {instruction && (
        <p>
          <code>
            <Bytecode instruction={instruction} />
          </code>
          <Meaning text={report.glossary.opcodes.get(instruction.opcode)} />
        </p>
      )}
      <dl class="facts">
        <Fact title="Aborted here" items={marks?.aborted} show={abortLink} />
        <Fact title="Started here, aborted" items={marks?.failed} show={abortLink} />
        <Fact title="Started here" items={marks?.started} show={({ id }) => <TraceLink id={id} />} />
        <Fact
          title="Recorded by"
          items={links}
          show={({ trace, step }) => (
            <TraceLink id={trace} at={{ step: step + 1 }}>
              {report.trace(trace).number}/{step + 1}
            </TraceLink>
          )}
        />
      </dl>
    </div>
  );
}
