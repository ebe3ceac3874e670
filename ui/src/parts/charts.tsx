// Shapes are stretched SVG. Labels and points are HTML, so they keep their size at any width.

import type { ComponentChildren } from "preact";
import type { Point, Step } from "../types";
import { date, number, percent, signed } from "../words";
import type { Tone } from "./basics";

function Plot({ top, from, to, children }: { top: string; from: string; to: string; children: ComponentChildren }) {
  return (
    <div class="plot">
      <div class="scale" aria-hidden="true">
        <span>{top}</span>
        <span>0</span>
      </div>
      <div class="canvas">{children}</div>
      <div class="span">
        <span>{from}</span>
        <span>{to}</span>
      </div>
    </div>
  );
}

function place(values: number[], top: number): [number, number][] {
  const last = values.length - 1;
  return values.map((value, index) => [last ? (index / last) * 100 : 0, 100 - (value / top) * 100]);
}

function Line({ values, top, tone }: { values: number[]; top: number; tone: Tone }) {
  const points = place(values.length > 1 ? values : [...values, ...values], top).join(" ");
  return (
    <svg class={`line ${tone}`} viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true">
      <polygon points={`0,100 ${points} 100,100`} />
      <polyline points={points} />
    </svg>
  );
}

export function Sparkline({ values, tone }: { values: number[]; tone: Tone }) {
  return (
    <div class="spark">
      <Line values={values} top={Math.max(1.6, ...values)} tone={tone} />
    </div>
  );
}

export function EnergyChart({ steps, link }: { steps: Step[]; link(step: Step): string }) {
  const energies = steps.map((step) => step.energy);
  const top = Math.max(1, Math.ceil(Math.max(...energies) * 2) / 2);
  const places = place(energies, top);
  const label = (step?: Step) => (step ? `Tick ${step.tick}, ${date(step.at)}` : "");
  return (
    <Plot top={top.toFixed(1)} from={label(steps[0])} to={label(steps.at(-1))}>
      <Line values={energies} top={top} tone="good" />
      {steps.map((step, index) => {
        const [x = 0, y] = places[index] ?? [];
        const tone = step.cause === "upkeep" || !step.change ? "plain" : step.change > 0 ? "good" : "bad";
        return (
          <a
            key={`${step.record}${index}`}
            class={`point ${tone} ${x > 50 ? "late" : ""}`}
            style={{ left: `${x}%`, top: `${y}%` }}
            href={link(step)}
            aria-label={step.reason}
          >
            <span class="tip">
              <strong>
                {step.energy.toFixed(2)} {step.change !== 0 && `(${signed(step.change)})`}
              </strong>{" "}
              {step.reason}
            </span>
          </a>
        );
      })}
    </Plot>
  );
}

export type Series = Partial<Record<Exclude<keyof Point, "tick" | "day">, [label: string, tone: Tone]>>;

export function Bars({ points, series }: { points: Point[]; series: Series }) {
  const parts = Object.entries(series) as [keyof Series, [string, Tone]][];
  const top = Math.max(1, ...points.map((point) => parts.reduce((sum, [name]) => sum + point[name], 0)));
  const when = (point?: Point) => (point ? `Tick ${point.tick}, ${date(point.day)}` : "");
  const said = (point: Point) =>
    `${when(point)}: ${parts.map(([name, [label]]) => `${point[name]} ${label}`).join(", ")}`;
  return (
    <>
      <Plot top={number(top)} from={when(points[0])} to={points.length > 1 ? when(points.at(-1)) : ""}>
        <div class="bars">
          {points.map((point) => (
            <div key={point.tick} role="img" aria-label={said(point)} title={said(point)}>
              {parts.map(([name, [, tone]]) => (
                <i key={name} class={tone} style={{ height: `${(point[name] / top) * 100}%` }} />
              ))}
            </div>
          ))}
        </div>
      </Plot>
      <p class="legend">
        {parts.map(([name, [label, tone]]) => (
          <span key={name}>
            <i class={tone} /> {label}
          </span>
        ))}
      </p>
    </>
  );
}

export function Meter({ label, share, tone, mark }: { label: string; share: number; tone: Tone; mark?: number }) {
  return (
    <div class="meter">
      <p>
        <span>{label}</span> <strong>{percent(share)}</strong>
      </p>
      <div>
        <i class={tone} style={{ width: `${share * 100}%` }} />
        {mark !== undefined && <b style={{ left: `${mark * 100}%` }} />}
      </div>
    </div>
  );
}
