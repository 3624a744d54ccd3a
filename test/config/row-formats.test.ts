import { join } from "node:path";
import { strFromU8, strToU8, unzipSync, zipSync } from "fflate";
import { expect, test } from "vitest";
import { readRows } from "#config/rows/index.js";
import { project, start } from "../support.js";

async function read(name: string, content: string | Buffer, columns?: string[]) {
  const rows: any[] = [];
  for await (const row of readRows(join(project({ [name]: content }), name), { columns })) rows.push(row);
  return rows;
}

function zip(files: Record<string, string | Buffer>): Buffer {
  const entries = Object.entries(files).map(([name, data]) => [name, typeof data === "string" ? strToU8(data) : data]);
  return Buffer.from(zipSync(Object.fromEntries(entries)));
}

/** A workbook of sheets of rows. A number is stored as one, and a row with no cells is left out, as Excel does. */
function xlsx(...sheets: (string | number)[][][]): Buffer {
  const schemas = "http://schemas.openxmlformats.org";
  const relation = `${schemas}/officeDocument/2006/relationships`;
  const each = (write: (n: number) => string) => sheets.map((_, i) => write(i + 1)).join("");
  const cell = (value: string | number, at: string) =>
    typeof value === "number"
      ? `<c r="${at}"><v>${value.toPrecision(17)}</v></c>`
      : `<c r="${at}" t="inlineStr"><is><t>${value}</t></is></c>`;
  const row = (cells: (string | number)[], i: number) =>
    cells.length ? `<row r="${i + 1}">${cells.map((value, j) => cell(value, "ABC"[j]! + (i + 1))).join("")}</row>` : "";
  const sheet = (rows: (string | number)[][]) =>
    `<worksheet><sheetData>${rows.map(row).join("")}</sheetData></worksheet>`;
  return zip({
    "xl/workbook.xml": `<workbook xmlns:r="${relation}"><sheets>${each((n) => `<sheet name="S${n}" sheetId="${n}" r:id="r${n}"/>`)}</sheets></workbook>`,
    "xl/_rels/workbook.xml.rels": `<Relationships>${each((n) => `<Relationship Id="r${n}" Type="${relation}/worksheet" Target="worksheets/sheet${n}.xml"/>`)}</Relationships>`,
    ...Object.fromEntries(sheets.map((rows, i) => [`xl/worksheets/sheet${i + 1}.xml`, sheet(rows)])),
  });
}

const ROWS = [
  { text: "Where is it?", label: "ship" },
  { text: "退款", label: "pay" },
];
const TABLE = [["text", "label"], ...ROWS.map(Object.values)];
const YAML = "- text: Where is it?\n  label: ship\n- { text: 退款, label: pay }\n";
const RASA = `version: "3.1"
nlu:
- intent: ship
  examples: |
    - Where is [it]{"entity": "order"}?
- synonym: card
  examples: |
    - visa
- intent: pay
  examples:
  - text: |
      [退款](topic)
    metadata: { mood: calm }
`;

test.each([
  ["a.json", JSON.stringify(ROWS), [1, 1]],
  ["a.json", `\ufeff${JSON.stringify(ROWS, null, 2)}`, [2, 6]],
  ["a.json", JSON.stringify({ canary: "x", tags: ["a"], examples: ROWS }), [1, 1]],
  ["a.txt", JSON.stringify({ meta: { a: [1, 2] }, examples: ROWS }, null, 1), [9, 13]],
  ["a.yaml", YAML, [1, 3]],
  ["a.txt", YAML, [1, 3]],
  ["a.yml", `# Cases\ntests:\n${YAML}`, [3, 5]],
  ["nlu.yml", RASA, [5, 11]],
  ["a.xlsx", xlsx([], [[], ["Export of tickets"], [], ...TABLE]), [5, 6]],
  [
    "a.xlsx",
    xlsx(
      [["Help desk"], ["Exported today"]],
      TABLE.map((row) => ["", ...row]),
    ),
    [2, 3],
  ],
  ["a.zip", zip({ "README.md": "", "__MACOSX/._a.csv": "", "data/a.csv": TABLE.join("\n") }), [2, 3]],
  ["a.zip", zip({ "a.xlsx": xlsx(TABLE) }), [2, 3]],
])("%s gives its rows and their lines (case %#)", async (name, content, lines) => {
  const expected = ROWS.map((values, i) => ({ line: lines[i], values }));
  expect(await read(name, content)).toEqual(expected);
  expect(await read(name, content, ["text", "label"])).toEqual(expected);
});

test("a line of JSONL that holds a list is still one row", async () => {
  const row = { id: 1, messages: [{ role: "user" }] };
  const line = `${JSON.stringify(row)}\n`;
  expect(await read("a.jsonl", line)).toEqual([{ line: 1, values: row }]);
  expect(await read("a.json", line, ["id"])).toEqual([{ line: 1, values: row }]);
  expect(await read("a.json", line + line)).toMatchObject([{ values: row }, { values: row }]);
});

/** A workbook with one column of numbers in a format. */
function formatted(format: string, numbers: number[], properties = ""): Buffer {
  const parts = Object.entries(unzipSync(xlsx([["id", "time"], ...numbers.map((number) => ["a", number])])));
  const styled = (xml: string) => xml.replaceAll('"><v>', '" s="1"><v>').replace("<sheets>", `${properties}<sheets>`);
  const styles = `<numFmts><numFmt numFmtId="164" formatCode="${format}"/></numFmts><cellXfs><xf numFmtId="0"/><xf numFmtId="164"/></cellXfs>`;
  const link =
    '<Relationship Id="s" Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/styles" Target="styles.xml"/>';
  const linked = (xml: string) => xml.replace("</Relationships>", `${link}</Relationships>`);
  return zip({
    ...Object.fromEntries(parts.map(([name, bytes]) => [name, linked(styled(strFromU8(bytes)))])),
    "xl/styles.xml": `<styleSheet>${styles}</styleSheet>`,
  });
}

test.each([
  ["[h]:mm", "", [0.25, 1.5, 75.125, -0.5], ["06:00:00", "36:00:00", "1803:00:00", "-12:00:00"]],
  ["h:mm", "", [0, 0.25, 1.25], ["00:00:00", "06:00:00", "06:00:00"]],
  ["h:mm", '<workbookPr date1904="1"/>', [0.25], ["06:00:00"]],
  ["yyyy-mm-dd", "", [100, 46083, 46083.5], ["1900-04-09", "2026-03-02", "2026-03-02T12:00:00"]],
])("a workbook's times in the format %s %s keep their hours", async (format, properties, numbers, expected) => {
  const rows = await read("a.xlsx", formatted(format, numbers, properties), ["time"]);
  expect(rows.map(({ values }) => values.time)).toEqual(expected);
});

test.each([
  ["yyyymmdd", 46083, "2026-03-02"],
  ["[$-409]ddmmmyyyy;@", 46083, "2026-03-02"],
  ["YYYY\\-MM\\-DDTHHMM", 46083.5, "2026-03-02T12:00:00"],
  ["hhmm", 0.25, "06:00:00"],
  ["0 &quot;days&quot;", 46083, "46083"],
  ["General", 46083, "46083"],
])("a workbook's number in the format %s is a date only if the format is one", async (format, number, time) => {
  expect(await read("a.xlsx", formatted(format, [number]), ["time"])).toMatchObject([{ values: { time } }]);
});

test("a note beside a workbook's table gets advice that suits a sheet", async () => {
  const book = xlsx([...TABLE, ["Hello", "other", "check this"]]);
  expect((await read("a.xlsx", book, ["text"])).at(-1).error).toContain("cells beside the table");
});

test("ids keep their digits, and a workbook's numbers lose their binary noise", async () => {
  expect(await read("a.yml", "- { a: 007, b: 12345678901234567891, c: 1.5 }")).toMatchObject([
    { values: { a: "007", b: "12345678901234567891", c: 1.5 } },
  ]);
  const book = xlsx([["Notes"], ["none"]], [["item", "price"], ["two\nlines", 19.99], ["free"]]);
  expect((await read("a.xlsx", book, ["price"])).map(({ values }) => values)).toEqual([
    { item: "two\nlines", price: "19.99" },
    { item: "free", price: "" },
  ]);
});

test.each([
  ["a.json", JSON.stringify({ train: ROWS, test: ROWS }), 'more than one list of rows ("train", "test")'],
  ["a.json", '[["hello", "greeting"]]', "no named fields"],
  ["a.json", "[]", "list of rows is empty"],
  ["a.yaml", "plugins:\n  sums: calculator\n", "no list of rows"],
  ["a.yaml", "- a: [1\n", "not valid YAML"],
  ["a.zip", zip({ "train.csv": "a", "test.csv": "a" }), "a zip that holds train.csv, test.csv"],
  ["a.zip", zip({ "a.csv": "a" }).subarray(0, 30), "damaged"],
  ["a.xlsx", xlsx(TABLE, TABLE), 'the sheets "S1" and "S2" both have rows'],
  [
    "a.xlsx",
    zip({ "xl/workbook.xml": "", "xl/worksheets/a.xml": '<c r="XFD1048576"><v>1</v></c>' }),
    "as far as XFD1048576",
  ],
  ["a.xls", Buffer.from("d0cf11e0a1b11ae1", "hex"), "old Excel file"],
  ["a.csv", "1,Refund\n2,Late\n", "looks like data"],
  ["a.csv", "Broken,lamp\nLate,order\nDim,lamp\n", "looks like data"],
  ["a.csv", "Where is my order?\nI was charged twice for it\n", "looks like data"],
  [
    "a.xlsx",
    xlsx([
      ["I want a refund", "pay"],
      ["Where is my order?", "ship"],
    ]),
    "looks like data",
  ],
])("%s is refused with the cause (case %#)", async (name, content, cause) => {
  await expect(read(name, content)).rejects.toMatchObject({
    code: "INVALID_INPUT",
    message: expect.stringContaining(cause),
  });
});

test.each([
  "region,2023,2024\nNorth,10,12\nSouth,8,9\n",
  "Time,What could we do better?\n2024-01-02,Ship it a bit sooner\n2024-01-03,Nothing at all really\n",
])("an unusual header is still a header: %j", async (content) => {
  expect(await read("a.csv", content)).toHaveLength(2);
});

test("a router learns from Rasa's nlu.yml, and the rows plugin reads a workbook", async () => {
  const plugins = {
    ship: { use: () => "ship" },
    pay: { use: () => "pay" },
    rows: { use: "rows", config: { dir: "." } },
  };
  const agents = { main: { mode: "router", examples: { file: "nlu.yml" }, routes: { ship: {}, pay: {} } } };
  const app = await start({ plugins, agents }, { dir: project({ "nlu.yml": RASA, "a.xlsx": xlsx(TABLE) }) });
  expect(await app.run("Where is it?", { agent: "main" })).toMatchObject({ output: "ship" });
  expect(await app.run("a.xlsx", { agent: "rows" })).toMatchObject({ output: ROWS });
});
