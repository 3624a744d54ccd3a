import { ConclaveError } from "conclave-agents";
import { describe, expect, test } from "vitest";
import { gate, start, startProject } from "../support.js";

/** A debate among every agent given but `judge`. An agent that is not a function always gives that reply. */
async function panel(agents: Record<string, any>, settings: object = {}) {
  const heard: Record<string, any[]> = {};
  const entries = Object.entries(agents).map(([name, agent]) => {
    heard[name] = [];
    const use = (input: any, ctx: any) => {
      heard[name]!.push(input);
      return typeof agent === "function" ? agent(input, ctx) : agent;
    };
    return [name, { use }];
  });
  const members = Object.keys(agents).filter((name) => name !== "judge");
  const main = { mode: "debate", members, ...settings };
  const app = await start({ agents: { ...Object.fromEntries(entries), main } });
  return { heard, run: (input: unknown = "Q", options?: object) => app.run(input, options) as Promise<any> };
}

const broken = () => {
  throw new Error("out of order");
};

describe("rounds", () => {
  test("members answer at the same time", async () => {
    const everyone = gate<string>();
    let arrived = 0;
    const member = () => {
      if (++arrived === 3) everyone.open("A");
      return everyone;
    };
    const { run } = await panel({ x: member, y: member, z: member });
    expect(await run()).toMatchObject({ output: "A" });
  });

  test("agreement, however it is written, ends the debate", async () => {
    const { run, heard } = await panel({ x: "(B)", y: "B.", z: "So the answer is B" }, { rounds: 5 });
    expect(await run()).toMatchObject({ output: "B", details: { by: "agreement", rounds: 1, tie: false } });
    expect(heard).toEqual({ x: ["Q"], y: ["Q"], z: ["Q"] });
  });

  test("members see each other's replies without names, and the revised answers decide", async () => {
    const swayed = (input: any) => (input.round ? "1000" : "7");
    const { run, heard } = await panel({ x: "Sums. Answer: 1,000", y: swayed, z: "7" });
    const { output, details } = await run();
    expect(heard.y![1]).toEqual({ question: "Q", round: 2, own: "7", others: expect.any(Array) });
    expect(heard.y![1].others.toSorted()).toEqual(["7", "Sums. Answer: 1,000"]);
    expect(output).toBe("1000");
    expect(details.tally).toEqual([
      { answer: "1000", votes: 2, members: ["x", "y"] },
      { answer: "7", votes: 1, members: ["z"] },
    ]);
    expect(details.transcript).toHaveLength(6);
    expect(details.transcript[0]).toEqual({ round: 1, member: "x", reply: "Sums. Answer: 1,000", answer: "1000" });
  });

  test("the order of the others repeats for a question and seed, and favours nobody", async () => {
    const orders = async (seed: number) => {
      const { run, heard } = await panel({ w: "W", x: "X", y: "Y", z: "Z" }, { seed });
      for (let i = 0; i < 600; i++) await run(`question ${i}`);
      return heard.w!.filter((input) => input.round).map(({ others }) => others.join(""));
    };
    const first = await orders(0);
    expect(await orders(0)).toEqual(first);
    expect(await orders(1)).not.toEqual(first);
    for (const order of ["XYZ", "XZY", "YXZ", "YZX", "ZXY", "ZYX"]) {
      expect(first.filter((each) => each === order).length).toBeGreaterThan(70);
    }
  });

  test("early stopping leaves the rounds before the last whole", async () => {
    const listener = (input: any) => (input.others?.includes("C") ? "C" : "A");
    const { run, heard } = await panel({ x: listener, y: listener, z: "C" }, { earlyStop: true });
    expect(await run()).toMatchObject({ output: "C", details: { by: "majority" } });
    expect(heard.z).toEqual(["Q"]);
  });

  test("members get the history that the debate was given", async () => {
    const { run } = await panel({ x: (_: any, ctx: any) => ctx.history[0].content });
    expect(await run("Q", { history: [{ role: "user", content: "earlier" }] })).toMatchObject({ output: "earlier" });
  });

  test("an agent listed three times is asked three times, in a recorded run too", async () => {
    const samples = ["A", "B", "B"];
    const { run } = await panel({ x: () => samples.shift() }, { members: ["x", "x", "x"], rounds: 1 });
    expect(await run("Q", { record: true })).toMatchObject({ output: "B" });
  });
});

describe("abstention", () => {
  test("a member that fails or returns null is left out, and asked again", async () => {
    const { run, heard } = await panel({ w: broken, x: null, y: "A", z: "B" });
    const { output, details } = await run();
    expect([output, details.tie]).toEqual(["A", true]);
    expect(details.transcript[0]).toMatchObject({ member: "w", answer: null, error: { code: "PLUGIN_FAILED" } });
    expect(heard.y![1].others).toEqual(["B"]);
    expect(heard.w![1].own).toBeNull();
  });

  test("a member that hangs abstains when its time is up", async () => {
    const agents = { x: { use: () => new Promise(() => {}), timeout: 20 }, y: { use: () => "A" } };
    const app = await start({ agents: { ...agents, main: { mode: "debate", members: ["x", "y"] } } });
    expect(await app.run("Q")).toMatchObject({
      output: "A",
      details: { transcript: [{ error: { code: "TIMEOUT" } }, { answer: "A" }] },
    });
  });

  test("too few answers fail the debate with each cause, and keep the transcript", async () => {
    const { run } = await panel({ x: broken, y: null, z: "A" }, { quorum: 2 });
    const { error, details } = await run();
    expect(error.code).toBe("PLUGIN_FAILED");
    expect(error.message).toMatch(/1 of 3 members .* quorum of 2: x failed .*out of order.*; y gave no answer/);
    expect(details.transcript).toHaveLength(3);
  });

  const once = (answer: string) => (input: any) => (input.round ? broken() : answer);

  test.each([
    ["a minority", { x: once("A"), y: once("A"), z: "B" }, {}],
    ["a minority, with early stopping", { x: once("A"), y: "B", z: once("A") }, { earlyStop: true }],
    ["a tie", { x: "B", y: "A", z: once("A") }, {}],
    ["nobody", { x: once("B"), y: once("A"), z: once("A") }, {}],
    ["less than the quorum", { x: "A", y: once("A"), z: once("B") }, { quorum: 2, rounds: 3 }],
  ])("a later round that leaves %s is set aside", async (_, members, settings) => {
    const details = { by: "majority", tie: false, decidedIn: 1, tally: [{ votes: 2 }, { votes: 1 }] };
    expect(await (await panel(members, settings)).run()).toMatchObject({ output: "A", details });
  });

  test("a later round counts if those who dropped out could not have changed it", async () => {
    const { run } = await panel({ x: "A", y: (input: any) => (input.round ? "A" : "B"), z: once("B") });
    const { output, details } = await run();
    expect([output, details.decidedIn, details.tally]).toMatchObject(["A", undefined, [{ votes: 2 }]]);
  });

  test("the debate goes on from the round before one that was set aside", async () => {
    const flaky = (input: any) => (input.round === 2 ? broken() : input.others?.includes("B") ? "B" : "A");
    const { run } = await panel({ x: flaky, y: flaky, z: "B" }, { rounds: 3 });
    expect(await run()).toMatchObject({ output: "B", details: { by: "agreement", rounds: 3 } });
  });

  test("a lone survivor is not agreement", async () => {
    expect(await (await panel({ x: broken, y: "A" })).run()).toMatchObject({
      output: "A",
      details: { by: "majority" },
    });
  });

  test("a spent budget stops the debate instead of counting as an abstention", async () => {
    const spent = () => Promise.reject(new ConclaveError("BUDGET_EXCEEDED", "no tokens left"));
    const { run } = await panel({ x: "A", y: "A", z: spent });
    expect((await run()).error.code).toBe("BUDGET_EXCEEDED");
  });

  test("a debate that paused for approval continues without asking anyone twice", async () => {
    const asked: string[] = [];
    const use = (_: unknown, ctx: any) => (asked.push(ctx.name) && ctx.name === "x" ? "A" : "B");
    const main = { mode: "debate", members: ["z", "x", "y"], rounds: 1 };
    const app = await start({ agents: { x: { use }, y: { use }, z: { use, approval: true }, main } });
    const paused: any = await app.run("Q");
    expect([paused.error.code, ...asked]).toEqual(["PAUSED", "x", "y"]);
    expect(await app.runs.approve(paused.details.approvals[0].id)).toMatchObject({ output: "B" });
    expect(asked).toEqual(["x", "y", "z"]);
  });
});

test.each(["Capital?", { text: "Capital?" }])("a router as a member routes %j in every round", async (question) => {
  const agents = { paris: { use: () => "Paris" }, lyon: { use: () => "Lyon" } };
  const desk = { mode: "router", routes: { paris: { match: "^Capital" } } };
  const app = await start({ agents: { ...agents, desk, main: { mode: "debate", members: ["lyon", "desk"] } } });
  const { transcript }: any = (await app.run(question)).details;
  expect(transcript.map(({ answer }: any) => answer)).toEqual(["Lyon", "Paris", "Lyon", "Paris"]);
});

test("a letter with a full stop is a choice only if the question offers it", async () => {
  const names = await panel({ x: "J. Doe", y: "J. Smith", z: "The answer is J. Smith." });
  expect(await names.run("Who signed it?")).toMatchObject({ output: "J. Smith", details: { by: "majority" } });
  const choices = await panel({ x: "A", y: "B. Paris", z: "(B)" });
  expect(await choices.run("Which? A. Lyon B. Paris")).toMatchObject({ output: "B", details: { tie: false } });
});

describe("a judge", () => {
  const judged = (judge: unknown, z = "The answer is Lyon.") =>
    panel({ x: "Paris", y: "paris.", z, judge }, { rounds: 1, decide: { judge: "judge" } });
  const lyon = ({ candidates }: any) => candidates.find(({ answer }: any) => answer === "Lyon");

  test.each([
    ["by its id", (input: any) => `It is better argued. Answer: ${lyon(input).id}`],
    ["by its answer", "lyon"],
    ["in an object", (input: any) => ({ id: lyon(input).id })],
    ["in JSON text", (input: any) => JSON.stringify({ reason: "candidate 1 or candidate 2", winner: lyon(input).id })],
    ["by its number", (input: any) => `Answer: ${lyon(input).id.at(-1)}`],
    ["in a sentence", (input: any) => `Candidate 1, like candidate 2, has merit. I choose ${lyon(input).id}.`],
    ["on the last line", (input: any) => `Lyon is the one.\n\n**${lyon(input).id}**\n`],
  ])("is asked in both orders, and can overrule the vote, naming a candidate %s", async (_, judge) => {
    const { run, heard } = await judged(judge);
    expect(await run()).toMatchObject({ output: "Lyon", details: { by: "judge", tie: false } });
    const [first, second] = heard.judge!.map(({ candidates }) => candidates.map(({ answer }: any) => answer));
    expect(second).toEqual(first.toReversed());
    expect(lyon(heard.judge![0]).replies).toEqual(["The answer is Lyon."]);
  });

  test.each(["candidate 1", "candidate 2", "candidate 3", "Marseille", null])(
    "who always says %j leaves it to the vote, flagged as a tie",
    async (judge) => {
      const { run } = await judged(judge);
      expect(await run()).toMatchObject({ output: "Paris", details: { by: "majority", tie: true } });
    },
  );

  test.each(["ID is weaker than the other candidate here", "I would not choose ID", "The answer is ID or candidate 9"])(
    "who says %j has not chosen it",
    async (words) => {
      const { run } = await judged((input: any) => words.replace("ID", lyon(input).id));
      expect(await run()).toMatchObject({ output: "Paris", details: { tie: true } });
    },
  );

  test("who gives a number that is an answer means that answer", async () => {
    const { run } = await panel({ x: "1", y: "1", z: "2", judge: "Answer: 2" }, { decide: { judge: "judge" } });
    expect(await run()).toMatchObject({ output: "2", details: { by: "judge" } });
  });

  test("is not asked when the members agree", async () => {
    const { run, heard } = await judged("Lyon", "PARIS");
    expect([(await run()).output, heard.judge]).toEqual(["Paris", []]);
  });

  test("who fails fails the debate, which keeps its transcript", async () => {
    const { error, details } = await (await judged(broken)).run();
    expect(error.message).toContain("out of order");
    expect(details.transcript).toHaveLength(3);
  });
});

test.each([
  ["members: [alpha, betta]", /members\.1: .*did you mean "beta"/],
  ["members: [alpha, beta], weights: { alpah: 2 }", /weights\.alpah: is not a member; did you mean "alpha"/],
  ["members: [alpha, beta], weights: { alpha: -1 }", /weights\.alpha/],
  ["members: [alpha, beta], weights: { alpha: 2 }, decide: majority", /weights: have no effect/],
  ["members: [alpha, beta], decide: wieghted", /did you mean "weighted"/],
  ["members: [alpha, beta], quorum: 3", /quorum: cannot be met by 2 members/],
  ["members: [alpha], decide: { judge: beta }, earlyStop: true", /earlyStop: cannot be used with a judge/],
  ["members: [alpha], extract: '('", /extract: Invalid regular expression/],
  ["members: []", /members/],
])("{ %s } stops the start", async (settings, message) => {
  const member = "{ use: ./member.mjs, isolation: inline }";
  const yaml = `agents:\n  alpha: ${member}\n  beta: ${member}\n  main: { mode: debate, ${settings} }`;
  await expect(startProject({ "conclave.yaml": yaml, "member.mjs": "export default () => 1" })).rejects.toThrow(
    message,
  );
});
