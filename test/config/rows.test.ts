import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { afterAll, describe, expect, test } from "vitest";
import { readRows } from "#config/rows/index.js";

const dir = mkdtempSync(join(tmpdir(), "conclave-rows-"));
afterAll(() => rmSync(dir, { recursive: true }));

async function read(content: string | Buffer, columns?: string[], name = "rows.csv") {
  writeFileSync(join(dir, name), content);
  const rows: any[] = [];
  for await (const row of readRows(join(dir, name), { columns })) rows.push(row);
  return rows;
}

const values = async (...args: Parameters<typeof read>) => (await read(...args)).map((row) => row.values ?? row.error);
const refusal = (cause: string) => ({ code: "INVALID_INPUT", message: expect.stringContaining(cause) });

test("JSONL files that each have a byte-order mark can be joined", async () => {
  expect(await values('\ufeff{"a":1}\n\ufeff{"a":2}\n')).toEqual([{ a: 1 }, { a: 2 }]);
});

const CLEAN = 'id,text\n1,"Refund, please"\n2,我的订单\n';
const ROWS = [
  { id: "1", text: "Refund, please" },
  { id: "2", text: "我的订单" },
];

describe.each([
  ["with a column to look for", ["text"]],
  ["with none", undefined],
])("a CSV file reads like a clean one, %s", (_, columns) => {
  test.each([
    ["a byte-order mark", `\ufeff${CLEAN}`],
    ["Windows line ends", CLEAN.replaceAll("\n", "\r\n")],
    ["old Mac line ends", CLEAN.replaceAll("\n", "\r")],
    ["no last line end", CLEAN.trim()],
    ["semicolons", "id;text\n1;Refund, please\n2;我的订单\n"],
    ["tabs", "id\ttext\n1\tRefund, please\n2\t我的订单\n"],
    ["a sep= line", "sep=;\nid;text\n1;Refund, please\n2;我的订单\n"],
    ["spaces round cells", 'id , text \n1, "Refund, please"\n 2 , 我的订单 \n'],
    ["empty rows", '\nid,text\n\n1,"Refund, please"\n  \n,\n2,我的订单\n,\n'],
    ["an empty last column", CLEAN.replaceAll("\n", ",\n")],
    ["a title", `Tickets for March\n${CLEAN}`],
    ["a padded title and a gap", `Tickets,\n,\n${CLEAN}`],
    ["a padded title of one word", `Tickets,\n${CLEAN}`],
    ["a narrower block of details", `Exported 2 March\nBy support\n\n${CLEAN}`],
    ["the header repeated", 'id,text\n1,"Refund, please"\nid,text\n2,我的订单\n'],
  ])("%s", async (_, content) => {
    expect(await values(content, columns)).toEqual(ROWS);
  });
});

describe("CSV", () => {
  test("a wanted column matches in any letter case and takes the caller's spelling", async () => {
    expect(await values("ID,TEXT\n1,a\n", ["Text"])).toEqual([{ ID: "1", Text: "a" }]);
  });

  test("commas are text in a file of one column", async () => {
    expect(await values('text\nHello, world\n"a, b"\nplain; too\n', ["text"])).toEqual([
      { text: "Hello, world" },
      { text: "a, b" },
      { text: "plain; too" },
    ]);
  });

  test.each(["Text", "Tickets, March", "Tickets, March\n", "Exported,2 March\nBy,Support\n"])(
    "a wanted column finds the header below %j",
    async (title) => {
      expect(await values(`${title}\n${CLEAN}`, ["text"])).toEqual(ROWS);
    },
  );

  test("a cell that is a column's name does not make its row the header", async () => {
    await expect(read("id,kind\n1,text\n2,image\n", ["text"])).rejects.toMatchObject(refusal('no column "text"'));
  });

  test("a bad first row does not pass the header off as a title", async () => {
    const rows = await values("id,text\n1,a,b\n2,c,d\n3,e\n");
    expect(rows).toEqual([expect.stringContaining("has 3"), expect.stringContaining("has 3"), { id: "3", text: "e" }]);
  });

  test("rows carry the line that they start on", async () => {
    const rows = await read('id,text\r\n1,"a\r\nb"\r\n\r\n2,c\r\n');
    expect(rows).toEqual([
      { line: 2, values: { id: "1", text: "a\nb" } },
      { line: 5, values: { id: "2", text: "c" } },
    ]);
  });

  test("a row with too many or too few cells is an error, and the rest are read", async () => {
    expect(await values("id,text\n1,a, b\n2\n3,c\n", ["text"])).toEqual([
      expect.stringContaining('put quotes round text that holds ","'),
      "the header has 2 columns but this row has 1",
      { id: "3", text: "c" },
    ]);
  });

  test.each([
    ["another quote", '3,"c, d"'],
    ["the end of the file", "3,c"],
  ])("a stray quote does not swallow the rows up to %s", async (_, last) => {
    const rows = await read(`id,text\n1,"oops\n${"2,b\n".repeat(1000)}${last}\n`, ["text"]);
    expect(rows[0]).toEqual({ line: 2, error: expect.stringContaining("not closed") });
    expect(rows.filter((row) => row.values)).toHaveLength(1001);
  });

  test("a quote inside a cell is text", async () => {
    expect(await values('id,text\n1,a 27" screen\n')).toEqual([{ id: "1", text: 'a 27" screen' }]);
  });

  test("a cell may be longer than many chunks of the file", async () => {
    const text = "a line, of text\n".repeat(50_000).trim();
    expect(await values(`id,text\n1,"${text}"\n2,b\n`, ["text"])).toEqual([
      { id: "1", text },
      { id: "2", text: "b" },
    ]);
  });

  test("a CRLF split between chunks is one line end", async () => {
    const rows = await read(`id,text\r\n1,${"x".repeat(65_536 - 12)}\r\n2,b\r\n`);
    expect(rows.map((row) => row.line)).toEqual([2, 3]);
  });

  test("any table that is written out reads back the same", async () => {
    const cell = fc.string({ unit: fc.constantFrom(...'ab ,;\t"\n|é中') });
    const table = fc.array(fc.tuple(cell, cell), { maxLength: 300, size: "medium" });
    const wanted = fc.constantFrom(["text"], undefined);
    const readsBack = fc.asyncProperty(table, fc.constantFrom(...",;\t"), wanted, async (rows, delimiter, columns) => {
      const quote = (text: string) => (/^[^\s",;]*$/.test(text) ? text : `"${text.replaceAll('"', '""')}"`);
      const lines = [["id", "text", "note"], ...rows.map((row, i) => [String(i), ...row])];
      const content = lines.map((line) => line.map(quote).join(delimiter)).join("\r\n");
      expect(await values(content, columns)).toEqual(rows.map(([text, note], i) => ({ id: String(i), text, note })));
    });
    await fc.assert(readsBack, { seed: 1, numRuns: 150 });
  });
});

describe("JSONL", () => {
  test("a bad line is an error, and the rest are read", async () => {
    expect(await read('{"id":1}\n{oops\n\n7\n{"TEXT":"a\u2028b"}', ["text"], "rows.jsonl")).toEqual([
      { line: 1, error: expect.stringContaining('no field "text"') },
      { line: 2, error: expect.stringContaining("not valid JSON") },
      { line: 4, error: "it is not a JSON object" },
      { line: 5, values: { text: "a\u2028b" } },
    ]);
  });

  test("it is known by its content under any name", async () => {
    expect(await values('{"a":1}\n', undefined, "rows.txt")).toEqual([{ a: 1 }]);
  });

  test("a long id keeps its digits", async () => {
    const line = '{"id":12345678901234567890,"text":"12345678901234567890","score":0.12345678901234567}';
    expect(await values(line)).toEqual([
      { id: "12345678901234567890", text: "12345678901234567890", score: Number("0.12345678901234567") },
    ]);
  });
});

test.each([
  ["is empty", " \n", ["text"], "it is empty"],
  ["lacks a column", "id,txt\n1,a\n", ["text"], 'did you mean "txt"?'],
  ["has a column twice", "text,text\na,b\n", ["text"], '2 columns called "text"'],
  ["lacks a field in every line", '{"body":"a"}\n', ["text"], 'no field "text" (found "body")'],
  ["is not UTF-8", Buffer.from("text\ncafé\n", "latin1"), ["text"], "CSV UTF-8"],
  ["is a JSON array that is cut off", '[\n  {"text":"a"},\n', ["text"], "not valid JSON"],
  ["has a code fence", `\`\`\`csv\n${CLEAN}\`\`\``, ["text"], "code fence"],
  ["starts with a title or a lone column", "text\na, b\nc, d\n", undefined, "may be a title"],
  ["has a title as wide as its table", `Tickets, March\n\n${CLEAN}`, undefined, "may be line 1 or line 3"],
  ["has a column with no name", "id,,text\n1,a,b\n", undefined, "column 2 has no name"],
])("a file that %s is refused with the cause", async (_, content, columns, cause) => {
  await expect(read(content, columns)).rejects.toMatchObject(refusal(cause));
});

test("a missing file is refused with the cause", async () => {
  const rows = readRows(join(dir, "absent.csv"))[Symbol.asyncIterator]();
  await expect(rows.next()).rejects.toMatchObject(refusal("there is no such file"));
});

test("with no column named, a row of data is never taken for the header", async () => {
  expect(await values(",text\n0,Where is it\n1,Hello\n")).toEqual([
    { "column 1": "0", text: "Where is it" },
    { "column 1": "1", text: "Hello" },
  ]);
  expect(await values('Sales report\nname,"City, State"\nA,B\n')).toEqual([{ name: "A", "City, State": "B" }]);
  expect(await values(",,Sales\na,b,c\n1,2,3\n")).toEqual([{ a: "1", b: "2", c: "3" }]);
  const texts = ["Thanks", "Hi, it broke", "Hello", "Refund me, please"];
  expect(await values(`Customer text\n${texts.join("\n")}\n`)).toEqual(
    texts.map((text) => ({ "Customer text": text })),
  );
  for (const ambiguous of [
    ",text\na,Where is it\nb,Hello\n",
    "Customer text\nHello, where is it\nRefund me, please\nThanks\nHi, it broke\n",
    "Customer text\nThanks\nHello\nWhere is it\nI paid 1,000\nI paid 2,000\n",
  ]) {
    await expect(read(ambiguous)).rejects.toMatchObject(refusal("name a column"));
  }
});
