import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, test } from "vitest";
import { BusyPoll } from "../../dist/workers/guest/busy-poll.js";

/** A poll on a clock that the test moves. `exchange` says whether the poll was active while it waited. */
function onClock() {
  let [time, readings] = [0, 0];
  const poll = new BusyPoll(() => {
    readings++;
    return time;
  });
  const isPolling = async () => {
    const before = readings;
    for (let turn = 0; turn < 2; turn++) await nextTurn();
    return readings > before;
  };
  const exchange = async (milliseconds: number) => {
    poll.sent();
    const wasPolling = await isPolling();
    time += milliseconds;
    poll.received();
    return wasPolling;
  };
  const countPolls = async (exchanges: number, milliseconds: number) => {
    let polls = 0;
    for (let i = 0; i < exchanges; i++) polls += Number(await exchange(milliseconds));
    return polls;
  };
  return { poll, isPolling, countPolls, pass: (milliseconds: number) => (time += milliseconds) };
}

test("a quick peer is polled for, until its answer has come", async () => {
  const { countPolls, isPolling } = onClock();
  expect(await countPolls(20, 0.01)).toBe(20);
  expect(await isPolling()).toBe(false);
});

test("polling stops by itself when no answer comes", async () => {
  const { poll, pass, isPolling } = onClock();
  poll.sent();
  pass(1);
  await nextTurn();
  expect(await isPolling()).toBe(false);
});

test("a slow peer is seldom polled for, and is again once it is quick", async () => {
  const { countPolls } = onClock();
  expect(await countPolls(3000, 1)).toBe(11);
  await countPolls(1024, 0.01);
  expect(await countPolls(20, 0.01)).toBe(20);
});
