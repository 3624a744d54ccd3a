import type { BlockOf, Format } from "./document.js";
import { formatCell, formatRange, formatTick, xValues } from "./format.js";
import { html, type Markup } from "./markup.js";

const WIDTH = 800;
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

function svg(height: number, title: string, content: Markup): Markup {
  return html`<svg viewBox="0 0 ${WIDTH} ${height}" role="img" aria-label="${title}">${content}</svg>`;
}

/** Bars are horizontal, so that long labels stay readable, and always start from zero. */
export function barChart({ title, bars, format }: BlockOf<"bar">): Markup {
  const ROW = 28;
  const labels = bars.map(({ label }) => shorten(label, 300));
  const amounts = bars.map(({ value }) => formatCell(value, format));
  const left = widest(labels) + 20;
  const bottom = bars.length * ROW + 4;
  const extent = [0, ...bars.flatMap(({ value, range = [] }) => [value, ...range])];
  const x = scale(extent, format, left, WIDTH - widest(amounts) - 20);

  const grid = spaced(x).map(
    ({ value, label }) => html`<path class="grid" d="M${x.at(value)} 0V${bottom}"/>
<text class="quiet middle" x="${x.at(value)}" y="${bottom + 14}">${label}</text>`,
  );
  const rows = bars.map(({ label, value, range, highlight }, i) => {
    const y = i * ROW + ROW / 2 + 2;
    const [start, end] = [x.at(Math.min(0, value)), x.at(Math.max(0, value))];
    const [low = end, high = end] = range?.map(x.at) ?? [];
    return html`<g><title>${label}: ${amounts[i]}${range && ` (${formatRange(range, format)})`}</title>
<text class="end" x="${left - 10}" y="${y}">${labels[i]}</text>
<rect class="${highlight ? "c1" : "c0"}" x="${start}" y="${y - 9}" width="${end - start}" height="18" rx="2"/>
${range && html`<path class="range" d="M${low} ${y - 5}v10m0 -5H${high}m0 -5v10"/>`}
<text class="amount" x="${Math.max(end, low, high) + 7}" y="${y}">${amounts[i]}</text></g>`;
  });
  return svg(bottom + 26, title ?? "Bar chart", html`${grid}${rows}`);
}

export function lineChart(chart: BlockOf<"line">): Markup {
  const { title, series, marks = [] } = chart;
  const [top, bottom, right] = [chart.y?.label ? 34 : 14, 280, WIDTH - 40];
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
      ([a, b]) => html`<circle cx="${xOf(a)}" cy="${y.at(b)}" r="3">
<title>${name}, ${formatCell(a, chart.x?.format)}: ${formatCell(b, chart.y?.format)}</title></circle>`,
    );
    return html`<g class="${penOf(i)}"><polyline points="${path}"/>${dots}</g>`;
  });
  const callouts = marks.map(({ label, at }) => {
    const [across, down] = [xOf(at[0]), y.at(at[1])];
    const side = across > WIDTH / 2 ? -1 : 1;
    return html`<circle class="mark" cx="${across}" cy="${down}" r="6"/>
<text class="amount ${side < 0 && "end"}" x="${across + side * 10}" y="${down + (down > bottom - 30 ? -16 : 16)}">${label}</text>`;
  });
  const axes = html`<text class="quiet" x="0" y="10">${chart.y?.label}</text>
<text class="quiet middle" x="${(left + right) / 2}" y="${bottom + 40}">${chart.x?.label}</text>`;
  const legend = series.map(({ name }, i) => html`<li><i class="${penOf(i)}"></i>${name}</li>`);
  const height = bottom + (chart.x?.label ? 52 : 30);
  return html`${series.length > 1 && html`<ul class="legend">${legend}</ul>`}
${svg(height, title ?? "Line chart", html`${grid}${ticks}${axes}${lines}${callouts}`)}`;
}

/** Builds a scale that spaces names evenly, in order. */
function namedScale(names: string[], from: number, to: number): Scale {
  const gap = (to - from) / Math.max(1, names.length - 1);
  return {
    at: (position) => from + (names.length > 1 ? position : 0.5) * gap,
    ticks: names.map((name, value) => ({ value, label: shorten(name, 84) })),
  };
}
