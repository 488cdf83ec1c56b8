import type { Finding } from "../data/report";
import { percent } from "../format";
import { Prose } from "../ui/controls";
import { PlaceLink, TraceLink } from "../ui/links";

const MOST_TRACES = 12;

export function FindingCard({ finding, open }: { finding: Finding; open: boolean }) {
  return (
    <details class="finding" open={open}>
      <summary>
        <strong class="stake" title="The share of the time that is at stake">
          {percent(finding.share)}
        </strong>
        <h3>
          <Prose text={finding.title} />
        </h3>
        {finding.place ? <PlaceLink place={finding.place} /> : <span class="place">whole program</span>}
      </summary>
      <div class="finding-body">
        <p class="advice">
          <Prose text={finding.advice} />
        </p>
        <ul>
          {finding.evidence.map((sentence) => (
            <li>
              <Prose text={sentence} />
            </li>
          ))}
          {finding.related.map(([place, note]) => (
            <li>
              <PlaceLink place={place} /> <Prose text={note} />
            </li>
          ))}
        </ul>
        <p class="chips">
          <code class="muted" title="The rule's name in the manual">
            {finding.rule}
          </code>
          {finding.traces.slice(0, MOST_TRACES).map((id) => (
            <TraceLink id={id} />
          ))}
        </p>
      </div>
    </details>
  );
}
