import type { ComponentChildren } from "preact";
import { useRef, useState } from "preact/hooks";
import type { Amounts } from "../analysis/scope";
import { at, clamp, largest } from "../collections";
import { type Report, STATES } from "../data/report";
import { duration } from "../format";
import { go } from "../history";
import { useCanvas, usePage, useSize } from "./hooks";

/** Amounts by tick as stacked columns: by VM state, or in one colour of the palette. */
export function Columns({ amounts, colour, height }: { amounts: Amounts; colour?: string; height: number }) {
  const box = useRef<HTMLDivElement>(null);
  const { width } = useSize(box);
  const canvas = useCanvas(width, height, (pen, palette) => {
    const ticks = amounts.totals.length;
    const scale = height / largest(amounts.totals);
    const edge = (tick: number) => Math.round(((tick * width) / ticks) * devicePixelRatio) / devicePixelRatio;
    for (let tick = 0; tick < ticks; tick++) {
      let y = height;
      amounts.states(tick).forEach((amount, state) => {
        if (amount === 0) return;
        const size = colour ? Math.max(2, amount * scale) : amount * scale;
        pen.fillStyle = palette(colour ?? at(STATES, state));
        pen.fillRect(edge(tick), (y -= size), Math.max(1, edge(tick + 1) - edge(tick)), size);
      });
    }
  });
  return (
    <div ref={box} class="columns" style={{ height: `${height}px` }}>
      <canvas ref={canvas} />
    </div>
  );
}

/** The time that a chart's width stands for. */
export function chartNs({ ticks, data, run }: Report): number {
  return ticks * data.tickNs || run.durationNs || 1;
}

/** `2 s`, not `2.00 s`. */
export function roundDuration(ns: number): string {
  return ns === 0 ? "0" : duration(ns).replace(/\.0+ |(?<=\.\d)0 /, " ");
}

export function Axis() {
  const spanNs = chartNs(usePage().report);
  const power = 10 ** Math.floor(Math.log10(spanNs / 8));
  const step = power * ([1, 2, 5].find((factor) => spanNs / (power * factor) <= 12) ?? 10);
  const marks = Array.from({ length: Math.ceil((spanNs * 0.97) / step) }, (_, mark) => mark * step);
  return (
    <div class="axis">
      {marks.map((ns) => (
        <span style={{ left: `${(ns / spanNs) * 100}%` }}>{roundDuration(ns)}</span>
      ))}
    </div>
  );
}

/** Dragging over its children chooses the time range; so do the arrow keys, with Shift to resize it. */
export function RangePicker({
  children,
  tip,
}: {
  children: ComponentChildren;
  tip?: (tick: number) => ComponentChildren;
}) {
  const { report, scope, route } = usePage();
  const { ticks } = report;
  const [anchor, setAnchor] = useState<number | null>(null);
  const [pointed, setPointed] = useState<number | null>(null);
  const between = (a: number, b: number): [number, number] => [Math.min(a, b), Math.max(a, b) + 1];
  const range = anchor !== null && pointed !== null ? between(anchor, pointed) : scope.filter.range;
  const ms = (tick: number | undefined) => (tick === undefined ? null : (tick * report.data.tickNs) / 1e6);
  const address = (chosen: [number, number] | null) => route.with({ from: ms(chosen?.[0]), to: ms(chosen?.[1]) });
  const part = (tick: number) => `${clamp((tick / ticks) * 100, 0, 100)}%`;

  const tickAt = (event: PointerEvent) => {
    const { left, width } = (event.currentTarget as Element).getBoundingClientRect();
    return clamp(Math.floor(((event.clientX - left) / width) * ticks), 0, ticks - 1);
  };
  const onKeyDown = (event: KeyboardEvent) => {
    if (event.key === "Escape" && range) {
      event.preventDefault();
      go(address(null));
    }
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (direction === undefined || event.altKey) return;
    event.preventDefault();
    const stride = Math.ceil(ticks / 20);
    if (!range) return go(address([0, stride]), "range");
    const [from, to] = range;
    const move = clamp(direction * stride, event.shiftKey ? from + 1 - to : -from, ticks - to);
    go(address([event.shiftKey ? from : from + move, to + move]), "range");
  };
  return (
    <div
      class="range-picker"
      tabIndex={0}
      role="application"
      aria-label="Time range. Drag to choose one. Arrow keys move it, with Shift they resize it, Escape clears it."
      onKeyDown={onKeyDown}
      onPointerDown={(event) => {
        if (event.button !== 0) return;
        event.currentTarget.setPointerCapture(event.pointerId);
        setAnchor(tickAt(event));
      }}
      onPointerMove={(event) => setPointed(tickAt(event))}
      onPointerLeave={() => setPointed(null)}
      onPointerUp={(event) => {
        if (anchor !== null) go(address(anchor === tickAt(event) ? null : between(anchor, tickAt(event))));
        setAnchor(null);
      }}
    >
      {children}
      {range && <div class="veil before" style={{ width: part(range[0]) }} />}
      {range && <div class="veil after" style={{ left: part(range[1]) }} />}
      {pointed !== null && <div class="hairline" style={{ left: part(pointed + 0.5) }} />}
      {pointed !== null && tip && (
        <div
          class="tooltip"
          style={pointed < ticks / 2 ? { left: part(pointed + 1) } : { right: part(ticks - pointed) }}
        >
          {tip(pointed)}
        </div>
      )}
    </div>
  );
}
