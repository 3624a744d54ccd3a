import { hash } from "node:crypto";
import { barChart, lineChart } from "./charts.js";
import type { Block, BlockOf, Report } from "./document.js";
import { formatCell, layOut, paragraphs } from "./format.js";
import { html, Markup } from "./markup.js";
import { style } from "./style.js";

/** A further part of a page, with the one script that the page may run. */
export type Appendix = { content: Markup; script: string };

/** One page that needs no other file. Its policy lets nothing load, and no script run but the appendix's. */
export function renderHtml({ title, subtitle, blocks }: Report, appendix?: Appendix): string {
  const scripts = appendix && `; script-src 'sha256-${hash("sha256", appendix.script, "base64")}'`;
  return html`<!doctype html>
<html>
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'${scripts}">
<title>${title}</title>
<style>${style}</style>
</head>
<body>
<main>
<header><h1>${title}</h1>${subtitle && html`<p>${subtitle}</p>`}</header>
${blocks.map((block) => html`${renderBlock(block)}\n`)}${appendix?.content}</main>
${appendix && html`<script>${new Markup(appendix.script)}</script>`}
</body>
</html>
`.source;
}

function renderBlock(block: Block): Markup {
  switch (block.type) {
    case "heading":
      return html`<h2>${block.text}</h2>`;
    case "text":
      return html`${paragraphs(block.text).map((paragraph) => html`<p dir="auto">${paragraph}</p>`)}`;
    case "figures":
      return html`<dl class="figures">${block.items.map(keyFigure)}</dl>`;
    case "table":
      return figure(block.title, block.rows.length > 0 && table(block));
    case "bar":
      return figure(block.title, block.bars.length > 0 && barChart(block));
    case "line":
      return figure(block.title, block.series.some(({ points }) => points.length) && lineChart(block));
  }
}

function keyFigure({ label, value, format, note }: BlockOf<"figures">["items"][number]): Markup {
  const remark = note && html`<dd class="note">${note}</dd>`;
  return html`<div><dt>${label}</dt><dd>${formatCell(value, format)}</dd>${remark}</div>`;
}

function figure(title: string | undefined, content: Markup | false): Markup {
  const caption = title && html`<figcaption>${title}</figcaption>`;
  return html`<figure>${caption}${content || html`<p class="empty">No data</p>`}</figure>`;
}

function table(block: BlockOf<"table">): Markup {
  const { head, body, numeric } = layOut(block);
  const alignments = numeric.map((isNumeric) => isNumeric && html` class="number"`);
  const rows = body.map((row) => html`<tr>${row.map((cell, i) => html`<td${alignments[i]}>${cell}</td>`)}</tr>\n`);
  return html`<table><thead><tr>${head.map((label, i) => html`<th${alignments[i]}>${label}</th>`)}</tr></thead>
<tbody>${rows}</tbody></table>`;
}
