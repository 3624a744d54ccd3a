import { rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { scriptedModel } from "#testing/index.js";
import { project, start, until } from "../support.js";

function pdf(line: string): string {
  const content = `BT /F1 12 Tf 20 100 Td (${line}) Tj ET`;
  const objects = [
    "<< /Type /Catalog /Pages 2 0 R >>",
    "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
    "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 600 200] /Contents 4 0 R /Resources << /Font << /F1 5 0 R >> >> >>",
    `<< /Length ${content.length} >>\nstream\n${content}\nendstream`,
    "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
  ];
  const body = objects.map((object, i) => `${i + 1} 0 obj\n${object}\nendobj\n`).join("");
  return `%PDF-1.4\n${body}trailer\n<< /Root 1 0 R >>\n%%EOF`;
}

const ARTICLES = {
  "articles/returns.md":
    "---\ntitle: Returns policy\n---\n# Returns\n\n## Refunds\nA refund takes five days.\n\n```sh\n# receipt\n```\n\nExchanges\n---\nSwap a lamp in any shop.\n",
  "articles/setup/wifi.html": `<html><head><title>Wi-Fi &amp; pairing</title><style>p { color: teal }</style></head>
    <body><nav>Sitemap</nav><h1>Pairing</h1><h2>The <b>button</b></h2><p>Hold it until it pulses.</p>
    <table><tr><td>Band</td><td>2.4 GHz</td></tr></table><script>tracker()</script></body></html>`,
  "articles/warranty.pdf": pdf("The warranty lasts two years."),
  "articles/hours.txt": "We open at nine. 我们九点开门。",
};

async function open(dir: string, config: object = {}, embedder?: (input: any) => unknown) {
  const help = { use: "knowledge", config: { dir: "articles", model: embedder && "embedder", ...config } };
  const app = await start({ plugins: { help, ...(embedder && { embedder: { use: embedder } }) } }, { dir });
  const search = async (text: string): Promise<any[]> =>
    ((await app.run(text, { agent: "help" })) as any).output.passages;
  return { app, search, warnings: () => app.logs.filter(({ level }) => level === "warn").map(({ msg }) => msg) };
}

/** An embedding model that knows two topics, and lists what it was given. */
function topics(first = /refund|money/) {
  const seen: string[] = [];
  const embedder = ({ embed }: { embed: string[] }) => {
    seen.push(...embed);
    return { vectors: embed.map((text) => [Number(first.test(text)), Number(/open|when/.test(text)), 0.1]) };
  };
  return { seen, embedder };
}

it("finds passages under their headings in Markdown, HTML, PDF and text", async () => {
  const { search } = await open(project(ARTICLES));
  expect(await search("how long do refunds take?")).toEqual([
    {
      text: "Returns > Refunds\n\nA refund takes five days.\n\n```sh\n# receipt\n```",
      source: "returns.md",
      title: "Returns policy",
      score: expect.any(Number),
    },
  ]);
  expect(await search("swap")).toMatchObject([{ text: "Returns > Exchanges\n\nSwap a lamp in any shop." }]);
  expect(await search("pulses")).toMatchObject([
    {
      source: "setup/wifi.html",
      title: "Wi-Fi & pairing",
      text: "Pairing > The button\n\nHold it until it pulses.\n\nBand   2.4 GHz",
    },
  ]);
  expect(await search("warranty")).toMatchObject([{ source: "warranty.pdf", text: "The warranty lasts two years." }]);
  expect(await search("几点开门")).toMatchObject([{ source: "hours.txt", title: "hours" }]);
  for (const query of ["sitemap teal tracker", "", '" OR *']) expect(await search(query)).toEqual([]);
});

it("names and skips what it cannot read, and follows no link out of the folder", async () => {
  const dir = project({
    ...ARTICLES,
    "articles/broken.pdf": "not a PDF",
    "articles/old.txt": Buffer.from([0x63, 0xe9, 0x20]),
    "articles/memo.docx": "PK",
    "articles/logo.png": "",
    "private.txt": "salaries",
  });
  symlinkSync(join(dir, "private.txt"), join(dir, "articles/link.txt"));
  const { search, warnings } = await open(dir);
  expect(await search("warranty salaries")).toMatchObject([{ source: "warranty.pdf" }]);
  const named = warnings().map((line) => /skipping (.*?):/.exec(line)?.[1]);
  expect(named.sort()).toEqual(["broken.pdf", "link.txt", "memo.docx", "old.txt"]);
});

it("finds by meaning, and after a restart embeds only the passages that changed", async () => {
  const dir = project(ARTICLES);
  const first = await open(dir, {}, topics().embedder);
  expect((await first.search("money back"))[0].source).toBe("returns.md");
  await first.app.close();

  writeFileSync(join(dir, "articles/returns.md"), ARTICLES["articles/returns.md"].replace("any shop", "Paris"));
  rmSync(join(dir, "articles/warranty.pdf"));
  const { seen, embedder } = topics();
  const { app, search } = await open(dir, {}, embedder);
  expect((await search("money back"))[0].text).toContain("five days");
  expect(seen.filter((text) => text.includes("\n"))).toEqual([expect.stringContaining("Paris")]);
  expect((await search("warranty")).map(({ source }) => source)).not.toContain("warranty.pdf");
  await app.close();

  const other = await open(dir, {}, topics(/model|Swap|trade/).embedder);
  expect((await other.search("trade"))[0].text).toContain("Paris");
});

it("sees a file that changes while it runs", async () => {
  const dir = project(ARTICLES);
  const { search } = await open(dir, { refresh: "20ms" });
  expect(await search("nine")).toHaveLength(1);
  writeFileSync(join(dir, "articles/hours.txt"), "We open at ten.");
  await until(async () => (await search("ten")).length === 1);
  expect(await search("nine")).toEqual([]);
});

it("reads a rows file, with its usual columns or named ones", async () => {
  const dir = project({
    "faq.csv": "Question,Answer,Page\nDo you ship abroad?,<p>Only to Canada.</p>,/ship\nEmpty,,/x\n",
  });
  const usual = await open(dir, { dir: undefined, file: "faq.csv" });
  expect(await usual.search("abroad")).toMatchObject([
    { source: "faq.csv:2", title: "Do you ship abroad?", text: "Only to Canada." },
  ]);
  expect(usual.warnings()).toEqual(["skipping faq.csv: line 3: it has no text"]);
  const named = await open(dir, { dir: undefined, file: "faq.csv", columns: { source: "page" } });
  expect(await named.search("canada")).toMatchObject([{ source: "/ship" }]);
});

it("lists in an agent's Result the sources that its model was shown", async () => {
  const run = async (maxResultLength?: number) => {
    const ask = (input: string) => ({ toolCalls: [{ name: "help", input: { input } }] });
    const llm = scriptedModel([ask("refund takes days, warranty"), ask("refund"), "Five days."]);
    const plugins = { llm: { use: llm }, help: { use: "knowledge", config: { dir: "articles" } } };
    const agents = { main: { model: "llm", tools: ["help"], maxResultLength } };
    return (await start({ plugins, agents }, { dir: project(ARTICLES) })).run("When do I get my money?");
  };
  expect(await run()).toMatchObject({ output: "Five days.", details: { sources: ["returns.md", "warranty.pdf"] } });
  expect((await run(160)).details.sources).toEqual(["returns.md"]);
});
