import fc from "fast-check";
import { expect, test } from "vitest";
import { NAMED_RULES } from "#plugins/middleware/patterns.js";
import { redactJson, redactText, StreamRedactor } from "#plugins/middleware/redactor.js";

const named = Object.values(NAMED_RULES);
const key = `sk-${"a1".repeat(16)}`;

const pemStart = `-----BEGIN RSA PRIVATE KEY-----${`\n${"Ab1+/".repeat(12)}`.repeat(2)}`;

/** Each has sixteen digits in fours that pass the Luhn check. */
const UUIDS = ["5b7d5903-0297-4320-9625-28ea857be855", "1C0FFEE0-4111-1111-1111-1111ABCDEF01"];

const PRIVATE = {
  [pemStart]: "[secret]",
  [`${pemStart}\nAb==\n-----END RSA PRIVATE KEY-----`]: "[secret]",
  "zoë.o+shop@mail.example.co.uk": "[email]",
  "+44 (0)20 7946 0958": "[phone]",
  "(202) 555-0143": "[phone]",
  "202-555-0143": "[phone]",
  "4111 1111 1111 1111": "[card]",
  "4111-1111-1111-1111": "[card]",
  "3782 822463 10005": "[card]",
  "5555555555554444": "[card]",
  "GB82 WEST 1234 5698 7654 32": "[iban]",
  DE89370400440532013000: "[iban]",
  [key]: "[secret]",
  [`eyJ${"h".repeat(12)}.${"p".repeat(30)}.${"s".repeat(40)}`]: "[secret]",
};

test.each(Object.entries(PRIVATE))("hides %s", (text, mask) => {
  expect(redactText(`It is ${text}. Thanks`, named)).toBe(`It is ${mask}. Thanks`);
  expect(redactText(`请用${text}联系`, named)).toBe(`请用${mask}联系`);
});

test.each(Object.entries(PRIVATE))("hides %s after an escape in JSON text, which stays JSON", (text, mask) => {
  expect(JSON.parse(redactText(JSON.stringify(`to:\n${text}\t${text}`), named))).toBe(`to:\n${mask}\t${mask}`);
});

test("finds what a URL encodes, and what a web page spaces", () => {
  const url = `/?to=ann%40example.org&auth=Bearer%20${key}`;
  expect(redactText(url, named)).toBe("/?to=[email]&auth=Bearer%20[secret]");
  expect(redactText("4111 1111 1111 1111, +44 20 7946 0958".replaceAll(" ", "\xa0"), named)).toBe("[card],\xa0[phone]");
});

test("a card is found beside other numbers", () => {
  expect(redactText("2026 4111 1111 1111 1111 12/29", named)).toBe("2026 [card] 12/29");
  expect(redactText("no.4111111111111111", named)).toBe("no.[card]");
});

test("a card is found beside a UUID, and in what only resembles one", () => {
  expect(redactText(`${UUIDS[0]}-4111-1111-1111-1111`, named)).toBe(`${UUIDS[0]}-[card]`);
  expect(redactText("5b7d5903-0297-4320-9625-28ea857b4111 1111 1111 1111", named)).toMatch(/857b\[card\]$/);
  for (const id of UUIDS) {
    for (const text of [id.slice(1), id.slice(0, -1), `a${id}`, `${id}a`]) {
      expect(redactText(text, named)).toContain("[card]");
    }
  }
});

test.each([
  ...UUIDS.flatMap((id) => [id, `run-${id}.2`, `/?q=task%20${id}&x`]),
  "4111 1111 1111 1112",
  "order 88213 on 2026-03-02 at 10:15 for 1,299.00",
  "1767225600000",
  "0.4111111111111111",
  "the task-management-system-for-teams",
  "zod@4.1.0",
  "it starts with -----BEGIN PRIVATE KEY----- and goes on",
])("leaves %s alone", (text) => {
  expect(redactText(text, named)).toBe(text);
});

test("redacting again changes nothing, even if a replacement matches a pattern", () => {
  const rules = [...named, { pattern: /card|secret\w*/g, replace: "[secret]", maxLength: 20 }];
  const once = redactText("secrets: 4111 1111 1111 1111", rules);
  expect([once, redactText(once, rules)]).toEqual(["[secret]: [card]", "[secret]: [card]"]);
});

test("no part of two overlapping matches shows", () => {
  const rules = [/abc/g, /cde/g].map((pattern) => ({ pattern, replace: "#", maxLength: 3 }));
  expect(redactText("xabcdex", rules)).toBe("x#x");
});

test("keys and card numbers are hidden too, and no field is lost", () => {
  const value = { "a@x.org": [1], "b@x.org": { card: 4111111111111111, at: 1767225600000 } };
  expect(redactJson(value, named)).toEqual({ "[email]": [1], "[email] 2": { card: "[card]", at: 1767225600000 } });
});

test("a stream gives what the whole text gives, however it is cut", () => {
  const own = [/(?<=pin )\d+\b/g, /top secret|^x/g, /😀*/gu].map((pattern) => ({
    pattern,
    replace: "#",
    maxLength: 12,
  }));
  const word = fc.constantFrom(
    ...Object.keys(PRIVATE),
    ...UUIDS,
    " ",
    " ",
    ".",
    "x",
    "12",
    "pin ",
    "top secret",
    "😀",
    "\n",
    "\\n",
  );
  const property = fc.property(
    fc.array(word, { maxLength: 30, size: "max" }),
    fc.array(fc.integer({ min: 1, max: 9 }), { minLength: 1 }),
    fc.constantFrom(named, [NAMED_RULES.card], own, [...named, ...own]),
    (words, sizes, rules) => {
      const text = words.join("");
      const stream = new StreamRedactor(rules);
      const pieces: string[] = [];
      for (let at = 0, i = 0; at < text.length; i++) {
        const end = at + sizes[i % sizes.length];
        pieces.push(stream.push(text.slice(at, end)));
        at = end;
      }
      expect(pieces.join("") + stream.end()).toBe(redactText(text, rules));
      expect(pieces.filter((piece) => /\p{Surrogate}/u.test(piece))).toEqual([]);
    },
  );
  fc.assert(property, { seed: 3, numRuns: 1000 });
});

test("a long unbroken token is searched a few times, not once for each chunk", () => {
  let searches = 0;
  const counting = { pattern: /^a/g, replace: "", maxLength: 1, confirm: () => ++searches < 0 };
  const stream = new StreamRedactor([{ pattern: /a+/g, replace: "#", maxLength: 8 }, counting]);
  const pieces = ["a".repeat(600), ...Array(20_000).fill("a"), "!"];
  expect(pieces.map((piece) => stream.push(piece)).join("") + stream.end()).toBe("#!");
  expect(searches).toBeGreaterThan(0);
  expect(searches).toBeLessThan(50);
});

test("a stream holds back only the word that is being written", () => {
  const stream = new StreamRedactor(named);
  expect(["Write to", " ann@exa", "mple.org or", " call"].map((piece) => stream.push(piece))).toEqual([
    "Write ",
    "to ",
    "[email] ",
    "or ",
  ]);
});
