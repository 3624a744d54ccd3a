import fc from "fast-check";
import { expect, test } from "vitest";
import { Call } from "#protocol/call/call.js";
import { pathOf } from "#protocol/call/lineage.js";
import { ConclaveError, ERROR_CODES } from "#protocol/errors.js";
import { callOf, requestOf, responseOf } from "#protocol/nats/envelope.js";
import { Message } from "#protocol/wire/message.js";

const text = fc.string({ unit: "binary", minLength: 1 });
const maybe = <T>(arbitrary: fc.Arbitrary<T>) => fc.option(arbitrary, { nil: undefined });
const json = fc.jsonValue().map((value) => JSON.parse(JSON.stringify(value)));
const travel = (message: unknown): any => Message.parse(JSON.parse(JSON.stringify(message)));
const ignore = () => {};

test("a call and its answer mean the same after a trip through the envelope", () => {
  const calls = fc.record({
    run: fc.record({ id: text, conversation: maybe(text), user: maybe(text) }),
    path: fc.array(text, { minLength: 1, maxLength: 5 }),
    timeout: maybe(fc.integer({ min: 60_000, max: 1e9 })),
    operation: maybe(fc.record({ kind: fc.constant("service" as const), name: text, method: text })),
    history: maybe(
      fc.array(fc.record({ role: fc.constantFrom("user" as const, "assistant" as const), content: text })),
    ),
    failure: maybe(fc.record({ code: fc.constantFrom(...ERROR_CODES), message: text })),
    payload: json,
  });
  fc.assert(
    fc.property(calls, ({ run, path, timeout, operation, history, failure, payload }) => {
      const below = (parent: any, to: string) =>
        new Call({ run, parent, from: parent?.to ?? "", to, operation, history }, ignore);
      const near = path.reduce<any>(below, undefined);
      if (timeout) near.clock.limit(timeout);

      const request = travel(requestOf(near, payload, "1", "front"));
      const far = callOf(request, { onSpend: ignore, onWait: ignore }, ignore);
      expect([far.run, pathOf(far), far.from, far.request.operation, far.request.history, request.payload]).toEqual([
        expect.objectContaining(run),
        path,
        near.from,
        operation,
        history,
        payload,
      ]);
      expect(
        far.clock.deadline === near.clock.deadline || Math.abs(far.clock.deadline - near.clock.deadline) < 30_000,
      ).toBe(true);

      if (failure) far.reject(new ConclaveError(failure.code, failure.message));
      else far.resolve(payload);
      const { replyTo, error, payload: output } = travel(responseOf(far, request, 0));
      expect([replyTo, error, output]).toEqual(["1", failure, failure ? undefined : payload]);
    }),
    { seed: 4, numRuns: 200 },
  );
});

test("any other JSON is refused, and never throws", () => {
  fc.assert(
    fc.property(json, (value) => !Message.safeParse(value).success),
    { seed: 5, numRuns: 200 },
  );
});
