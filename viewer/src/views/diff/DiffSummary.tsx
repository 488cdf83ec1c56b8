import type { ComponentChildren } from "preact";
import { useContext } from "preact/hooks";
import { at, heaviest } from "../../collections";
import { STATE_LABELS, STATES } from "../../data/report";
import { type Change, rows } from "../../data/wire";
import { amount, capitalised, commandLine, percent, printable, shortPath } from "../../format";
import { StateBar } from "../../ui/amounts";
import { Figure, Notice, Prose, Section } from "../../ui/controls";
import { RouteContext } from "../../ui/hooks";
import { Document } from "../../ui/Region";
import { omissionNotice, runNotices } from "../notices";
import { abortChanges, abortRows } from "./aborts";
import { Delta, delta, type DiffProps, fromTo, isReal, Position, relative, speed } from "./changes";

const SIDES = ["old", "new"] as const;

function Changes({ items, unit }: { items: [ComponentChildren, Change][]; unit: string }) {
  return (
    <ol class="ranking changes">
      {items.map(([label, change]) => (
        <li>
          <span class="label">{label}</span>
          <span class="number muted">{fromTo(change, unit)}</span>
          <span class="number">
            <Delta change={change} unit={unit} />
          </span>
        </li>
      ))}
    </ol>
  );
}

export function DiffSummary({ diff, omissions }: DiffProps) {
  const route = useContext(RouteContext);
  const { total, unit } = diff;
  const [states, findings] = [rows(diff.states), rows(diff.findings)];
  const functions = rows(diff.functions).filter((row) => isReal(row.own));
  const activities = rows(diff.activities).filter((row) => isReal(row.change));
  const aborts = (["reason", "place"] as const).map(
    (by) => [by, heaviest(abortChanges(abortRows(diff), by), ({ change }) => Math.abs(delta(change)), 8)] as const,
  );
  const notices = [
    ...diff.caveats,
    ...SIDES.flatMap((side, position) =>
      runNotices(at(diff.runs, position)).map((text) => `${capitalised(side)}: ${text}`),
    ),
    ...omissions.map(omissionNotice),
  ];
  const share = (value: number | null) => (value === null ? "none" : percent(value));
  return (
    <Document>
      <div class="figures">
        {rows(diff.metrics).map(({ name, unit, change }) => (
          <Figure label={capitalised(printable(diff.per === null ? name : `${name} per ${diff.per}`))}>
            {fromTo(change, unit)}{" "}
            {isReal(change) ? (
              <span class={delta(change) > 0 ? "worse" : "better"}>
                {relative(change)}
                {name === "time" && speed(change) && `, ${speed(change)}`}
              </span>
            ) : (
              <small>{change.noise ? `${relative(change)}, within sampling noise` : "no change"}</small>
            )}
          </Figure>
        ))}
      </div>
      <div class="comparison">
        {SIDES.map((side, position) => (
          <>
            <span class="label" title={printable(at(diff.files, position))}>
              <b>{capitalised(side)}</b> <code>{printable(at(diff.files, position))}</code>
            </span>
            <StateBar
              states={Float64Array.from(
                STATES,
                (_, state) => states.find((row) => row.state === state)?.change[side] ?? 0,
              )}
              whole={Math.max(total.old, total.new)}
            />
            <span class="number">{amount(total[side], unit)}</span>
            <p class="run-facts">
              <code>{commandLine(at(diff.runs, position).command)}</code> <span>{at(diff.jit, position)}</span>
            </p>
          </>
        ))}
      </div>
      {notices.map((text) => (
        <Notice>{text}</Notice>
      ))}
      {findings.length > 0 && (
        <Section title="Findings">
          {findings.map((row) => (
            <div class="changed-finding">
              <span class={`chip ${row.status}`}>{row.status}</span>
              <h3>
                <Prose text={row.title} /> <Position text={row.position} />
              </h3>
              <span class="number muted">{`${share(row.old)} → ${share(row.new)}`}</span>
              {row.status === "came" && (
                <p class="advice muted">
                  <Prose text={row.advice} />
                </p>
              )}
            </div>
          ))}
        </Section>
      )}
      {diff.holders.path.length > 0 && (
        <Section title="Holders that changed most">
          <Changes
            unit={unit}
            items={rows(diff.holders)
              .slice(0, 12)
              .map(({ path, change }) => [<span title={printable(path)}>{printable(path)}</span>, change])}
          />
        </Section>
      )}
      <div class="two-up">
        {diff.spans.name.length > 0 && (
          <Section title="Spans" more={<span class="muted">The mean duration of one</span>}>
            <Changes
              unit="ns"
              items={rows(diff.spans)
                .slice(0, 12)
                .map(({ name, count, mean }) => [
                  <>
                    {printable(name)} <span class="place">count {fromTo(count, "")}</span>
                  </>,
                  mean,
                ])}
            />
          </Section>
        )}
        <Section title="Functions that changed most" more={<a href={route.to("functions")}>All functions →</a>}>
          <Changes
            unit={unit}
            items={functions.slice(0, 12).map(({ id, name, position, own }) => [
              <>
                <a class="name" href={route.to("flame", { fn: id })}>
                  {printable(name)}
                </a>{" "}
                <Position text={position} />
              </>,
              own,
            ])}
          />
          {functions.length === 0 && <p class="muted">None changed by more than sampling noise.</p>}
        </Section>
        {states.some(({ state }) => STATES[state] !== "unknown") && (
          <Section title="By VM state">
            <Changes
              unit={unit}
              items={states.map(({ state, change }) => [
                [<i class={`swatch state-${at(STATES, state)}`} />, STATE_LABELS[state]],
                change,
              ])}
            />
          </Section>
        )}
        {activities.length > 0 && (
          <Section title="Activities that changed most">
            <Changes
              unit={unit}
              items={activities
                .slice(0, 8)
                .map(({ name, change }) => [<span title={printable(name)}>{printable(name)}</span>, change])}
            />
          </Section>
        )}
        {aborts.map(
          ([by, changes]) =>
            changes.length > 0 && (
              <Section title={`Aborts by ${by}`} more={<a href={route.to("aborts", { by })}>All aborts →</a>}>
                <Changes
                  unit=""
                  items={changes.map(({ reasons, places, change }) => {
                    const text = printable(at(by === "reason" ? reasons : places, 0));
                    return [
                      <a class="name" href={route.to("aborts", { q: text })} title={text}>
                        {by === "reason" ? text : shortPath(text)}
                      </a>,
                      change,
                    ];
                  })}
                />
              </Section>
            ),
        )}
      </div>
    </Document>
  );
}
