import { useEffect, useMemo, useRef, useState } from "react";
import uPlot from "uplot";
import type { Line, Panel, Plots, Point } from "./api";
import { IconButton } from "./Icon";
import type { Runner } from "./useRun";

type Props = { panel: Panel; plots: Plots; runner: Runner; isDark: boolean };

// Okabe and Ito's colours, which stay distinct to the colour-blind, with lighter ones for the dark.
const LIGHT = [
  "#0072b2",
  "#d55e00",
  "#009e73",
  "#cc79a7",
  "#e69f00",
  "#56b4e9",
  "#7a5195",
  "#666666",
];
const DARK = [
  "#58aef0",
  "#ff9552",
  "#3fcf9f",
  "#ec9ccb",
  "#f5c542",
  "#9edbff",
  "#b792e0",
  "#b0b0b0",
];
const PARTS = ["earlier", "low", "high", "truth", "values"] as const;
type Part = (typeof PARTS)[number];

function unpacked(text: string): (number | null)[] {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let i = 0; i < letters.length; i++) bytes[i] = letters.charCodeAt(i);
  return Array.from(new Float64Array(bytes.buffer), (value) =>
    Number.isFinite(value) ? value : null,
  );
}

function short(value: number | null | undefined, digits: number): string {
  if (value === null || value === undefined) return "–";
  const rounded = Number(value.toPrecision(digits));
  const isPlain = rounded === 0 || (Math.abs(rounded) >= 1e-4 && Math.abs(rounded) < 1e7);
  return (isPlain ? String(rounded) : rounded.toExponential()).replace(/^-/, "−");
}

/** The unit to draw lines in. uPlot finds no ticks for extreme ones, such as a diverged run's. */
function unitOf(lines: (number | null)[][]): number {
  const size = lines.flat().reduce((most: number, y) => Math.max(most, Math.abs(y ?? 0)), 0);
  return size > 1e12 || (size > 1e-300 && size < 1e-9) ? 10 ** Math.floor(Math.log10(size)) : 1;
}

function seriesOf(line: Line, part: Part, colour: string): uPlot.Series {
  const styles: Record<Part, uPlot.Series> = {
    earlier: { stroke: `${colour}55`, width: 1, auto: false },
    low: { stroke: "transparent", auto: false },
    high: { stroke: "transparent", auto: false },
    truth: { stroke: colour, width: 1, dash: [5, 4] },
    // A reading with a gap on both sides has no line, so it gets a dot.
    values: {
      stroke: colour,
      width: 1.5,
      points: { show: false, size: 3, fill: colour, filter: lonePoints },
    },
  };
  const paths = line.isStepped ? { paths: uPlot.paths.stepped?.({ align: 1 }) } : {};
  return { points: { show: false }, ...paths, ...styles[part] };
}

function lonePoints(plot: uPlot, series: number): number[] {
  const values = Array.from(plot.data[series] ?? []);
  const isGap = (i: number) => typeof values[i] !== "number";
  return [...values.keys()].filter((i) => !isGap(i) && isGap(i - 1) && isGap(i + 1));
}

export function Plot({ panel, plots, runner, isDark }: Props) {
  const holder = useRef<HTMLDivElement>(null);
  const chart = useRef<uPlot | null>(null);
  const [cursor, setCursor] = useState<number | null>(null);
  const colours = isDark ? DARK : LIGHT;
  const colourOf = (line: Line) => colours[line.colour % colours.length] as string;
  const series = PARTS.flatMap((part) =>
    panel.lines.filter((line) => line[part] !== undefined).map((line) => ({ line, part })),
  );
  const placeOf = (line: Line, part: Part) =>
    1 + series.findIndex((own) => own.line === line && own.part === part);
  // biome-ignore lint/correctness/useExhaustiveDependencies: the series follow from the panel
  const data = useMemo(
    () => [plots.time, ...series.map(({ line, part }) => line[part] ?? "")].map(unpacked),
    [panel, plots.time],
  );
  const unit = unitOf(panel.lines.map((line) => data[placeOf(line, "values")] ?? []));
  const drawn = useMemo(
    () => data.map((own, i) => (i && unit !== 1 ? own.map((y) => y && y / unit) : own)),
    [data, unit],
  ) as uPlot.AlignedData;
  const latest = useRef({ panel, drawn, unit, runner });
  latest.current = { panel, drawn, unit, runner };

  const form = JSON.stringify([
    isDark,
    series.map(({ line, part }) => [line.colour, line.isStepped, part]),
  ]);
  // biome-ignore lint/correctness/useExhaustiveDependencies: it is made anew only for another form
  useEffect(() => {
    const element = holder.current as HTMLDivElement;
    const faint = { stroke: isDark ? "#ffffff14" : "#00000010", width: 1 };
    const axis = {
      stroke: isDark ? "#9aa4b2" : "#5c6675",
      font: "11px system-ui",
      grid: faint,
      ticks: { show: false },
      gap: 3,
    };
    const values = (_: uPlot, ticks: number[], side: number) =>
      ticks.map((tick) => short(side ? tick * latest.current.unit : tick, 8));
    const range = (_: uPlot, low: number, high: number): uPlot.Range.MinMax => {
      const { panel, unit } = latest.current;
      if (panel.limits) return [panel.limits[0] / unit, panel.limits[1] / unit];
      return low === null ? [0, 1] : uPlot.rangeNum(low, high, 0.06, true);
    };
    const zoom = (plot: uPlot) => {
      const { left, width } = plot.select;
      if (width > 3)
        latest.current.runner.setSpan(
          [left, left + width].map((x) => plot.posToVal(x, "x")) as Point,
        );
      plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
    };
    const options: uPlot.Options = {
      width: element.clientWidth,
      height: element.clientHeight,
      padding: [6, 14, 0, 0],
      legend: { show: false },
      scales: { x: { time: false }, y: { range } },
      axes: [
        { ...axis, size: 20, space: 70, values },
        { ...axis, size: 58, space: 28, values },
      ],
      cursor: {
        y: false,
        points: { show: false },
        drag: { setScale: false },
        sync: { key: "time", filters: { pub: (type) => type === "mousemove" } },
      },
      series: [{}, ...series.map(({ line, part }) => seriesOf(line, part, colourOf(line)))],
      bands: panel.lines
        .filter((line) => line.low)
        .map((line) => ({
          series: [placeOf(line, "high"), placeOf(line, "low")],
          fill: `${colourOf(line)}2e`,
        })),
      hooks: { setSelect: [zoom], setCursor: [(plot) => setCursor(plot.cursor.idx ?? null)] },
    };
    const plot = new uPlot(options, latest.current.drawn, element);
    plot.over.ondblclick = () => latest.current.runner.setSpan(null);
    const sizes = new ResizeObserver(() =>
      plot.setSize({ width: element.clientWidth, height: element.clientHeight }),
    );
    sizes.observe(element);
    chart.current = plot;
    return () => {
      sizes.disconnect();
      plot.destroy();
    };
  }, [form]);
  useEffect(() => chart.current?.setData(drawn), [drawn]);

  const row = cursor ?? (data[0]?.length ?? 1) - 1;
  const time = short(data[0]?.[row], 7);
  const reading = (line: Line) => {
    const at = (part: Part, i = row) =>
      line[part] === undefined ? null : (data[placeOf(line, part)]?.[i] ?? null);
    // A thinned line has two points in each pixel: the least value there, and the greatest.
    const [least, most] = [at("values", row - (row % 2)), at("values", row | 1)];
    if (plots.isThinned && short(least, 4) !== short(most, 4))
      return `${short(least, 4)} to ${short(most, 4)}`;
    const [low, high] = [at("low"), at("high")];
    const band =
      low !== null && high !== null && high - low < 1e29 ? ` ± ${short((high - low) / 2, 2)}` : "";
    return short(at("values"), 4) + band;
  };
  const keys = [
    panel.lines.some((line) => line.low) && "band: 2 standard errors",
    panel.lines.some((line) => line.truth) && "dashed: true",
  ];
  const about = [panel.label, ...keys].filter(Boolean).join(" · ");
  const { probe } = panel;
  const isPinned = probe !== null && runner.pinned.includes(probe);
  return (
    <figure className="plot">
      <figcaption>
        <b>{panel.title}</b>
        <span className="muted about" title={about}>
          {about}
        </span>
        <span className="muted">{plots.unit === "s" ? `at ${time} s` : `at sample ${time}`}</span>
        {probe && (
          <IconButton
            name={isPinned ? "close" : "pin"}
            label={isPinned ? "Close this plot" : "Keep this plot"}
            onClick={() => runner.togglePin(probe)}
          />
        )}
      </figcaption>
      <div className="chart" ref={holder} />
      <ul>
        {panel.lines.map((line) => (
          <li key={line.colour}>
            <i style={{ background: colourOf(line) }} />
            {line.caption} <output>{reading(line)}</output>
          </li>
        ))}
      </ul>
    </figure>
  );
}
