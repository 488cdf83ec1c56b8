import { useMemo } from "preact/hooks";
import { heaviest, sum } from "../../collections";
import { loadAttempt } from "../../data/listing";
import type { Abort } from "../../data/report";
import { count, plural, printable } from "../../format";
import { replace } from "../../route";
import { matcher, Prose, Search } from "../../ui/controls";
import { useLoaded, usePage } from "../../ui/hooks";
import { Origin, PlaceLink, Where } from "../../ui/links";
import { type Columns, Table } from "../../ui/Table";
import { MissingListing } from "./OneTrace";
import { StepList } from "./StepList";

export function Aborts() {
  const { report, scope, route } = usePage();
  const attempts = ({ id }: Abort) => scope.aborts().get(id) ?? 0;
  const where = ([fn, , line]: Abort["place"]) => report.where(report.fn(fn), line);
  const parent = route.row("parent", report.traces);
  const rows = useMemo(() => {
    const matches = matcher(route.text("q"));
    const words = (abort: Abort) =>
      `${abort.reason} ${where(abort.place)} ${where(abort.start)} ${abort.blacklisted ? "blacklisted" : ""}`;
    return report.aborts.filter(
      (abort) => attempts(abort) > 0 && (!parent || abort.parent === parent.id) && (matches?.(words(abort)) ?? true),
    );
  }, [scope, route.text("q"), parent]);
  const chosen = route.row("id", report.aborts) ?? heaviest(rows, attempts)[0];
  const columns: Columns<Abort> = [
    { title: "Times", width: "70px", number: attempts, cell: (abort) => count(attempts(abort)) },
    {
      title: "Reason",
      width: "minmax(160px, 1.4fr)",
      text: (abort) => abort.reason,
      cell: (abort) => (
        <>
          {abort.blacklisted && <span class="chip warning">blacklisted</span>} {printable(abort.reason)}
        </>
      ),
    },
    {
      title: "Aborted at",
      width: "minmax(100px, 1fr)",
      text: (abort) => where(abort.place),
      cell: (abort) => <PlaceLink place={abort.place} />,
    },
    {
      title: "Started at",
      width: "minmax(100px, 1fr)",
      text: (abort) => where(abort.start),
      cell: (abort) => <PlaceLink place={abort.start} />,
    },
  ];
  return (
    <div class="split">
      <div class="pane">
        <div class="toolbar">
          <Search placeholder="Search reasons and places" />
          {parent && (
            <a class="filter" href={route.with({ parent: null })}>
              From trace {parent.number}
            </a>
          )}
          <span class="muted">
            {plural(sum(rows.map(attempts)), "attempt")}. An abort costs time only where the code is hot.
          </span>
        </div>
        <Table
          label="Aborts"
          rows={rows}
          columns={columns}
          sortedBy="Times"
          isChosen={(abort) => abort === chosen}
          onChoose={({ id }) => replace(route.with({ id }))}
        />
      </div>
      {chosen && <Attempt key={chosen.id} abort={chosen} />}
    </div>
  );
}

function Attempt({ abort }: { abort: Abort }) {
  const { report } = usePage();
  const explanation = report.glossary.aborts.get(abort.code);
  const steps = useLoaded(abort, () => loadAttempt(report, abort.id));
  return (
    <aside class="attempt pane" aria-label="Aborted attempt">
      <div class="panel">
        <h1>{printable(abort.reason)}</h1>
        {explanation && (
          <p>
            <Prose text={explanation} />
          </p>
        )}
        <dl class="facts">
          <dt>Started</dt>
          <dd>
            <Where place={abort.start} /> <Origin {...abort} />
          </dd>
          <dt>Aborted</dt>
          <dd>
            <Where place={abort.place} />
          </dd>
        </dl>
        {abort.blacklisted && <p class="notice">After this, the VM gave up on compiling the code where it started.</p>}
      </div>
      {typeof steps === "string" ? (
        <MissingListing why={steps} />
      ) : (
        steps && <StepList steps={steps} withSource reveal={steps.length - 1} />
      )}
    </aside>
  );
}
