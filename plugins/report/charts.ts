import type { BlockOf, Format } from "./document.js";
import { formatCell, formatRange, formatTick, xValues } from "./format.js";
import { html, type Markup } from "./markup.js";

/** A chart is drawn at both widths and the page shows one, since text in a picture that is scaled down gets too small. */
const WIDTHS = { wide: 800, narrow: 340 };
const CHARACTER_WIDTH = 7;
const COLOURS = 6;

type Tick = { value: number; label: string };
type Scale = { at(value: number): number; ticks: Tick[] };

/** Builds a linear scale that maps `values` onto a range of pixels, with round numbers at both ends. */
function scale(values: number[], format: Format, from: number, to: number): Scale {
  let low = values.reduce((a, b) => Math.min(a, b));
  let high = values.reduce((a, b) => Math.max(a, b));
  if (high - low <= Math.abs(high) * 1e-9) [low, high] = [Math.min(low, 0), Math.max(high, 0) || (low < 0 ? 0 : 1)];
  const counts = format !== "percent" && values.every(Number.isInteger);
  const rough = Math.max(high / 6 - low / 6, counts ? 1 : 1e-300);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((multiple) => multiple * power >= rough) ?? 10);
  const first = Math.floor(low / step + 1e-9);
  const steps = Math.max(1, Math.ceil(high / step - 1e-9) - first);
  return {
    at: (value) => from + ((value / step - first) / steps) * (to - from),
    ticks: Array.from({ length: steps + 1 }, (_, i) => {
      const value = (first + i) * step;
      return { value, label: formatTick(value, format) };
    }).filter(({ value }) => Number.isFinite(value)),
  };
}

/** Estimates a text's width, as no font is available. CJK and later characters are about twice as wide. */
function widthOf(text: string): number {
  const relative = (character: string) => (character >= "\u2e80" ? 2 : /[A-Zmw%]/.test(character) ? 1.4 : 1);
  return [...text].reduce((sum, character) => sum + relative(character) * CHARACTER_WIDTH, 0);
}

function widest(texts: string[]): number {
  return texts.reduce((most, text) => Math.max(most, widthOf(text)), 0);
}

function shorten(text: string, width: number): string {
  if (widthOf(text) <= width) return text;
  const kept = [...text].slice(0, width / CHARACTER_WIDTH);
  while (widthOf(`${kept.join("")}…`) > width) kept.pop();
  return `${kept.join("")}…`;
}

/** Breaks a text into lines, after a space or an underscore where it can. */
function wrap(text: string, width: number): string[] {
  const pieces = text.split(/(?<=[\s_])/).flatMap((word) => (widthOf(word) > width ? [...word] : [word]));
  const lines = [""];
  for (const piece of pieces) {
    if (widthOf(lines.at(-1) + piece) > width) lines.push(piece);
    else lines[lines.length - 1] += piece;
  }
  return lines;
}

/** Keeps as many of a horizontal axis's ticks as have room for their labels, including zero if it is on the axis. */
function spaced({ at, ticks }: Scale): Tick[] {
  const [first, second] = ticks;
  if (!first || !second) return ticks;
  const every = Math.ceil((widest(ticks.map(({ label }) => label)) + 16) / (at(second.value) - at(first.value)));
  const zero = Math.max(
    0,
    ticks.findIndex(({ value }) => value === 0),
  );
  return ticks.filter((_, i) => (i - zero) % every === 0);
}

/** Once the colours run out, they are used again with dashes. */
function penOf(position: number): string {
  return `c${position % COLOURS}${Math.floor(position / COLOURS) % 2 ? " dashed" : ""}`;
}

type Drawing = { height: number; content: Markup };

function svg(title: string, draw: (width: number) => Drawing): Markup {
  const pictures = Object.entries(WIDTHS).map(([name, width]) => {
    const { height, content } = draw(width);
    return html`<svg class="${name}" viewBox="0 0 ${width} ${height}" role="img" aria-label="${title}">${content}</svg>`;
  });
  return html`${pictures}`;
}

export function barChart(chart: BlockOf<"bar">): Markup {
  return svg(chart.title ?? "Bar chart", (width) => drawBars(chart, width));
}

export function lineChart(chart: BlockOf<"line">): Markup {
  const legend = chart.series.map(({ name }, i) => html`<li><i class="${penOf(i)}"></i>${name}</li>`);
  return html`${legend.length > 1 && html`<ul class="legend">${legend}</ul>`}
${svg(chart.title ?? "Line chart", (width) => drawLines(chart, width))}`;
}

/** Bars are horizontal, so that long labels stay readable, and always start from zero. */
function drawBars({ bars, format }: BlockOf<"bar">, width: number): Drawing {
  const [ROW, LINE] = [28, 17];
  const labels = bars.map(({ label }) => label);
  // Labels that would crowd out the bars go above them, whole.
  const above = widest(labels) > 0.4 * width ? labels.map((label) => wrap(label, width - 24)) : undefined;
  const amounts = bars.map(({ value }) => formatCell(value, format));
  const left = above ? 14 : widest(labels) + 20;
  const bottom = bars.length * ROW + (above?.flat().length ?? 0) * LINE + 4;
  const extent = [0, ...bars.flatMap(({ value, range = [] }) => [value, ...range])];
  const x = scale(extent, format, left, Math.max(left + 40, width - widest(amounts) - 20));

  const grid = spaced(x).map(
    ({ value, label }) => html`<path class="grid" d="M${x.at(value)} 0V${bottom}"/>
<text class="quiet middle" x="${x.at(value)}" y="${bottom + 14}">${label}</text>`,
  );
  let linesAbove = 0;
  const rows = bars.map(({ label, value, range, highlight }, i) => {
    const lines = above?.[i]?.map((line) => {
      return html`<text x="${left}" y="${i * ROW + ++linesAbove * LINE - 3}">${line}</text>`;
    });
    const y = i * ROW + linesAbove * LINE + ROW / 2 + 2;
    const [start, end] = [x.at(Math.min(0, value)), x.at(Math.max(0, value))];
    const [low = end, high = end] = range?.map(x.at) ?? [];
    return html`<g><title>${label}: ${amounts[i]}${range && ` (${formatRange(range, format)})`}</title>
${lines ?? html`<text class="end" x="${left - 10}" y="${y}">${label}</text>`}
<rect class="${highlight ? "c1" : "c0"}" x="${start}" y="${y - 9}" width="${end - start}" height="18" rx="2"/>
${range && html`<path class="range" d="M${low} ${y - 5}v10m0 -5H${high}m0 -5v10"/>`}
<text class="amount" x="${Math.max(end, low, high) + 7}" y="${y}">${amounts[i]}</text></g>`;
  });
  return { height: bottom + 26, content: html`${grid}${rows}` };
}

function drawLines(chart: BlockOf<"line">, width: number): Drawing {
  const { series, marks = [] } = chart;
  const [top, bottom, right] = [chart.y?.label ? 34 : 14, Math.min(280, 0.7 * width), width - 40];
  const plotted = [...series.map(({ points }) => points), ...marks.map(({ at }) => [at])];
  const ys = plotted.flat().map((point) => point[1]);
  const y = scale(ys, chart.y?.format, bottom, top);
  const left = Math.max(widest(y.ticks.map(({ label }) => label)) + 14, 40);

  const { xs, named } = xValues(plotted);
  const places = new Map(xs.map((name, i) => [name, i]));
  const x = named ? namedScale(xs.map(String), left, right) : scale(xs as number[], chart.x?.format, left, right);
  const xOf = (value: string | number) => x.at((named ? places.get(value) : value) as number);

  const grid = y.ticks.map(
    ({ value, label }) => html`<path class="grid" d="M${left} ${y.at(value)}H${right}"/>
<text class="quiet end" x="${left - 8}" y="${y.at(value)}">${label}</text>`,
  );
  const ticks = spaced(x).map(
    ({ value, label }) => html`<text class="quiet middle" x="${x.at(value)}" y="${bottom + 18}">${label}</text>`,
  );
  const lines = series.map(({ name, points }, i) => {
    const path = points.toSorted((a, b) => xOf(a[0]) - xOf(b[0])).map(([a, b]) => html`${xOf(a)},${y.at(b)} `);
    const dots = (points.length <= 40 ? points : []).map(
      ([a, b]) => html`<circle cx="${xOf(a)}" cy="${y.at(b)}" r="${points.length === 1 ? 6 : 3}">
<title>${name}, ${formatCell(a, chart.x?.format)}: ${formatCell(b, chart.y?.format)}</title></circle>`,
    );
    return html`<g class="${penOf(i)}"><polyline points="${path}"/>${dots}</g>`;
  });
  const callouts = marks.map(({ label, at }) => {
    const [across, down] = [xOf(at[0]), y.at(at[1])];
    const side = across > width / 2 ? -1 : 1;
    return html`<circle class="mark" cx="${across}" cy="${down}" r="6"/>
<text class="amount ${side < 0 && "end"}" x="${across + side * 10}" y="${down + (down > bottom - 30 ? -16 : 16)}">${label}</text>`;
  });
  const axes = html`<text class="quiet" x="0" y="10">${chart.y?.label}</text>
<text class="quiet middle" x="${(left + right) / 2}" y="${bottom + 40}">${chart.x?.label}</text>`;
  return { height: bottom + (chart.x?.label ? 52 : 30), content: html`${grid}${ticks}${axes}${lines}${callouts}` };
}

/** Builds a scale that spaces names evenly, in order. */
function namedScale(names: string[], from: number, to: number): Scale {
  const gap = (to - from) / Math.max(1, names.length - 1);
  return {
    at: (position) => from + (names.length > 1 ? position : 0.5) * gap,
    ticks: names.map((name, value) => ({ value, label: shorten(name, 84) })),
  };
}
