import { expect, test } from "vitest";
import { Meanings, toUnit } from "#agents/router/classifier/meanings.js";

const vector = (...values: number[]) => toUnit(Float32Array.from(values));

test("a label's votes are high among its examples, shared between two labels, and low far from all", () => {
  const first = [vector(1, 0.1, 0, 0), vector(1, -0.1, 0, 0), vector(1, 0, 0, 0.1)];
  const meanings = new Meanings([first, [vector(0, 0, 1, 0), vector(0, 0.1, 1, 0)]], 0);
  const votes = (...values: number[]) => [...meanings.of(vector(...values)).votes];
  expect(votes(1, 0, 0, 0)).toEqual([expect.closeTo(0.95, 1), expect.closeTo(0, 1)]);
  expect(votes(1, 0, 1, 0)).toEqual([expect.closeTo(0.47, 1), expect.closeTo(0.47, 1)]);
  expect(Math.max(...votes(0, -1, 0, 0))).toBeLessThan(0.2);
});

test("many like examples do not outvote one that is nearer", () => {
  const crowd = Array.from({ length: 200 }, (_, i) => vector(1, 0.5, i / 2000));
  const { votes } = new Meanings([crowd, [vector(1, 0, 0)]], 0).of(vector(1, 0.1, 0));
  expect(votes[1]).toBeGreaterThan(votes[0]!);
});
