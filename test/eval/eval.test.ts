import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { cli, project, spawnCli, start } from "../support.js";
import { evaluate, inline, jsonl } from "./support.js";

const solo = (code: string, rows: string) =>
  project({ "conclave.yaml": `agents:\n  main: ${inline("main")}`, "main.mjs": `export default ${code}`, rows });

describe("any agent", () => {
  const ECHO = `(text, ctx) => {
    if (text === "boom") throw new Error("it broke");
    ctx.addUsage({ inputTokens: 3, outputTokens: 2 });
    return text;
  }`;
  const ROWS = 'q,a\nThe answer is (B).,B\n"1,000",1000\nC,D\nboom,boom\nsame,same\n';

  test("is scored by its normalised output, and a failure counts as wrong", async () => {
    const { code, json } = await evaluate(solo(ECHO, ROWS), "--field q --expect a --json");
    expect(json).toMatchObject({ total: 5, correct: 3, accuracy: 0.6, failed: 1, calls: 0 });
    expect(json.usage).toEqual({ inputTokens: 12, outputTokens: 8 });
    expect(json.mistakes).toMatchObject([
      { line: 5, error: { code: "PLUGIN_FAILED" } },
      { line: 4, input: "C", expected: "D", got: "C" },
    ]);
    expect(code).toBe(1);
  });

  test.each([
    ["--min 60%", 0],
    ["--min 0.61", 1],
    ["--min 0.21 --exact", 1],
    ["--min 60", 2],
  ])("%s exits with %i", async (args, code) => {
    expect((await evaluate(solo(ECHO, ROWS), `--field q --expect a ${args}`)).code).toBe(code);
  });

  test("gets the whole row without the expected column, and an object is compared by its content", async () => {
    const dir = solo("(row) => row", 'x,y,Want\n1,2,"{""y"":""2"",""x"":""1""}"\n');
    expect(await evaluate(dir, "--expect want --json")).toMatchObject({ code: 0, json: { correct: 1 } });
  });

  test("an expected cell with working is met by the answer after its ####", async () => {
    const rows = 'q,a\nThe answer is 18.,"16 - 7 = 9 eggs\n9 * 2 = 18\n#### 18"\n9,"9 * 2\n#### 18"\n';
    expect((await evaluate(solo(ECHO, rows), "--field q --expect a --json")).json).toMatchObject({
      total: 2,
      correct: 1,
      mistakes: [{ got: "9" }],
    });
  });

  test("rows may be a JSON object with one list", async () => {
    const rows = JSON.stringify(
      {
        name: "sums",
        examples: [
          { q: 1, a: 1 },
          { q: 2, a: 3 },
        ],
      },
      null,
      2,
    );
    expect((await evaluate(solo(ECHO, rows), "--field q --expect a --json")).json).toMatchObject({
      total: 2,
      correct: 1,
    });
  });

  test("two names with the same initial are not the same answer", async () => {
    const { json } = await evaluate(
      solo(ECHO, "q,a\nJ. Doe,J. Smith\nj. doe.,J. Doe\n"),
      "--field q --expect a --json",
    );
    expect(json).toMatchObject({ correct: 1, mistakes: [{ line: 2 }] });
  });

  test("a row that cannot be read counts as a failure, and names its line", async () => {
    const { json } = await evaluate(solo(ECHO, '{"q":1,"a":1}\n{"q":\n{"q":2}\n'), "--field q --expect a --json");
    expect(json).toMatchObject({ total: 3, correct: 1, failed: 2, mistakes: [{ line: 2 }, { line: 3 }] });
  });

  test("no more rows run at once than --concurrency allows", async () => {
    const code =
      "async () => { const n = (globalThis.n = (globalThis.n ?? 0) + 1); await 0; globalThis.n--; return n; }";
    const { json } = await evaluate(solo(code, `q,a\n${"x,0\n".repeat(12)}`), "--expect a --concurrency 3 --json");
    expect(Math.max(...json.mistakes.map(({ got }: any) => got))).toBe(3);
  });

  test.each([
    ["--field q --expect answr", "q,answer\n1,1", /answr.*did you mean "answer"/s],
    ["--expect a --agent mian", ROWS, /did you mean "main"/],
    ["--expect a --fit rows", ROWS, /--fit learns the weights of a debate/],
    ["--expect a --report rows", ROWS, /cannot write the report to rows: it is one of the inputs/],
    ["--field q", ROWS, /--expect, or give a --scorer/],
    ["--expect a --scorer contians", ROWS, /did you mean "contains"/],
    ['--expect a --scorer number:{"tolerence":1}', ROWS, /tolerence.*did you mean "tolerance"/],
    ["--expect a --baseline rows", ROWS, /line 1 is not a row that --out wrote/],
    ["--expect a", "q,a\n", /no rows/],
  ])("%s is refused before any call", async (args, rows, message) => {
    const { code, stdout, stderr } = await evaluate(solo("() => console.log('called')", rows), args);
    expect([code, stdout]).toEqual([2, ""]);
    expect(stderr).toMatch(message);
  });

  test("Ctrl-C gives no score, rather than one with the rest counted as wrong", async () => {
    const code = "(_, ctx) => new Promise((done) => { console.error('started'); ctx.onAbort(done); })";
    const { child, exited, printed } = spawnCli(["eval", "rows", "--expect", "a"], { cwd: solo(code, ROWS) });
    await printed(/started/);
    child.kill("SIGINT");
    expect(await exited).toMatchObject({ code: 1, stdout: "", stderr: expect.stringContaining("no score") });
  });

  test("rows of one conversation run in order, and nothing is left in the store", async () => {
    const code = `async (word, ctx) => {
      const [store, space] = [ctx.service("store"), ["users", "", ctx.conversation, "main"]];
      const said = ((await store.get(space, "said"))?.value ?? "") + word;
      await store.put(space, "said", said, { text: "remembered" });
      return said;
    }`;
    const dir = solo(code, "talk,q,a\n1,a,a\n2,x,x\n1,b,ab\n2,y,xy\n1,c,abc\n");
    const { json } = await evaluate(dir, "--field q --expect a --conversation-field talk --json");
    expect(json).toMatchObject({ correct: 5, calls: 0 });

    const app = await start(join(dir, "conclave.yaml"), { defaultStore: "sqlite" });
    const remembered = async () => (await app.store()).search(["users"], { text: "remembered", limit: 9 });
    expect(await remembered()).toEqual([]);
    await app.run("a", { conversation: "1", runId: "real" });
    expect(await remembered()).toHaveLength(1);
    const { stdout } = await cli(["runs", "--json"], { cwd: dir });
    expect(stdout.match(/"id":"[^"]*"/g)).toEqual(['"id":"real"']);
  });

  test("users' text stays text on the terminal and in the report", async () => {
    const hostile = "<img src=x onerror=alert(1)>\u001b[2J";
    const dir = solo(ECHO, jsonl([{ q: hostile, a: "</td><h1>big" }]));
    const { stdout } = await evaluate(dir, "--field q --expect a --report out/report.html");
    expect(stdout).toContain("<img src=x");
    expect(stdout).not.toContain("\u001b");
    const page = readFileSync(join(dir, "out/report.html"), "utf8");
    expect(page).toContain("img src=x");
    expect(page).not.toMatch(/<img|<h1>big/);
  });
});

describe("a debate", () => {
  // Two members copy each other and are right on 4 rows in 10; the expert is right on 9.
  const rows = (from: number) =>
    Array.from({ length: 100 }, (_, i) => {
      const echo = i % 10 < 4 ? "A" : "B";
      return { id: from + i, gold: "A", votes: { one: echo, two: echo, expert: i % 10 === 0 ? "C" : "A" } };
    });
  const debate = (settings: string, fitted = rows(100)) =>
    project({
      "conclave.yaml": `agents:
        main: { mode: debate, members: [one, two, expert], ${settings} }
        one: ${inline("member")}
        two: ${inline("member")}
        expert: ${inline("member")}`,
      "member.mjs": `export default (input, ctx) =>
        input.round && input.question.id % 2 ? input.question.votes.expert : input.own ?? input.votes[ctx.name]`,
      rows: jsonl(rows(0)),
      fitted: jsonl(fitted),
    });

  test("is set beside each member's first answers and their plain vote", async () => {
    const { json } = await evaluate(debate("rounds: 2"), "--expect gold --json");
    expect(json).toMatchObject({ correct: 70, calls: 300 + 70 * 3 });
    expect(json.debate).toMatchObject({
      members: [{ name: "one", correct: 40 }, { correct: 40 }, { name: "expert", correct: 90 }],
      vote: { correct: 40 },
      versusVote: { gained: 30, lost: 0 },
      versusBest: { name: "expert", gained: 10, lost: 30 },
      extraCalls: 0,
    });
  });

  const withMember = (code: string, settings = "", members = "one, two, shaky") =>
    project({
      "conclave.yaml": `agents:
        main: { mode: debate, members: [${members}], rounds: 1, ${settings} }
        front: { mode: pipeline, stages: [main] }
        seldom: { mode: router, routes: { main: { match: "1" } }, fallback: one }
        held: { use: ./member.mjs, isolation: inline, approval: true }
        one: ${inline("member")}
        two: ${inline("member")}
        shaky: ${inline("shaky")}`,
      "member.mjs": `export default () => "A"`,
      "shaky.mjs": `let calls = 0;
        export default (q) => { if (${code}) throw new Error("bad key"); return q === "1" ? null : "A"; }`,
      rows: jsonl(["1", "2", "3", "4"].map((q) => ({ q, gold: "A" }))),
    });

  test.each([
    ["--min 0.9", ""],
    ["--no-compare", ""],
    ["--scorer contains", ""],
    ["--agent front", ""],
    ["--min 0.9", "earlyStop: true"],
  ])("does not pass if every call to a member fails: %s %s", async (flags, settings) => {
    const cwd = withMember("true", settings);
    const { code, json } = await evaluate(cwd, `--field q --expect gold --out all.jsonl --json ${flags}`);
    const problems = [expect.stringMatching(/member "shaky" failed on 4 of its 4 calls: .*bad key/)];
    expect([code, json]).toMatchObject([1, { correct: 4, problems }]);
    expect((await evaluate(cwd, "--rescore --json", "all.jsonl")).json).toMatchObject({ problems });
  });

  test.each([
    ["q > 2", /^The member "shaky" gave no answer to 1 and failed on 2 of its 4 calls: .*bad key$/],
    ["false", /^The member "shaky" gave no answer to 1 of its 4 calls\.$/],
  ])("passes if a member answers some calls, and says so in one line: %s", async (fails, line) => {
    const { code, stdout } = await evaluate(withMember(fails), "--field q --expect gold");
    expect([code, stdout.match(/^.*shaky.*(failed|no answer).*/gm)]).toEqual([0, [expect.stringMatching(line)]]);
  });

  test.each([
    ["fails on the one row that reaches it", () => withMember("true"), "--agent seldom --scorer contains"],
    ["fails in one of its seats", () => withMember("calls++ % 2", "", "one, shaky, shaky"), "--concurrency 1"],
    ["was skipped, and would wait for approval", () => withMember("false", "earlyStop: true", "one, two, held"), ""],
  ])("passes if a member %s", async (_, folder, flags) => {
    const { code, json } = await evaluate(folder(), `--field q --expect gold --min 0.9 --json ${flags}`.trim());
    expect([code, json]).toMatchObject([0, { correct: 4, problems: [] }]);
  });

  test("--fit learns whom to trust, saves calls, and counts the comparison's calls apart", async () => {
    const { json, stderr } = await evaluate(debate("rounds: 1, decide: majority"), "--expect gold --fit fitted --json");
    expect(json).toMatchObject({ correct: 90, calls: 100, fit: { rows: 100, disputes: 70, overlap: 0, calls: 300 } });
    expect(json.debate).toMatchObject({ vote: { correct: 40 }, extraCalls: 200 });
    expect(stderr).toBe("");
  });

  test("the printed weights, pasted into the config, give the same score", async () => {
    const { stdout } = await evaluate(debate("rounds: 1"), "--expect gold --fit fitted");
    const pasted = JSON.stringify(parse(stdout.slice(stdout.indexOf("# To keep")))).slice(1, -1);
    const { json } = await evaluate(debate(`rounds: 1, ${pasted}`), "--expect gold --no-compare --json");
    expect([json.correct, json.calls, json.debate]).toEqual([90, 100, undefined]);
  });

  test("fitting on scored rows, or on rows without a dispute, is called out", async () => {
    const { json, stderr } = await evaluate(
      debate("rounds: 1", rows(0).slice(1, 4)),
      "--expect gold --fit fitted --json",
    );
    expect(json.fit.weights).toEqual({ one: 0.5, two: 0.5, expert: 0.5 });
    expect(stderr).toMatch(/3 of the 100 scored rows were also fitted on.*same weight/s);
  });
});

describe("a router", () => {
  const router = (rows: string) =>
    project({
      "conclave.yaml": `agents:
        main:
          mode: router
          fallback: human
          routes:
            billing: { match: ["^/pay"], examples: [refund my payment, the invoice is wrong, I was charged twice] }
            shipping: { examples: [where is my parcel, the delivery is late, track my package] }
        billing: ${inline("desk")}
        shipping: ${inline("desk")}
        human: ${inline("desk")}`,
      "desk.mjs": "export default () => 'done'",
      rows,
    });

  test("is scored by its label, and a blank label or the fallback's name expects the fallback", async () => {
    const rows = "text,label\n/pay,billing\nwhere is my parcel,shipping\nrefund my payment,shipping\nzzz,\nqqq,human\n";
    const { json } = await evaluate(router(rows), "--field text --expect label --json");
    expect(json).toMatchObject({ total: 5, correct: 4, calls: 5 });
    expect(json.router.confusions).toEqual([{ expected: "shipping", got: "billing", rows: 1 }]);
    expect(json.router.deciders).toContainEqual({ by: "fallback", rows: 2, accuracy: 1 });
  });

  test("the suggested threshold, once set, leaves the classifier the promised rows", async () => {
    const rows =
      "text,label\nwhere is my parcel,shipping\nrefund my payment,billing\nis wrong late twice,none\nzzz,none\n";
    const dir = router(rows);
    const { suggested } = (await evaluate(dir, "--field text --expect label --json")).json.router;
    expect(suggested).toMatchObject({ coverage: 0.5, accuracy: 1 });
    const config = join(dir, "conclave.yaml");
    const setting = `threshold: ${suggested.threshold}\n          fallback:`;
    writeFileSync(config, readFileSync(config, "utf8").replace("fallback:", setting));
    const { deciders } = (await evaluate(dir, "--field text --expect label --json")).json.router;
    expect(deciders).toContainEqual({ by: "classifier", rows: 2, accuracy: 1 });
  });
});

test("a router's label is right in any letter case, as it is among its examples", async () => {
  const cwd = project({
    "conclave.yaml": `agents:
      main: { mode: router, routes: { billing: { examples: [my refund] }, Shipping: { examples: [my parcel] } } }
      billing: ${inline("desk")}
      Shipping: ${inline("desk")}`,
    "desk.mjs": "export default () => 1",
    rows: "q,a\nrefund,Billing\nparcel,shipping\n",
  });
  const { json } = await evaluate(cwd, "--field q --expect a --json");
  expect(json).toMatchObject({ correct: 2, router: { suggested: { coverage: 1 } } });
});
