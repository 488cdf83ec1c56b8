import { render, type VNode } from "preact";
import { App } from "./App";
import { readBlock } from "./data/blocks";
import { Execution } from "./data/execution";
import { Report } from "./data/report";
import type { ExecutionBlock, Overview } from "./data/wire";
import { Failure } from "./ui/Shell";

async function page(): Promise<VNode> {
  const [overview, omissions] = await Promise.all([readBlock<Overview>("overview"), readBlock<string[]>("omissions")]);
  if (!overview || !omissions) throw new Error("its data is missing");
  const execution = await readBlock<ExecutionBlock>("execution");
  return <App report={new Report(overview, omissions, execution && new Execution(execution))} />;
}

void page()
  .catch((error: unknown) => <Failure error={error} />)
  .then((content) => {
    const root = document.getElementById("page") ?? document.body;
    root.replaceChildren();
    render(content, root);
    requestAnimationFrame(() => performance.mark("drawn"));
  });
