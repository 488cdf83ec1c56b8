import { type AbortGroup, type AbortGrouping, groupAborts } from "../../analysis/aborts";
import { loadAttempt } from "../../data/listing";
import type { Abort } from "../../data/report";
import { plural, printable } from "../../format";
import { Prose, Section } from "../../ui/controls";
import { useLoaded, usePage } from "../../ui/hooks";
import { Origin, Where } from "../../ui/links";
import { Panel } from "../../ui/Region";
import { AbortRanking } from "./AbortRanking";
import { MissingListing, MissingSteps } from "./missing";
import { StepList } from "./StepList";

function Reason({ abort }: { abort: Abort }) {
  const explanation = usePage().report.glossary.aborts.get(abort.code);
  return (
    <>
      <h1>{printable(abort.reason)}</h1>
      {explanation && (
        <p>
          <Prose text={explanation} />
        </p>
      )}
    </>
  );
}

/** One cause, with the bytecode that one of its attempts went through. */
export function Attempt({ group: { first, aborts, blacklisted } }: { group: AbortGroup }) {
  const { report } = usePage();
  const steps = useLoaded(first, () => loadAttempt(report, first.id));
  const others = new Set(aborts.map((abort) => `${abort.parent} ${abort.parentExit}`)).size - 1;
  return (
    <aside class="attempt pane" aria-label="Aborted attempt">
      <div class="panel">
        <Reason abort={first} />
        <dl class="facts">
          <dt>Started</dt>
          <dd>
            <Where place={first.start} /> <Origin {...first} />
            {others > 0 && <span class="muted">, and from {plural(others, "other exit")}</span>}
          </dd>
          <dt>Aborted</dt>
          <dd>
            <Where place={first.place} />
          </dd>
        </dl>
        {blacklisted && <p class="notice">After this, the VM gave up on compiling the code where it started.</p>}
      </div>
      {steps === "not in the page" ? (
        <MissingListing why={steps} />
      ) : (
        steps && <StepList steps={steps} withSource reveal={steps.length - 1} empty={<MissingSteps />} />
      )}
    </aside>
  );
}

/** The causes that make up the total of a reason or a place. */
export function AbortTotal({ group: { first, aborts, attempts }, by }: { group: AbortGroup; by: AbortGrouping }) {
  const { scope, route } = usePage();
  return (
    <Panel label="Aborts of this row">
      {by === "reason" ? (
        <Reason abort={first} />
      ) : (
        <h1>
          <Where place={first.place} />
        </h1>
      )}
      <Section title={plural(attempts, "attempt")}>
        <AbortRanking
          name={`Causes of ${first.id}`}
          groups={groupAborts(scope, aborts)}
          by="cause"
          most={20}
          shared={by}
          under={{ parent: route.text("parent"), finding: route.text("finding") }}
        />
      </Section>
    </Panel>
  );
}
