import { expect, test } from "vitest";
import { fitWeights } from "#evaluation/logit.js";
import { corrected, Paired, Rate } from "#evaluation/statistics.js";

const marks = (right: number, wrong: number) => [...Array(right).fill(true), ...Array(wrong).fill(false)];
const score = (all: boolean[]) => all.reduce((rate, mark) => rate.add([mark]), new Rate()).score();
const difference = (first: boolean[], second: boolean[]) =>
  first.reduce((paired, mark, i) => paired.add([[mark, second[i]!]]), new Paired()).difference();

// The expected values in this file are SciPy's.
test.each([
  [8, 2, 0.490162, 0.943318],
  [0, 10, 0.0, 0.277533],
  [36, 0, 0.903581, 1.0],
  [3700, 1300, 0.727661, 0.751971],
])("%i right and %i wrong have Wilson's interval", (right, wrong, low, high) => {
  const { interval } = score(marks(right, wrong));
  expect(interval).toEqual([expect.closeTo(low, 5), expect.closeTo(high, 5)]);
});

test.each([
  [9, 1, 0.0214844],
  [4, 4, 1.0],
  [0, 3, 0.25],
  [1050, 950, 0.0268241],
])("%i gained against %i lost has the exact two-sided p", (gained, lost, p) => {
  const first = [...marks(gained, lost), true, false];
  const second = [...marks(gained, lost).map((mark) => !mark), true, false];
  expect(difference(first, second)).toMatchObject({ gained, lost, p: expect.closeTo(p, 6) });
});

test("with too many rows for the exact test, the normal curve gives the same p", () => {
  const first = marks(50_300, 49_700);
  expect(
    difference(
      first,
      first.map((mark) => !mark),
    ).p,
  ).toBeCloseTo(0.058198, 4);
});

test("Holm's correction scales each p by its rank, and keeps their order", () => {
  expect(corrected([0.04, 0.01, 0.03].map((p) => ({ p }))).map(({ p }) => p)).toEqual([0.06, 0.03, 0.06]);
});

test("fitted weights are the minimum of the penalised loss, and never negative", () => {
  const disputes = [
    ...Array(30).fill([[0], [1, 2], [3]]),
    ...Array(12).fill([
      [1, 2],
      [0, 3],
    ]),
    ...Array(20).fill([[0, 1], [2], [3]]),
    ...Array(5).fill([[2], [0, 1, 3]]),
  ];
  expect(fitWeights(disputes, 4)).toEqual([1.7015, 0.45, 0.5538, 0.0].map((weight) => expect.closeTo(weight, 3)));
});
