import type { LineSpan } from "../analysis/functions";
import { heaviest } from "../collections";
import { loadCode } from "../data/code";
import type { Fn } from "../data/report";
import { useLoaded, usePage } from "../ui/hooks";
import { PlaceLink, TraceLink, Where } from "../ui/links";
import { Ranking } from "../ui/Ranking";

/** By own amount. */
export function FunctionRanking({ functions, most }: { functions: Fn[]; most: number }) {
  const { self } = usePage().scope.functions();
  const row = ({ id }: Fn) => ({
    label: <Where place={[id, null, null]} />,
    value: self.of(id),
    states: self.states(id),
  });
  return <Ranking items={functions} most={most} row={row} />;
}

function LineText({ span: { place, first } }: { span: LineSpan }) {
  const { source } = usePage().report.fn(place[0]);
  const code = useLoaded(source, () => loadCode(source));
  return <code class="excerpt">{code?.lines?.[first - 1]?.trim().slice(0, 200)}</code>;
}

export function LineRanking({ spans, most, named }: { spans: LineSpan[]; most: number; named?: boolean }) {
  const { report } = usePage();
  const row = (span: LineSpan) => ({
    value: span.self,
    label: (
      <>
        <PlaceLink place={span.place}>
          {named ? report.where(report.fn(span.place[0]), span.first) : span.first}
          {span.last > span.first && `–${span.last}`}
        </PlaceLink>{" "}
        <LineText span={span} />
      </>
    ),
  });
  return <Ranking items={heaviest(spans, (span) => span.self)} most={most} row={row} />;
}

export function TraceRanking({ amounts, most }: { amounts: Map<number, number>; most: number }) {
  const { report } = usePage();
  const row = ([id, value]: [number, number]) => ({
    value,
    label: (
      <>
        <TraceLink id={id} /> {report.trace(id).kind} <PlaceLink place={report.trace(id).start} />
      </>
    ),
  });
  return <Ranking items={heaviest(amounts, ([, value]) => value)} most={most} row={row} />;
}
