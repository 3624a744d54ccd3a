import { existsSync } from "node:fs";
import fc from "fast-check";
import { chromium } from "playwright-core";
import { expect, onTestFinished, test } from "vitest";
import { renderHtml } from "#plugins/report/html.js";
import { filledWith } from "./support.js";

const browserPath = [process.env.CHROMIUM, "/usr/bin/chromium", chromium.executablePath()].find(
  (path) => path && existsSync(path),
);

async function newPage() {
  const browser = await chromium.launch({ executablePath: browserPath });
  onTestFinished(() => browser.close());
  return browser.newPage();
}

test("in a browser, markup in any field is shown as text and nothing else is loaded", async ({ skip }) => {
  skip(!browserPath, "Chromium is not installed");
  const page = await newPage();
  const requests: string[] = [];
  page.on("request", (request) => requests.push(request.url()));
  // A long label takes several lines, and so more elements.
  const elementsOf = async (text: string) => {
    await page.setContent(renderHtml(filledWith(text)));
    return page.$$eval(":not(text)", (all) =>
      all.map((element) => `${element.tagName} ${element.getAttributeNames()}`),
    );
  };
  const expected = await elementsOf("plain");
  for (const text of ['"><img src=x.png>', "</title></svg><script>1</script>", "' onload='1", "&lt;b&gt; <!--"]) {
    expect(await elementsOf(text)).toEqual(expected);
    expect(await page.title()).toBe(text);
    for (const selector of ["h1", "h2", "td", "dt", ".wide g > text"]) {
      expect(await page.locator(selector).first().textContent()).toBe(text);
    }
  }
  expect(requests).toEqual([]);
});

test("a long figure stays on one line, and long ticks do not overlap", async ({ skip }) => {
  skip(!browserPath, "Chromium is not installed");
  const page = await newPage();
  const items = [123_456_789_012, 1, 2, 3, 4].map((value) => ({ label: "Sum", value }));
  const bars = [{ label: "A long label ".repeat(4), value: 1.2e12 }];
  await page.setContent(
    renderHtml({
      title: "T",
      blocks: [
        { type: "figures", items },
        { type: "bar", bars },
      ],
    }),
  );
  const boxes = (selector: string) =>
    page.$$eval(selector, (all) => all.map((each) => each.getBoundingClientRect().toJSON()));
  expect(new Set((await boxes("dd")).map(({ height }) => height)).size).toBe(1);
  const ticks = await boxes(".wide text.middle");
  expect(ticks.length).toBeGreaterThan(1);
  expect(ticks.filter(({ left }, i) => left < ticks[i - 1]?.right)).toEqual([]);
});

test("charts of any numbers stay inside their picture", () => {
  const number = fc.oneof(fc.double({ min: -1e15, max: 1e15, noNaN: true }), fc.integer({ min: -3, max: 3 }));
  const property = fc.property(fc.array(fc.tuple(number, number), { minLength: 1 }), (points) => {
    const bars = points.map(([value]) => ({ label: "a", value }));
    const page = renderHtml({
      title: "T",
      blocks: [
        { type: "bar", bars },
        { type: "line", series: [{ name: "a", points }] },
      ],
    });
    const coordinates = [...page.matchAll(/ (?:c?[xy]|width)="([^"]*)"/g)].map((match) => Number(match[1]));
    expect(coordinates.length).toBeGreaterThan(0);
    expect(coordinates.filter((each) => !(each >= 0 && each <= 800))).toEqual([]);
  });
  fc.assert(property, { seed: 4, numRuns: 500 });
});

test("a chart or table with nothing in it says so", () => {
  const page = renderHtml({
    title: "T",
    blocks: [
      { type: "bar", bars: [] },
      { type: "line", series: [{ name: "a", points: [] }] },
      { type: "table", columns: ["a"], rows: [] },
    ],
  });
  expect(page.match(/No data/g)).toHaveLength(3);
});
