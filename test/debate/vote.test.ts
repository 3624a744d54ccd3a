import { createConclave } from "conclave-agents";
import fc from "fast-check";
import { expect, test } from "vitest";

type Member = { answer: string | null; tenths: number };

const panels = fc
  .array(fc.record({ answer: fc.constantFrom("A", "B", "C", null), tenths: fc.nat(6) }), { minLength: 1, maxLength: 7 })
  .chain((members) =>
    fc.record({ members: fc.constant(members), quorum: fc.integer({ min: 1, max: members.length }) }),
  );

async function decide(members: Member[], quorum: number, earlyStop: boolean) {
  const names = members.map((_, i) => `m${i}`);
  const asked: number[] = [];
  const member = (i: number) => () => {
    asked.push(i);
    return members[i]!.answer;
  };
  const weights = Object.fromEntries(members.map(({ tenths }, i) => [names[i], tenths / 10]));
  const agents = Object.fromEntries(names.map((name, i) => [name, { use: member(i) }]));
  const main = { mode: "debate", members: names, rounds: 1, weights, quorum, earlyStop };
  const app = await createConclave({ agents: { ...agents, main } }, { logLevel: "silent" });
  const result: any = await app.run("?");
  await app.close();
  return { outcome: result.ok ? { winner: result.output, tie: result.details.tie } : "no quorum", asked };
}

/** The rule as the manual states it, worked in whole numbers. */
function byTheBook(members: Member[], quorum: number) {
  const voters = members.filter(({ answer }) => answer).sort((a, b) => b.tenths - a.tenths);
  if (voters.length < quorum) return "no quorum";
  const total = ({ answer }: Member) => voters.reduce((sum, v) => sum + (v.answer === answer ? v.tenths : 0), 0);
  const top = Math.max(...voters.map(total));
  const leaders = new Set(voters.filter((voter) => total(voter) === top).map(({ answer }) => answer));
  return { winner: [...leaders][0], tie: leaders.size > 1 };
}

test("the heaviest answer wins, and a tie goes to the heaviest, then the first listed, member", async () => {
  const property = fc.asyncProperty(panels, async ({ members, quorum }) => {
    const { outcome, asked } = await decide(members, quorum, false);
    expect(outcome).toEqual(byTheBook(members, quorum));
    expect(asked).toHaveLength(members.length);
  });
  await fc.assert(property, { seed: 1, numRuns: 200 });
});

test("early stopping never changes the outcome, and asks nobody once it is certain", async () => {
  let spared = 0;
  const property = fc.asyncProperty(panels, async ({ members, quorum }) => {
    const { outcome, asked } = await decide(members, quorum, true);
    expect(outcome).toEqual(byTheBook(members, quorum));
    spared += members.length - asked.length;

    const byWeight = members.map((_, i) => i).sort((a, b) => members[b]!.tenths - members[a]!.tenths);
    expect(asked).toEqual(byWeight.slice(0, asked.length));
    // Before the last call, the rest could still have brought about a tie, or two different outcomes.
    const heard = new Set(asked.slice(0, -1));
    const endings = ["A", "B", "C", "D", null].map((answer) => {
      const ending = members.map((member, i) => (heard.has(i) ? member : { ...member, answer }));
      return JSON.stringify(byTheBook(ending, quorum));
    });
    if (outcome !== "no quorum") expect(new Set(endings).size > 1 || endings[0]!.includes("true")).toBe(true);
  });
  await fc.assert(property, { seed: 2, numRuns: 300 });
  expect(spared).toBeGreaterThan(50);
});
