import { expect, test } from "vitest";
import { clientOf, keyOf, requestIds } from "../../dist/protocol/nats/request-ids.js";

test("an id names its client", () => {
  for (const client of [0, 8, 999, 1000, 12_345]) expect(clientOf(requestIds(client)())).toBe(client);
});

test("no two ids have the same key, whoever made them", () => {
  const own = [0, 1, 999, 1000].map(requestIds).flatMap((next) => [next(), next()]);
  const alike = ["1", "01", "0-1", "000_000000000001", "0000-00000000001", "000-00000000000a", "000-00000000001 ", ""];
  const largest = ["999-999999999998", "999-999999999999", "000-1000000000000"];
  const ids = [...own, ...alike, ...largest];
  expect(new Set(ids.map(keyOf)).size).toBe(ids.length);
});
