import { createConclave } from "conclave-agents";
import fc from "fast-check";
import { afterAll, expect, it } from "vitest";

const app = await createConclave({ plugins: { calc: { use: "calculator" } } }, { logLevel: "silent" });
afterAll(() => app.close());

const calculate = (expression: string): Promise<any> => app.request("calc", { expression });

it.each([
  ["1 + 2 * 3 - 4 / 2", 5],
  ["10 - 3 - 2", 5],
  ["(1 + 2) × 3 ÷ -2", -4.5],
  ["-2^2", -4],
  ["2 ** 3 ** 2", 512],
  ["2^-2", 0.25],
  ["-7 % 3", 2],
  ["7 % (-3)", -2],
  ["max(100,200)", 200],
  ["0.1 + .2", 0.3],
  ["100.1 - 100", 0.1],
  ["1e20 + 1 - 1E20", 1],
  ["2^100 % 7", 2],
  ["1 / 3", 0.333333333333333],
  ["round(1.005, 2)", 1.01],
  ["round(-2.5) + round(1234, -2)", 1197],
  ["floor(-1.5) * ceil(1.2) * abs(-3)", -12],
  ["max(1, 7, 3) - min(4, 2)", 5],
  ["sqrt(2)^2", 2],
  ["ln(e) + log10(1000) + cos(PI)", 3],
  ["round(1.0001^100000, 3)", 22015.456],
  ["exp(50)", Math.exp(50)],
  [`${"(".repeat(499)}1${")".repeat(499)}`, 1],
])("calculates %s", async (expression, result) => {
  expect(await calculate(expression)).toEqual({ result });
});

it("gives every digit of a whole number too long for JSON", async () => {
  expect(await calculate("123456789123 * 987654321987")).toMatchObject({ digits: `${123456789123n * 987654321987n}` });
});

it("adds and multiplies money without error", async () => {
  const cents = fc.integer({ min: -1e8, max: 1e8 });
  const property = fc.asyncProperty(cents, cents, fc.nat(1000), async (a, b, count) => {
    expect(await calculate(`${a / 100} - ${b / 100} * ${count}`)).toEqual({ result: (a - b * count) / 100 });
  });
  await fc.assert(property, { seed: 11 });
});

it.each([
  ["", "found the end"],
  ["2 3", 'expected an operator but found "3"'],
  ["1,200 + 1", 'found ","'],
  ["max(1,000)", "thousands separators"],
  ["max(1,200, 5)", "thousands separators"],
  ["100 + 10% + 5", "write 10% as 0.1"],
  ["50% - 10", "write 10% as 0.1"],
  ["200 * 15%", "write 10% as 0.1"],
  ["(1 + 2", 'expected ")"'],
  ["sqrt(1, 2)", 'expected ")"'],
  ["1 / (2 - 2)", "divides by zero"],
  ["0^-1", "divides by zero"],
  ["sqrt(-1)", "not a real number"],
  ["9^9^9^9", "too large"],
  ["1e999999999", "out of range"],
  ["exp(100) % 7", "too large for an exact remainder"],
  ["process.exit(1)", '"process" is not one of'],
  ["constructor(1)", '"constructor" is not one of'],
  ["1+".repeat(501), "1000"],
])("refuses %s and says why", async (expression, reason) => {
  await expect(calculate(expression)).rejects.toMatchObject({
    code: "INVALID_INPUT",
    message: expect.stringContaining(reason),
  });
});

it("takes bare text, and shows a model an object", async () => {
  expect(await app.request("calc", "6 * 7")).toEqual({ result: 42 });
  expect((await app.describe("calc")).input).toMatchObject({ type: "object", required: ["expression"] });
});
