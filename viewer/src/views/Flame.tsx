import { useMemo } from "preact/hooks";
import { type CallNode, callTree, findFrames } from "../analysis/call-tree";
import { outermost, searchFunctions } from "../analysis/functions";
import { at, clamp, largest, sum } from "../collections";
import { STATES } from "../data/report";
import { percent } from "../format";
import { StateLegend } from "../ui/amounts";
import { Choice } from "../ui/controls";
import { LeaveOut } from "../ui/Filters";
import { FlameGraph, FrameFinder, NativeLegend, type Paint, ZoomOut, zoomPath } from "../ui/FlameGraph";
import { type Palette, usePage } from "../ui/hooks";
import { FunctionPanel } from "./FunctionPanel";

/** The more it is in one state, the more it has that colour. The band has all of its states. */
function byState({ states, weight }: CallNode, palette: Palette): Paint {
  const most = largest(states);
  const strength = clamp((most / weight - 0.45) / 0.45, 0, 1) * 100;
  return {
    fill: `color-mix(in srgb, ${palette(`${at(STATES, states.indexOf(most))}-soft`)} ${strength}%, ${palette("sunken")})`,
    band: STATES.map((name, state) => [palette(name), at(states, state)]),
  };
}

export function Flame() {
  const { report, scope, route } = usePage();
  const inverted = route.text("order") === "inverted";
  const root = useMemo(() => callTree(scope, inverted), [scope, inverted]);
  const colour = scope.hasStates ? route.text("colour") || "state" : "function";
  const query = route.text("q").trim();
  const marked = query === "" ? route.row("fn", report.functions) : undefined;
  const found = useMemo(() => {
    if (query === "" && !marked) return null;
    const sought = marked ? [marked] : searchFunctions(report, report.functions, query);
    const functions = new Set(sought.map((fn) => fn.id));
    let amount = 0;
    outermost(
      scope,
      (stack) => functions.has(at(report.data.stacks.function, stack)) || null,
      (_, stack) => (amount += scope.stackTotal().of(stack)),
    );
    return { ...findFrames(root, functions, report.data.stacks, inverted), amount };
  }, [root, query, marked]);
  const [, ...zoom] = zoomPath(root, route);
  const zoomed = zoom.at(-1);
  const shown = zoomed ? report.fn(zoomed.key) : found?.paths.length ? marked : undefined;
  const name = ({ key }: CallNode) => report.functions[key]?.name ?? `All, ${scope.format(root.weight)}`;
  const stackless = root.weight - sum(root.children().map((node) => node.weight));

  const size = (node: CallNode) => (
    <p>
      <b>{scope.format(node.weight)}</b> · {percent(scope.share(node.weight))}
      {!inverted &&
        node.key >= 0 &&
        `, self ${scope.format(Math.max(0, node.weight - sum(node.children().map((child) => child.weight))))}`}
    </p>
  );
  const describe = (node: CallNode) => (
    <>
      <h3>{name(node)}</h3>
      {node.key >= 0 && <p class="muted">{report.where(report.fn(node.key))}</p>}
      {size(node)}
      {scope.hasStates && <StateLegend states={node.states} />}
    </>
  );
  return (
    <div class="split">
      <div class="pane">
        <div class="toolbar">
          <FrameFinder matches={found} />
          <Choice
            name="order"
            options={[
              ["", "Top down"],
              ["inverted", "Inverted"],
            ]}
            clears={{ zoom: null }}
          />
          {scope.hasStates && (
            <Choice
              name="colour"
              options={[
                ["state", "By state"],
                ["function", "By name"],
              ]}
            />
          )}
          {found && (
            <a class="filter" href={route.with({ fn: null, q: null })} title="Clear">
              {percent(scope.share(found.amount))} in {marked?.name ?? "matches"}
            </a>
          )}
          <span class="spacer" />
          {report.hasNativeFrames() && <NativeLegend />}
          <LeaveOut />
          {scope.share(stackless) > 0.001 && <span class="muted">{percent(scope.share(stackless))} has no stack</span>}
          <ZoomOut />
        </div>
        {root.weight === 0 ? (
          <p class="empty">No sample passes the filters.</p>
        ) : (
          <FlameGraph
            root={root}
            name={name}
            paint={(node, palette) =>
              colour === "state"
                ? byState(node, palette)
                : { fill: `oklch(${palette("frame")} ${report.functionHue(report.fn(node.key))})` }
            }
            isNative={({ key }) => report.fn(key).library !== null}
            matches={found}
            describe={describe}
          />
        )}
      </div>
      {shown && <FunctionPanel key={shown.id} fn={shown} frame={zoomed && size(zoomed)} />}
    </div>
  );
}
