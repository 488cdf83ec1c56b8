import { at, groupBy, lazy, sum } from "../collections";
import { Amounts, type Scope } from "./scope";

/** A frame of a flame graph. Children are made when first drawn, so a huge tree costs little. */
export interface FlameNode {
  /** A function's id; -1 at the root. */
  key: number;
  weight: number;
  /** Heaviest first. */
  children: () => FlameNode[];
}

export interface CallNode extends FlameNode {
  states: Float64Array;
  children: () => CallNode[];
}

/** A stack to take the next frame from, and the stack whose amount that frame gets. */
type Walk = [next: number, charged: number];

export function callTree(scope: Scope, inverted: boolean): CallNode {
  const { stacks } = scope.report.data;
  const amounts = inverted ? scope.stackSelf() : scope.stackTotal();
  const calleesOf = (stack: number | null) => (scope.report.callees().get(stack) ?? []).map((id): Walk => [id, id]);
  const onward = ([stack, charged]: Walk): Walk[] => {
    if (!inverted) return calleesOf(stack);
    const caller = at(stacks.caller, stack);
    return caller === null ? [] : [[caller, charged]];
  };
  const nodes = (walks: Walk[]): CallNode[] => {
    const charged = walks.filter(([, stack]) => amounts.of(stack) > 0);
    return [...groupBy(charged, ([stack]) => at(stacks.function, stack))]
      .map(([key, group]) => {
        const own = new Amounts(1);
        for (const [, stack] of group) own.addRow(0, amounts, stack);
        return { key, weight: own.of(0), states: own.states(0), children: lazy(() => nodes(group.flatMap(onward))) };
      })
      .sort((a, b) => b.weight - a.weight);
  };
  const starts = inverted ? stacks.caller.map((_, id): Walk => [id, id]) : calleesOf(null);
  return { key: -1, weight: sum(scope.states()), states: scope.states(), children: lazy(() => nodes(starts)) };
}

/** The nodes from the root along these keys, as far as they exist. */
export function descend<Node extends FlameNode>(root: Node, keys: number[]): Node[] {
  const path = [root];
  for (const key of keys) {
    const child = at(path, path.length - 1)
      .children()
      .find((node) => node.key === key);
    if (!child) break;
    path.push(child as Node);
  }
  return path;
}
