import type { Part } from "../analysis/waits";
import { at } from "../collections";
import type { Place } from "../data/wire";
import { printable } from "../format";
import { usePage } from "../ui/hooks";
import { FunctionLink, PlaceLink } from "../ui/links";

const WORDS = { running: "running", waiting: "waiting on", runnable: "ready to run, but not on a CPU", idle: "idle" };

/** The line comes before its function, so that a narrow row keeps it. */
export function At({ place }: { place: Place }) {
  return (
    <span class="at">
      <PlaceLink place={place} /> <FunctionLink fn={usePage().report.fn(place[0])} />
    </span>
  );
}

/** What a span or a server was doing, and where. */
export function PartLabel({ part: { doing, awaited, place } }: { part: Part }) {
  const { data } = usePage().report;
  return (
    <>
      {WORDS[doing]} {awaited !== null && <b>{printable(at(data.awaited.name, awaited))}</b>}{" "}
      {place ? <At place={place} /> : doing === "running" && "outside your code"}
    </>
  );
}
