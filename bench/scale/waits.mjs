// Approvals, sleeps, schedules and the queue of conversations that people have.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { FACES } from "./faces.mjs";
import { fill, named } from "./inputs.mjs";
import { timed } from "./timing.mjs";

const SIZES = [1000, 10_000];
const owner = (n) => ({ user: `u${n}`, conversation: `c${n}` });

/** Measures `work` once `count` users have each sent a message to `main`. */
const among = (main, work, times) => (count, dir, store) =>
  FACES.library({ store, agents: { main } }, dir, async (_, app) => {
    await fill(count, (n) => app.run(`message ${n}`, { runId: `r${n}`, ...owner(n) }));
    return timed((n) => work(app, n, count), times);
  });

const approval = { use: (input) => input, approval: true };
const desk = { use: "human" };

async function listWaits(app, _, count) {
  const { waits, total } = await app.runs.waits();
  assert.deepEqual([waits.length, total], [50, count]);
}

async function listHandoffs(app, _, count) {
  const { handoffs, total } = await app.handoffs.list();
  assert.deepEqual([handoffs.length, total], [50, count]);
}

async function forgetUser(app, n) {
  await app.forget({ user: `u${n}` });
  assert.deepEqual(await app.conversations.read(owner(n)), []);
}

/** Measures `work` once staff have decided a call of each of `count` users, every second of whom has then deleted it. */
const amongDecisions = (work) => (count, dir, store) =>
  FACES.library({ store, agents: { main: approval } }, dir, async (_, app) => {
    await fill(count, async (n) => {
      await app.run(`message ${n}`, { runId: `r${n}`, ...owner(n) });
      await app.runs.approve(`r${n}`);
      if (n % 2) await app.conversations.delete(owner(n));
    });
    const measured = await timed((n) => work(app, n), 20);
    assert.equal((await app.runs.decisions()).total, count - 3 * 20);
    return measured;
  });

function waking(count, dir, store) {
  const { promise, resolve } = Promise.withResolvers();
  let woken = 0;
  async function main(_, ctx) {
    await ctx.sleep(1000);
    if (++woken === count) resolve();
  }
  return FACES.library({ store, agents: { main } }, dir, async (_, app) => {
    await fill(count, async (n) => assert.equal((await app.run(n)).error.code, "PAUSED"));
    await sleep(1000);
    return timed(() => app.runs.startWaking() ?? promise);
  });
}

const scheduled = (work) => (count, dir, store) => {
  const config = { store, agents: { main: () => 1 }, schedules: named(count, { cron: "0 8 1 1 *" }) };
  return FACES.library(config, dir, (_, app) => {
    app.runs.startWaking();
    return timed(() => work(app, count), 1);
  });
};

export default [
  ["a page of the pending approvals", "library", SIZES, among(approval, listWaits, 5)],
  [
    "one user's, among pending approvals",
    "library",
    SIZES,
    among(approval, async (app, n) => assert.equal((await app.runs.waits({ user: `u${n}` })).total, 1), 5),
  ],
  [
    "deciding one, among pending approvals",
    "library",
    SIZES,
    among(approval, async (app, n) => assert.equal((await app.runs.approve(`r${n}`)).output, `message ${n}`), 50),
  ],
  ["forgetting a user, among decisions", "library", SIZES, amongDecisions((app, n) => app.forget({ user: `u${n}` }))],
  ["deleting a run, among decisions", "library", SIZES, amongDecisions((app, n) => app.runs.delete(`r${n}`))],
  ["waking runs that are due together", "library", SIZES, waking],
  ["an idle second with schedules", "library", [100, 1000], scheduled(() => sleep(1000))],
  [
    "listing schedules",
    "library",
    [100, 1000],
    scheduled(async (app, count) => assert.equal((await app.schedules.list()).length, count)),
  ],
  ["a page of the queue of handoffs", "library", SIZES, among(desk, listHandoffs, 3)],
  [
    "a staff reply, among handoffs",
    "library",
    SIZES,
    among(desk, async (app, n) => assert.equal((await app.handoffs.reply(owner(n), "Sent.")).content, "Sent."), 50),
  ],
  ["forgetting a user, among handoffs", "library", SIZES, among(desk, forgetUser, 5)],
];
