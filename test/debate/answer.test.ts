import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { answerKey, readAnswer } from "#agents/debate/answer.js";

const key = (reply: any) => readAnswer(reply, true)?.key;
const shown = (reply: any) => readAnswer(reply, true)?.value;

describe("ways of writing one answer count together", () => {
  test.each<[string, any[]]>([
    ["a choice", ["B", "b", "(B)", "B.", "B)", "**B**", "[B]", " (b).\n", "Option B", "（Ｂ）", { answer: "(B)" }]],
    ["a choice with its text", ["B", "(B) Paris", "B) Paris", "B. 42", "Option (B) Paris", "Option B. Paris"]],
    [
      "a number",
      [
        1000,
        "1000",
        "1,000",
        "1000.0",
        "$1,000.00",
        "+1000",
        "1,000.",
        "１０００",
        "1 000",
        "1.0E+03",
        { answer: 1000 },
      ],
    ],
    ["a choice before a courtesy", ["B", "The answer is (B). Let me know if the answer is unclear."]],
    [
      "a sentence in quotes, italics or brackets",
      [
        12,
        '"The answer is 12"',
        'I end with "The answer is 12." Thanks',
        "“So the answer is 12”.",
        "*The answer is 12*",
        "`Final answer: 12`",
        "(The answer is 12.)",
        '"The answer is "12""',
      ],
    ],
    ["an answer in tags", [12, "<answer>12</answer>", "Answer: 5? No.\n<answer>\n\\boxed{12}\n</answer> Bye."]],
    ["an answer that ends in a closing mark", ["f(x)", "(The answer is f(x))", "The answer is f(x)"]],
    ["an answer that ends in a star", ["A*", "*Answer:* A*", "* The answer is A*", "**Answer:** A*"]],
    ["a name with an apostrophe", ["O'Brien", "O’Brien"]],
    ["a negative fraction", [-0.5, "-0.5", "−0.50", "-.5"]],
    ["words", ["New York", "new  york.", '"New York"', "**New York**", "NEW YORK!"]],
    ["a truth value", [true, "true", "True."]],
    ["an accented word", ["caf\u00e9", "cafe\u0301"]],
    [
      "an object",
      [
        { a: 1, b: [{ c: 2, d: 3 }] },
        { b: [{ d: 3, c: 2 }], a: 1 },
      ],
    ],
  ])("%s", (_, replies) => {
    expect(replies.map(key)).toEqual(replies.map(() => answerKey(replies[0])));
  });
});

test.each([
  ["1,5", "15"],
  ["1.000", "1000"],
  ["-5", "5"],
  ["5%", "5"],
  ["5!", "5"],
  ["10²", "102"],
  ["02134", "2134"],
  ["5 million", "5"],
  ["12345678901234567890", "12345678901234567891"],
  ["(0, 1)", "[0, 1]"],
  ["C++", "C"],
  ["C#", "C"],
  ["E. coli", "E. faecalis"],
  ["J. K. Rowling", "J"],
  ["J. Smith", "J. Doe"],
  ["The answer is A. Lincoln.", "A"],
  ["The answer is Prof. Jones", "The answer is Prof. Green"],
  ["A) Paris\nB) Lyon", "A"],
  ["The answer is (A) and (C).", "A"],
  ["The answer is (A), (C).", "A"],
  ["The answer is not B.", "B"],
  ["A cat", "A"],
])("%s and %s stay different answers", (a, b) => {
  expect(key(a)).not.toBe(key(b));
});

test.each([
  ["Option A fails, so the answer is (B).", "B"],
  ["The answer is (A). No, wait.\nThe answer is (C). Option (A) is a trap.", "C"],
  ["The answer is B. This follows from the first law.", "B"],
  ["**Final answer:** 1,250\nI hope this helps.", "1250"],
  ["**Answer**:\n\nD", "D"],
  ["The answer is 3.5, because the sides are equal.", "3.5"],
  ["My answer is St. Louis. It lies on the river.", "St. Louis"],
  ["Answer: 12\nThe other answer is wrong.", "12"],
  ["The final answer is $\\boxed{\\frac{1}{2}}$", "\\frac{1}{2}"],
  ["\\[ \\text{The answer is (D).} \\]", "D"],
  ["所以答案是：B。理由如下", "B"],
  ["The answer is J. Smith. He signed it.", "J. Smith"],
  ["The answer is vitamin C. It prevents scurvy.", "vitamin C"],
  ["(B) Paris\n\nIt is the capital.", "B"],
  ["The correct option is B.", "B"],
  ["## Final answer\n\n12", "12"],
  ["The answer is \\(42\\).", "42"],
  ["Answer: 5\nMy answer is unchanged, and the answer is correct.", "5"],
  ["The answer is correct.", "correct"],
  ["<think>The answer is A? No.</think>\nB", "B"],
  ['```json\n{"why": "The answer is not A", "answer": "B"}\n```', "B"],
  ["Ship it on Monday. The risk is small.", "Ship it on Monday. The risk is small."],
])("the answer in %j is %j", (reply, answer) => {
  expect(shown(reply)).toBe(answer);
});

test.each<[string, any, string]>([
  ["B. Paris", "Which?\nA. Lyon\nB. Paris", "B"],
  ["The answer is B (Paris).", "Which? (A) Lyon (B) Paris", "B"],
  ["B - Paris", { question: "Which?", options: ["Lyon", "Paris"] }, "B"],
  ["B. Paris", { text: "Which?\nA) Lyon\nB) Paris" }, "B"],
  ["B. Paris", { question: "Which?", option_a: "Lyon", option_b: "Paris" }, "B"],
  ["答案是B选项", "哪个？A、里昂 B、巴黎", "B"],
  ["J. Smith", "Was it J. Smith or J. Doe?", "J. Smith"],
  ["J. Smith", "Who? (A) J. Doe (B) J. Smith", "J. Smith"],
  ["A. Lincoln", "Who? (A) U. Grant (B) A. Lincoln", "A. Lincoln"],
  ["A. Lincoln", { options: ["U. Grant", "A. Lincoln"] }, "A. Lincoln"],
  ["A, B", "Which? (A) Lyon (B) Paris", "A, B"],
])("%j, in reply to %j, is %j", (reply, question, answer) => {
  expect(readAnswer(reply, true, question)?.value).toBe(answer);
});

test("null and blank replies abstain, while 0 and false are answers", () => {
  expect([null, "", " \n", { answer: null }, 0, false].map(shown)).toEqual([...Array(4), 0, false]);
});

test("a pattern takes its last match, and a reply without one abstains", () => {
  const extract = /VERDICT=(\w+)/gm;
  expect(readAnswer("VERDICT=no, or rather VERDICT=yes", extract)?.value).toBe("yes");
  expect(readAnswer("yes", extract)).toBeUndefined();
});

test("with extraction off, a reply is kept whole", () => {
  expect(readAnswer("An essay. The answer is B.", false)?.value).toBe("An essay. The answer is B.");
});

test("an answer as shown has the key that it was counted under", () => {
  const pieces = [..."()[]*$.,!\"' \n-+%0015aB答。", "Option ", "The answer is ", "\\boxed{", "}", "000"];
  const replies = fc.oneof(fc.string({ unit: fc.constantFrom(...pieces) }), fc.jsonValue());
  fc.assert(
    fc.property(replies, (reply: any) => {
      const answer = readAnswer(reply, true);
      if (answer) expect(answerKey(answer.value)).toBe(answer.key);
    }),
    { seed: 1, numRuns: 20_000 },
  );
});

test.each(["(", "*", " ", ".", "0", "1,", "answer ", "Answer: "])(
  "a megabyte of %j is read without stalling",
  (unit) => {
    expect(key(`x${unit.repeat(1e6 / unit.length)}\nAnswer: B`)).toBe("b");
    expect(key(`x${unit.repeat(1e6 / unit.length)}x`)).toMatch(/x$/);
  },
);

test("a reply that points to an answer elsewhere is kept whole", () => {
  const reply = "The answer is in our FAQ. Go to settings and choose Reset.";
  expect(shown(reply)).toBe(reply);
});

describe("answers as mathematics writes them", () => {
  test.each([
    [
      String.raw`\boxed{1{,}200}`,
      String.raw`\boxed{\$1,200}`,
      String.raw`\boxed{1\,200}`,
      "Working.\n#### 1,200",
      "1200",
    ],
    ["1/2", "0.5", String.raw`\frac{1}{2}`, String.raw`\boxed{\dfrac12}`, "The answer is $\\frac{2}{4}$."],
    ["-1/3", String.raw`\boxed{-\frac{2}{6}}`, String.raw`\frac{-1}{3}`],
    ["1 1/2", "1.5", String.raw`1\frac{1}{2}`],
    ["50%", "50 %", String.raw`\boxed{50\%}`],
    ["B", String.raw`\mathbf{B}`, String.raw`\boxed{\mathbf{B}}`, String.raw`The answer is \(\textbf{(B)}\).`],
    ["5 mW", "5mW", String.raw`\boxed{5 \text{ mW}}`],
    ["5 PM", "5 pm"],
    ["x = 2", "The answer is:\n\\[\nx = 2\n\\]\nThat is all.", "The answer is\n$$\nx = 2.\n$$"],
  ])("%j is one vote with its other forms", (first, ...others) => {
    expect(key(first)).toBeDefined();
    expect(others.map(key)).toEqual(others.map(() => key(first)));
  });

  test.each([
    ["5 mW", "5 MW"],
    ["8 Mb", "8 MB"],
    ["1/3", "0.33"],
    ["50%", "50"],
    ["01/02", "0.5"],
    ["[ < > ]", "< >"],
  ])("%j is not %j", (one, other) => expect(key(one)).not.toBe(key(other)));

  test("closing brackets are an answer", () => {
    expect(key("The stack is ( { [.\nSo the answer is ] } ).")).toBe("] } )");
    expect(key(String.raw`\text{The answer is 7} at last`)).toBe("7");
  });

  test("a heading is no answer", () => expect(key("The answer is 4.\n#### 2 remarks")).toBe("4"));
});
