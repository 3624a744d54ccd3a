import { expect, test } from "vitest";
import { echo, pipeline } from "./support.js";

const stage = (id, settings = {}) => ({ id, agent: "echo", ...settings });

test.each([
  [[], "stages: must list at least one stage"],
  [["ecko"], 'stages.0: there is no plugin or agent "ecko"; did you mean "echo"?'],
  [[stage("a", { need: [] })], 'stages.0.need: unknown key; did you mean "needs"?'],
  [
    [stage("draft"), stage("b", { needs: ["darft"] })],
    'stages.1.needs.0: there is no stage "darft"; did you mean "draft"?',
  ],
  [[stage("a"), stage("a")], 'stages.1.id: stage 0 already has the id "a"'],
  [[stage("a"), stage("b", { needs: ["a", "a"] })], 'stages.1.needs.1: "a" is listed twice'],
  [["echo", "echo", stage("c", { needs: "echo" })], 'stages.2.needs: several stages are called "echo"'],
  [
    [stage("a", { needs: "c" }), stage("b"), stage("c")],
    "stages.0.needs: stages wait for each other: a -> c -> b -> a",
  ],
  [[stage("a", { input: "{{ a.x }}" })], "stages.0.input: stages wait for each other: a -> a"],
  [
    [stage("a", { input: { x: "{{ inptu.x }}" } })],
    'stages.0.input.x: there is no stage "inptu"; did you mean "input"?',
  ],
  [[stage("a", { input: "{{ item }}" })], 'stages.0.input: "item" is known only in'],
  [[stage("input"), stage("b", { input: "{{ input }}" })], 'stages.1.input: "input" is also a stage'],
  [[stage("a", { input: { "{ input.x }": null } })], 'stages.0.input: needs quotes: "{{ input.x }}"'],
  [[stage("a", { when: { input: { gtee: 1 } } })], 'did you mean "gte"?'],
  [[stage("a", { when: "input.score > 5" })], "stages.0.when: is not a path"],
  [[stage("a", { input: "{{ input.name | upper }}" })], "stages.0.input: is not a path"],
  [[stage("a", { when: "{{ input.a }} == {{ input.b }}" })], "stages.0.when: is not a path"],
  [[stage("a", { retry: -1 })], "stages.0.retry:"],
  [[stage("a", { retry: 1.5 })], "stages.0.retry:"],
  [[stage("a", { when: 3 })], "stages.0.when: must be a path, or a map"],
  [[stage("a", { concurrency: 2 })], "stages.0.concurrency: applies only to a stage that has each"],
  [[stage("a", { onError: "skp" })], 'stages.0.onError: must be one of fail, skip; did you mean "skip"?'],
  [[stage("a", { onError: { fallback: "nobody" } })], "stages.0.onError.fallback: there is no plugin"],
])("%j stops the start", async (stages, message) => {
  await expect(pipeline(stages, { echo })).rejects.toMatchObject({
    code: "INVALID_CONFIG",
    message: expect.stringContaining(message),
  });
});

test("problems of several kinds are told at once", async () => {
  const stages = [
    "ecko",
    stage("b", { needs: "zzz", retyr: 1 }),
    stage("c", { timeout: "soon" }),
    null,
    stage("e", { needs: 7 }),
    stage("f", { needs: "e" }),
  ];
  const { message } = await pipeline(stages, { echo }).catch((error) => error);
  for (const place of [
    "stages.0:",
    "stages.1.needs:",
    "stages.1.retyr:",
    "stages.2.timeout:",
    "stages.3:",
    "stages.4.needs:",
  ]) {
    expect(message).toContain(place);
  }
  expect(message).not.toContain("stages.5");
});
