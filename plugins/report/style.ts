import { Markup } from "./markup.js";

export const style = new Markup(`
:root { color-scheme: light dark; --page: #f6f7f9; --card: #fff; --ink: #1a2230; --quiet: #5d6879; --rule: #e2e6ec }
@media screen and (prefers-color-scheme: dark) {
  :root { --page: #11151c; --card: #1a202a; --ink: #e7ebf1; --quiet: #9ba6b6; --rule: #2d3644 }
}
.c0 { color: #4a7fe0 } .c1 { color: #e8892b } .c2 { color: #22a085 }
.c3 { color: #d1527c } .c4 { color: #8e6ad8 } .c5 { color: #7f8b9c }
* { box-sizing: border-box }
body { margin: 0; background: var(--page); color: var(--ink); font: 16px/1.55 system-ui, sans-serif }
main { max-width: 900px; margin: 0 auto; padding: 48px 20px 64px; overflow-wrap: break-word }
h1 { margin: 0; font-size: 2rem; line-height: 1.2; letter-spacing: -0.02em }
h2 { margin: 40px 0 8px; font-size: 1.3rem; letter-spacing: -0.01em }
header { margin-bottom: 28px }
header p, .empty { margin: 6px 0 0; color: var(--quiet) }
p, td { white-space: pre-line }
figure, .figures div { background: var(--card); border: 1px solid var(--rule); border-radius: 10px }
figure { margin: 16px 0; padding: 18px 22px; overflow-x: auto }
figcaption { margin-bottom: 12px; font-weight: 600 }
.figures { display: flex; flex-wrap: wrap; gap: 12px; margin: 16px 0 }
.figures div { flex: 1 1 150px; max-width: 100%; padding: 14px 18px }
.figures dt, .figures .note { color: var(--quiet); font-size: 0.85rem; font-weight: 400 }
.figures dd { margin: 0; font-size: 1.6rem; font-weight: 650; line-height: 1.35 }
table { width: 100%; border-collapse: collapse; font-size: 0.9rem }
th, td { padding: 7px 10px; text-align: start; vertical-align: top }
td { max-width: 32em; border-top: 1px solid var(--rule) }
th { color: var(--quiet); font-size: 0.8rem; font-weight: 600 }
tr > :first-child { padding-left: 0 } tr > :last-child { padding-right: 0 }
.number { text-align: right; font-variant-numeric: tabular-nums }
svg { display: block; width: 100%; overflow: visible; fill: currentColor; font-size: 13px }
svg.narrow { display: none }
text { dominant-baseline: central }
.quiet { fill: var(--quiet); font-size: 12px } .middle { text-anchor: middle } .end { text-anchor: end }
.amount { font-weight: 600; paint-order: stroke; stroke: var(--card); stroke-width: 4px; stroke-linejoin: round }
.grid { stroke: var(--rule) }
.range, .mark { fill: none; stroke: var(--ink); stroke-width: 1.5 }
polyline { fill: none; stroke: currentColor; stroke-width: 2.25; stroke-linejoin: round }
.dashed polyline { stroke-dasharray: 6 5 } .legend .dashed { border-width: 2px }
.legend { display: flex; flex-wrap: wrap; gap: 2px 18px; margin: 0 0 10px; padding: 0; list-style: none; font-size: 0.85rem }
.legend i { display: inline-block; width: 10px; height: 10px; margin-right: 6px; border: 5px solid; border-radius: 3px }
.filters { display: flex; flex-wrap: wrap; gap: 8px; margin-bottom: 12px } .filters > * { flex: 1 1 140px; width: 0 }
input, select, button { padding: 6px 10px; font: inherit; font-size: 0.9rem }
td button { padding: 0; border: 0; background: none; color: inherit; text-align: start; text-decoration: underline; cursor: pointer }
.rows td { overflow-wrap: anywhere } .rows td:first-child { overflow-wrap: normal }
.rows small { display: block; color: var(--quiet) } .scroll { max-height: 22em; overflow-y: auto }
@media screen and (max-width: 640px) {
  main { padding: 28px 12px 40px } figure { padding: 14px } th, td { padding: 7px 5px }
  svg.wide { display: none } svg.narrow { display: block; max-width: 420px }
  .rows thead { display: none } .rows tr { display: block; padding: 8px 0; border-top: 1px solid var(--rule) }
  .rows td { display: block; padding: 1px 0; border: 0 }
  .rows td::before { content: attr(data-label) ": "; color: var(--quiet) }
}
@media print {
  body { background: none } main { padding: 0 } figure, .scroll { max-height: none; overflow: visible }
  svg, tr, .figures, figure:has(svg) { break-inside: avoid } h2, figcaption, thead { break-after: avoid }
  td:not(.number) { overflow-wrap: anywhere } .filters, figure > button { display: none }
}
`);
