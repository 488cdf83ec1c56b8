/** Why a listing is not there, and how to get it. */
import type { Missing } from "../../data/listing";
import { Prose } from "../../ui/controls";
import { LEFT_OUT } from "../notices";

const REASONS: Record<Missing, string> = {
  "not in the page": LEFT_OUT,
  "not recorded":
    "The recording has only a summary of it: the program compiled so much that only traces with a sample kept " +
    "their listings. Record again with a higher `--rate`, or with JIT limits high enough that nothing is flushed.",
};

export function MissingListing({ why }: { why: Missing }) {
  return (
    <p class="empty">
      <Prose text={REASONS[why]} />
    </p>
  );
}

/** A trace or an attempt that has no bytecode. */
export function MissingSteps() {
  return (
    <Prose text="Its bytecode was not recorded: it was compiled before the recording began, before this process was forked, or past the cap on detail. To get it, record the program from its start, in a shorter run." />
  );
}
