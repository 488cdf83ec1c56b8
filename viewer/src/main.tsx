import { render, type VNode } from "preact";
import { App } from "./App";
import { readBlock } from "./data/blocks";
import { Execution } from "./data/execution";
import { Report } from "./data/report";
import type { DiffBlock, ExecutionBlock, Overview } from "./data/wire";
import { Failure } from "./ui/Shell";
import { DiffApp } from "./views/diff/DiffApp";

async function page(): Promise<VNode> {
  const [overview, execution, diff, omissions] = await Promise.all([
    readBlock<Overview>("overview"),
    readBlock<ExecutionBlock>("execution"),
    readBlock<DiffBlock>("diff"),
    readBlock<string[]>("omissions"),
  ]);
  if (omissions && diff) return <DiffApp diff={diff} omissions={omissions} />;
  if (omissions && overview)
    return <App report={new Report(overview, omissions, execution && new Execution(execution))} />;
  throw new Error("its data is missing");
}

void page()
  .catch((error: unknown) => <Failure error={error} />)
  .then((content) => {
    const root = document.getElementById("page") ?? document.body;
    root.replaceChildren();
    render(content, root);
    requestAnimationFrame(() => performance.mark("drawn"));
  });
