import { useMemo } from "preact/hooks";
import { type CallNode, callTree } from "../analysis/call-tree";
import { outermost } from "../analysis/functions";
import { at, clamp, largest, sum } from "../collections";
import { STATES } from "../data/report";
import { percent } from "../format";
import { replace } from "../route";
import { StateLegend } from "../ui/amounts";
import { Choice, matcher, Search } from "../ui/controls";
import { WithoutWaiting } from "../ui/Filters";
import { FlameGraph, type Paint, zoomPath } from "../ui/FlameGraph";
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
  const colour = report.knowsStates ? route.text("colour") || "state" : "function";
  const marked = route.row("fn", report.functions);
  const found = useMemo(() => {
    const matches = matcher(route.text("q"));
    if (!matches && !marked) return null;
    const ids = report.functions
      .filter((fn) => matches?.(`${fn.name} ${report.file(fn)}`) ?? fn === marked)
      .map((fn) => fn.id);
    const functions = new Set(ids);
    let amount = 0;
    outermost(
      scope,
      (stack) => functions.has(at(report.data.stacks.function, stack)) || null,
      (_, stack) => (amount += scope.stackTotal().of(stack)),
    );
    return { functions, amount };
  }, [scope, route.text("q"), marked]);
  const shown = report.functions[zoomPath(root, route).at(-1)?.key ?? -1] ?? marked;
  const name = ({ key }: CallNode) => report.functions[key]?.name ?? `All, ${scope.format(root.weight)}`;
  const stackless = root.weight - sum(root.children().map((node) => node.weight));

  const describe = (node: CallNode) => (
    <>
      <h3>{name(node)}</h3>
      {node.key >= 0 && <p class="muted">{report.where(report.fn(node.key))}</p>}
      <p>
        <b>{scope.format(node.weight)}</b> · {percent(scope.share(node.weight))}
        {!inverted &&
          node.key >= 0 &&
          `, self ${scope.format(Math.max(0, node.weight - sum(node.children().map((child) => child.weight))))}`}
      </p>
      {report.knowsStates && <StateLegend states={node.states} />}
    </>
  );
  const order = (key: string, label: string) => (
    <button aria-pressed={inverted === (key !== "")} onClick={() => replace(route.with({ order: key, zoom: null }))}>
      {label}
    </button>
  );
  return (
    <div class="split">
      <div class="pane">
        <div class="toolbar">
          <Search placeholder="Search functions and files" />
          <span class="choice">
            {order("", "Top down")}
            {order("inverted", "Inverted")}
          </span>
          {report.knowsStates && (
            <Choice
              name="colour"
              options={[
                ["state", "By state"],
                ["function", "By function"],
              ]}
            />
          )}
          {found && (
            <a class="filter" href={route.with({ fn: null, q: null })} title="Clear">
              {percent(scope.share(found.amount))} in {route.text("q") || !marked ? "matches" : marked.name}
            </a>
          )}
          <span class="spacer" />
          <WithoutWaiting />
          {scope.share(stackless) > 0.001 && <span class="muted">{percent(scope.share(stackless))} has no stack</span>}
          {route.text("zoom") && (
            <a class="button" href={route.with({ zoom: null })}>
              Zoom out
            </a>
          )}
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
            matches={found && ((node) => found.functions.has(node.key))}
            describe={describe}
          />
        )}
      </div>
      {shown && <FunctionPanel fn={shown} />}
    </div>
  );
}
