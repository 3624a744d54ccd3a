import { expect, test } from "vitest";
import { type Pair, Paired, Rate } from "#evaluation/statistics.js";
import { hasRegressed } from "#evaluation/tally/baseline.js";

const SIMULATIONS = 1000;

function seeded(seed: number): () => number {
  let state = seed;
  return () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return state / 2 ** 32;
  };
}

type Design = { conversations: number; turns: number; trials: number; loss?: number; ignoresClusters?: boolean };

/** The share of simulations that fail the gate. A conversation that goes off the rails gets all its rows wrong. */
function alarms({ conversations, turns, trials, loss = 0, ignoresClusters }: Design): number {
  const random = seeded(1);
  const failed = Array.from({ length: SIMULATIONS }, () => {
    const paired = new Paired();
    for (let id = 0; id < conversations; id++) {
      const ease = 0.6 + 0.4 * random();
      const onTrack = Array.from({ length: trials }, () => [random() < 0.8 - loss, random() < 0.8]);
      for (let turn = 0; turn < turns; turn++) {
        const pairs = onTrack.map((sides) => sides.map((isOn) => isOn && random() < ease) as Pair);
        paired.add(pairs, ignoresClusters ? undefined : String(id));
      }
    }
    return hasRegressed(paired.difference());
  });
  return failed.filter(Boolean).length / SIMULATIONS;
}

test.each([
  { conversations: 20, turns: 1, trials: 1 },
  { conversations: 300, turns: 1, trials: 1 },
  { conversations: 50, turns: 1, trials: 4 },
  { conversations: 30, turns: 10, trials: 1 },
])("with no true change, the gate fails at most 1 build in 20: %j", (design) => {
  expect(alarms(design)).toBeLessThanOrEqual(0.05);
});

test("taking a conversation's rows as independent would not keep that promise", () => {
  expect(alarms({ conversations: 30, turns: 10, trials: 1, ignoresClusters: true })).toBeGreaterThan(0.05);
});

test("the gate catches a true loss", () => {
  expect(alarms({ conversations: 300, turns: 1, trials: 1, loss: 0.2 })).toBeGreaterThan(0.9);
});

test("the interval holds the true accuracy when a conversation's rows go together", () => {
  const random = seeded(2);
  const held = Array.from({ length: SIMULATIONS }, () => {
    const rate = new Rate();
    for (let id = 0; id < 40; id++) {
      const ease = random() < 0.5 ? 0.95 : 0.45;
      for (let turn = 0; turn <= id % 10; turn++) rate.add([random() < ease], String(id));
    }
    const [low, high] = rate.score().interval;
    return low <= 0.7 && 0.7 <= high;
  });
  expect(held.filter(Boolean).length / SIMULATIONS).toBeGreaterThan(0.93);
});
