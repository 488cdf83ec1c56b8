import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { at, largest } from "../../collections";
import type { Report, Trace } from "../../data/report";
import { count, percent, plural } from "../../format";
import { warmth } from "../../ui/amounts";
import { usePage } from "../../ui/hooks";
import { exitCount, TraceLink, Where } from "../../ui/links";

const [WIDTH, HEIGHT] = [132, 40];
const [COLUMN, ROW, MARGIN] = [WIDTH + 92, HEIGHT + 20, 26];
const MOST_NODES = 600;

interface Node {
  trace: Trace;
  x: number;
  y: number;
}

/** A column for each generation. The hottest side trace stays in its parent's row. */
function layOut(report: Report, root: Trace, amounts: Float64Array): { nodes: Map<number, Node>; left: number } {
  const nodes = new Map<number, Node>();
  const work = [{ trace: root, depth: 0 }];
  let [row, left] = [0, 0];
  for (let next = work.pop(); next; next = work.pop()) {
    const { trace, depth } = next;
    const sides = (report.sideTraces().get(trace.id) ?? []).toSorted((a, b) => at(amounts, b.id) - at(amounts, a.id));
    if (nodes.size < MOST_NODES) nodes.set(trace.id, { trace, x: MARGIN + depth * COLUMN, y: MARGIN + row * ROW });
    else left++;
    if (sides.length === 0) row++;
    for (const side of sides.reverse()) work.push({ trace: side, depth: depth + 1 });
  }
  return { nodes, left };
}

function branchPath(from: Node, to: Node): string {
  const [x, y, endY] = [from.x + WIDTH, from.y + HEIGHT / 2, to.y + HEIGHT / 2];
  return y === endY ? `M${x} ${y}H${to.x - 1}` : `M${x} ${y}h4q6 0 6 6V${endY - 6}q0 6 6 6H${to.x - 1}`;
}

/** Links run in the gaps under the rows, and join on their way into the trace that they lead to. */
function linkPath(from: Node, to: Node): string {
  if (from === to) return `M${from.x + 52} ${from.y}c0 -17 -30 -17 -30 -1`;
  const [x, gap, busX] = [from.x + 22, from.y + HEIGHT + 10, to.x + 12];
  const turn = x > busX ? -5 : 5;
  const [bend, endY] = to.y > from.y ? [5, to.y - 1] : [-5, to.y + HEIGHT + 1];
  return `M${x} ${from.y + HEIGHT}V${gap - 5}q0 5 ${turn} 5H${busX - turn}q${turn} 0 ${turn} ${bend}V${endY}`;
}

function clipped(text: string, length: number): string {
  return text.length > length ? `…${text.slice(1 - length)}` : text;
}

/** A root with its side traces, the exits that lead to them, and where each goes on. */
export function TraceGraph({ chosen, amounts }: { chosen: Trace; amounts: Float64Array }) {
  const { report, scope, route } = usePage();
  const root = report.rootOf(chosen);
  const { nodes, left } = useMemo(() => layOut(report, root, amounts), [amounts]);
  const all = [...nodes.values()];
  const own = ({ trace }: Node) => scope.traces().of(trace.id);
  const hottest = largest(all.map(own));
  const scroller = useRef<HTMLDivElement>(null);
  useLayoutEffect(
    () => scroller.current?.querySelector(".chosen")?.scrollIntoView({ block: "nearest", inline: "nearest" }),
    [chosen],
  );

  const edges = (node: Node) => {
    const { trace } = node;
    const [parent, target] = [nodes.get(trace.parent ?? -1), nodes.get(trace.link ?? -1)];
    const exit = parent && report.exit(parent.trace.id, trace.parentExit);
    const weight = 1 + 2.5 * Math.sqrt(at(amounts, trace.id) / at(amounts, root.id) || 0);
    return (
      <>
        {target && target.trace.parent !== trace.id && (
          <path class={trace === chosen ? "link lit" : "link"} d={linkPath(node, target)} />
        )}
        {parent && <path class="branch" d={branchPath(parent, node)} stroke-width={weight} />}
        {parent && (
          <text class="edge" x={node.x - 10} y={node.y + HEIGHT / 2 - 6}>
            {trace.parentExit === null ? "stitch" : `exit ${trace.parentExit}`}
            <tspan x={node.x - 10} dy="20">
              {exit && exit.count > 0 && exitCount(exit)}
            </tspan>
          </text>
        )}
      </>
    );
  };
  const box = (node: Node) => {
    const { trace } = node;
    const where = report.where(report.fn(trace.start[0]), trace.start[2]);
    const ending =
      trace.link === null || trace.link === trace.id ? trace.linkKind : `→ #${report.trace(trace.link).number}`;
    return (
      <a href={route.to("trace", { id: trace.id })} class={trace === chosen ? "node chosen" : "node"}>
        <g
          transform={`translate(${node.x} ${node.y})`}
          style={{ "--hue": report.traceHue(trace), ...warmth(own(node) / hottest) }}
        >
          <title>{`Trace ${trace.number} from ${where}: ${scope.format(own(node))}; ends: ${ending}`}</title>
          <rect class="body" width={WIDTH} height={HEIGHT} rx="5" />
          <circle cx="11" cy="13" r="3.5" />
          <text x="19" y="17">
            <tspan class="strong">#{trace.number}</tspan>
          </text>
          <text x={WIDTH - 7} y="17" text-anchor="end">
            {own(node) > 0 && percent(scope.share(own(node)))}
          </text>
          <text class="small" x="7" y="32">
            {clipped(where.slice(where.lastIndexOf(":")), 7)}
          </text>
          <text class="small" x={WIDTH - 7} y="32" text-anchor="end">
            {clipped(ending, 14)}
          </text>
        </g>
      </a>
    );
  };
  return (
    <div class="pane">
      <div class="toolbar">
        <span class="label">
          <TraceLink id={root.id} /> <Where place={root.start} />
        </span>
        <span class="spacer" />
        <span class="muted">
          {plural(nodes.size + left - 1, "side trace")}
          {left > 0 && `; ${count(left)} are not drawn`}
        </span>
      </div>
      <div class="graph" ref={scroller}>
        <svg
          aria-label="Graph of side traces"
          width={largest(all.map((node) => node.x)) + WIDTH + MARGIN}
          height={largest(all.map((node) => node.y)) + HEIGHT + MARGIN}
        >
          <marker
            id="arrow"
            viewBox="0 0 8 8"
            refX="7"
            refY="4"
            markerWidth="8"
            markerHeight="8"
            markerUnits="userSpaceOnUse"
            orient="auto"
          >
            <path d="M0 0L8 4L0 8z" />
          </marker>
          {all.map(edges)}
          {all.map(box)}
        </svg>
      </div>
      <p class="footnote">Solid lines are exits, thicker with more time behind them. Dashed lines are links.</p>
    </div>
  );
}
