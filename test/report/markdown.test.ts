import fc from "fast-check";
import { marked } from "marked";
import { expect, test } from "vitest";
import { renderMarkdown } from "#plugins/report/markdown.js";
import { filledWith } from "./support.js";

const ENTITIES = { "&lt;": "<", "&gt;": ">", "&amp;": "&", "&quot;": '"', "&#39;": "'" };
const parse = (markdown: string) => marked.parse(markdown, { async: false });
const tagsOf = (html: string) => html.match(/<[^>]*>/g);
const textOf = (html: string) =>
  html
    .replace(/<[^>]*>/g, "")
    .replace(/&[#\w]+;/g, (entity) => ENTITIES[entity] ?? entity)
    .trim();

const SYNTAX = [..."\\`*_[]()<>|~#$&!-+=:.;\"'@ ", "1", "a", "é", "---", "1. ", "<b>", "&lt;", "&#60;", "www.a.co"];
const syntax = fc
  .array(fc.constantFrom(...SYNTAX, "[a](b)", "http://a.co", "a@b.co", "mailto:a@b.co"), { minLength: 1, maxLength: 8 })
  .map((parts) => parts.join("").replace(/ +/g, " ").trim())
  .filter(Boolean);

test("no text changes the structure that a Markdown parser finds", () => {
  const expected = tagsOf(parse(renderMarkdown(filledWith("plain"))));
  const property = fc.property(syntax, (text) => {
    expect(tagsOf(parse(renderMarkdown(filledWith(text))))).toEqual(expected);
  });
  fc.assert(property, { seed: 1, numRuns: 1500 });
});

test("a reader sees text as it was written, on any line of a paragraph", () => {
  const property = fc.property(syntax, syntax, (first, second) => {
    const html = parse(renderMarkdown({ title: "", blocks: [{ type: "text", text: `${first}\n${second}` }] }));
    expect(html.split("<br>").map(textOf)).toEqual([first, second]);
  });
  fc.assert(property, { seed: 2, numRuns: 1500 });
});

test("a line break in a cell does not end its row", () => {
  const markdown = renderMarkdown({ title: "T", blocks: [{ type: "table", columns: ["a"], rows: [["x\r\n\ny"]] }] });
  expect(parse(markdown)).toContain("<td>x y</td>");
});

test("charts become tables of their numbers", () => {
  const markdown = renderMarkdown({
    title: "Scores",
    blocks: [
      { type: "figures", items: [{ label: "Rows", value: 3080, note: "all_of_them" }] },
      {
        type: "bar",
        format: "percent",
        bars: [
          { label: "vote", value: 0.8, range: [0.75, 0.85] },
          { label: "alone", value: 0.2 },
        ],
      },
      {
        type: "line",
        x: { label: "Day" },
        series: [
          { name: "a", points: [[2, 0.001234]] },
          { name: "b", points: [[1, 1234.567]] },
        ],
      },
    ],
  });
  expect(markdown).toBe(`# Scores

- Rows: **3,080** (all_of_them)

|  | Value | Range |  |
| --- | ---: | --- | --- |
| vote | 80.0% | 75.0% to 85.0% | ████████████████████ |
| alone | 20.0% | – | █████ |

| Day | a | b |
| ---: | ---: | ---: |
| 1 | – | 1,234.57 |
| 2 | 0.00123 | – |
`);
});

test.each([
  [
    "a name that the first line lacks keeps its place",
    [
      ["Mon", "Wed"],
      ["Sun", "Mon", "Tue", "Wed"],
    ],
    "Sun Mon Tue Wed",
  ],
  ["dates stand by time", [["2026-03-01", "2026-03-09"], ["2026-03-02"]], "2026-03-01 2026-03-02 2026-03-09"],
  ["two points at one x both show", [[2, 1, 1], [1]], "1 1 2"],
])("%s", (_, lines, order) => {
  const series = lines.map((xs) => ({ name: "", points: xs.map((x, y): [string | number, number] => [x, y]) }));
  const rows = renderMarkdown({ title: "", blocks: [{ type: "line", series }] })
    .trim()
    .split("\n")
    .slice(4);
  expect(rows.map((row) => row.split(" ")[1]).join(" ")).toBe(order);
});
