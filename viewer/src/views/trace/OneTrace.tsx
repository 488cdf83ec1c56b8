import { useMemo, useState } from "preact/hooks";
import { heaviest, largest } from "../../collections";
import { type Listing, loadListing, operandsOf } from "../../data/listing";
import type { Trace } from "../../data/report";
import { bytes, count, duration, fourDigits, percent } from "../../format";
import { go } from "../../history";
import { LEAST_HOT } from "../../ui/amounts";
import { Bytecode } from "../../ui/Bytecode";
import { isOn, Meaning, Switch } from "../../ui/controls";
import { useLoaded, usePage } from "../../ui/hooks";
import { Ending, ExitNote, Origin, PlaceLink, TraceLink, Where } from "../../ui/links";
import { Finder } from "../../ui/Search";
import { counterparts, type Focus, focusOf, inLoop, paramsOf, searchListing, traceHeat } from "./focus";
import { InferredHeat } from "./InferredHeat";
import { IrList } from "./IrList";
import { MachineList } from "./MachineList";
import { MissingListing, MissingSteps } from "./missing";
import { placeOf, StepList } from "./StepList";

export function OneTrace({ trace }: { trace: Trace }) {
  const { report, scope, route } = usePage();
  const listing = useLoaded(trace, () => loadListing(report, trace.id));
  const own = scope.traces().of(trace.id);
  const flush = report.flushes.find(({ thread, atUs }) => thread === trace.thread && atUs >= trace.atUs);
  const aborted = report.aborts.filter((abort) => abort.parent === trace.id);
  return (
    <div class="pane">
      <div class="toolbar">
        <h1 class="label">
          <TraceLink id={trace.id}>Trace {trace.number}</TraceLink> <Where place={trace.start} />
        </h1>
        <span class="spacer" />
        {typeof listing === "object" && <RowFinder listing={listing} />}
        <Switch name="source" on={isOn(route, "source", true)}>
          Source lines
        </Switch>
        <Switch name="slots" on={isOn(route, "slots")}>
          Snapshot contents
        </Switch>
        <a class="button" href={route.to("traces", { id: trace.id })}>
          In the graph
        </a>
      </div>
      <p class="trace-facts">
        <span>
          <b>{scope.format(own)}</b> {percent(scope.share(own))}
        </span>
        <span>
          {trace.kind}
          {trace.parent !== null && " from "}
          <Origin {...trace} />
        </span>
        <span>
          ends: <Ending trace={trace} />
        </span>
        <span>
          {count(trace.irCount)} IR, {bytes(trace.machineBytes)}
        </span>
        <span>
          compiled at {duration(trace.atUs * 1000)}
          {flush && `, flushed at ${duration(flush.atUs * 1000)}`}
        </span>
        {aborted.length > 0 && <a href={route.to("aborts", { parent: trace.id })}>aborted side traces</a>}
      </p>
      {typeof listing === "string" ? (
        <MissingListing why={listing} />
      ) : (
        listing && <Panes trace={trace} listing={listing} />
      )}
    </div>
  );
}

function RowFinder({ listing }: { listing: Listing }) {
  const { report, route } = usePage();
  const query = route.text("q").trim();
  const chosen = focusOf(route, listing);
  return (
    <Finder
      placeholder="Find in this trace"
      matches={useMemo(() => (query === "" ? null : searchListing(report, listing, query)), [query])}
      isCurrent={({ kind, id }) => kind === chosen?.kind && id === chosen.id}
      addressOf={(focus) => route.with(paramsOf(focus, listing))}
    />
  );
}

function Panes({ trace, listing }: { trace: Trace; listing: Listing }) {
  const { scope, route } = usePage();
  const [pointed, setPointed] = useState<Focus | null>(null);
  const heat = useMemo(() => traceHeat(scope, trace.id, listing), [scope]);
  const chosen = focusOf(route, listing);
  const [hottestRow] = heaviest(heat.machine, ([, amount]) => amount);
  const hottest = largest([
    LEAST_HOT * scope.total,
    ...[...heat.steps.values(), ...heat.ir.values()].map((row) => row.warmth),
  ]);
  const lit = counterparts(listing, pointed ?? chosen);
  const shown: Focus | null = chosen ?? (hottestRow ? { kind: "code", id: hottestRow[0] } : null);
  const wanted = inLoop(listing, counterparts(listing, shown));
  const choose = (focus: Focus) => {
    setPointed(null);
    go(route.with(paramsOf(focus, listing)), "row");
  };
  const pane = { trace, listing, heat, hottest, lit, chosen, wanted, onChoose: choose, onPoint: setPointed };
  return (
    <>
      <div class="three-up">
        <StepList
          steps={listing.steps}
          withSource={isOn(route, "source", true)}
          heat={({ id }) => <InferredHeat heat={heat.steps.get(id)} hottest={hottest} />}
          empty={<MissingSteps />}
          lit={lit.steps}
          chosen={chosen?.kind === "step" ? chosen.id : undefined}
          reveal={[...wanted.steps][0]}
          onChoose={({ id }) => choose({ kind: "step", id })}
          onPoint={(step) => setPointed(step && { kind: "step", id: step.id })}
        />
        <IrList {...pane} withSlots={isOn(route, "slots")} />
        <MachineList {...pane} />
      </div>
      <p class="status" role="status">
        <Explanation trace={trace} listing={listing} focus={pointed ?? chosen} />
      </p>
    </>
  );
}

/** The row in full, and what it means. */
function Explanation({ trace, listing, focus }: { trace: Trace; listing: Listing; focus: Focus | null }) {
  const { report } = usePage();
  const pick = <Row,>(kind: Focus["kind"], rows: Row[], first = 0) =>
    focus?.kind === kind ? rows[focus.id - first] : undefined;
  const [step, ir, snapshot, machine] = [
    pick("step", listing.steps),
    pick("ir", listing.ir, 1),
    pick("exit", listing.snapshots),
    pick("code", listing.machine),
  ];
  const words = (text: string | undefined) => <Meaning text={text} />;
  if (step) {
    return (
      <>
        <code>{step.instruction && <Bytecode instruction={step.instruction} patched={step.patch?.opcode} />}</code>
        {words(report.glossary.opcodes.get(step.patch?.opcode ?? step.instruction?.opcode ?? ""))}
        <Where place={placeOf(step)} />
      </>
    );
  }
  if (ir) {
    const origin = listing.steps[ir.step ?? -1];
    return (
      <>
        <code>{`${ir.opcode} ${operandsOf(ir)}`}</code>
        {words(report.glossary.ir.get(ir.opcode))}
        {origin && <PlaceLink place={placeOf(origin)} />}
      </>
    );
  }
  if (snapshot) {
    return (
      <>
        <code>{snapshot.text}</code>
        {words(`What exit ${snapshot.id} restores when a guard below it fails.`)}
        {snapshot.resume && <PlaceLink place={snapshot.resume} />}
        <ExitNote exit={report.exit(trace.id, snapshot.id)} />
      </>
    );
  }
  if (!machine) return words("Point at a row to light its counterparts. Click it to bring them into view.");
  return (
    <>
      <code>{`0x${(listing.address + BigInt(machine.offset)).toString(16)}  ${machine.text}`}</code>
      {machine.ir && words(`Inferred to come from IR ${[...new Set(machine.ir)].map(fourDigits).join(" to ")}.`)}
    </>
  );
}
