import { fork } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { describe, expect, it, onTestFinished } from "vitest";
import { open } from "./open.mjs";

async function startWriter(target: object, job: string) {
  const child = fork(new URL("writer.mjs", import.meta.url), [JSON.stringify(target), job], {
    stdio: ["ignore", "pipe", "inherit", "ipc"],
    execArgv: [],
  });
  onTestFinished(() => void child.kill("SIGKILL"));
  const exited = once(child, "exit");
  await once(child, "message");
  return { child, exited };
}

/** What a durable store must do across real processes. `fresh` describes a store that does not exist yet. */
export function processConformance(name: string, fresh: () => object): void {
  describe(`the ${name} store, across processes`, () => {
    it("loses no update when several processes create it at once and race on one record", async () => {
      const target = fresh();
      const writers = await Promise.all([1, 2, 3, 4].map(() => startWriter(target, "count")));
      for (const { child } of writers) child.send("go");
      for (const { exited } of writers) expect(await exited).toEqual([0, null]);
      const store = await open(target);
      onTestFinished(() => store.close());
      expect((await store.get(["shared"], "counter")).value.count).toBe(4 * 40);
    });

    it("keeps every acknowledged write when its writers are killed", async () => {
      const target = fresh();
      const acknowledged: { key: string; revision: number }[] = [];
      const killAfter = async (writes: number) => {
        const { child, exited } = await startWriter(target, `writer ${writes}`);
        child.send("go");
        let seen = 0;
        for await (const line of createInterface(child.stdout!)) {
          acknowledged.push(JSON.parse(line));
          if (++seen === writes) child.kill("SIGKILL");
        }
        expect(await exited).toEqual([null, "SIGKILL"]);
      };
      await Promise.all([3, 35, 80].map(killAfter));

      const store = await open(target);
      onTestFinished(() => store.close());
      const records: any[] = await store.list(["journal"]);
      expect(records.map(({ key, revision }) => ({ key, revision }))).toEqual(expect.arrayContaining(acknowledged));
      expect(records.every(({ key, value }) => value.key === key && value.filler.length === 30_000)).toBe(true);
      expect(await store.put(["journal"], "next", 1)).toBeGreaterThan(records.at(-1).revision);
    });
  });
}
