import { jetstreamManager } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";
import { afterAll, describe, expect, it, onTestFinished } from "vitest";
import { openNatsStore } from "#plugins/nats/store.js";
import { storeConformance } from "../stores/conformance.js";
import { until } from "../support.js";
import { startNats } from "./server.js";

const server = await startNats();
afterAll(() => server.stop());

const shared = { ...server.fresh(), maxOutage: 30_000 };
storeConformance("nats", "shared", () => openNatsStore(shared));

describe("the nats store", () => {
  async function open(at = server) {
    const settings = { ...at.fresh(), maxOutage: 30_000 };
    const [store, nc] = [await openNatsStore(settings), await connect({ servers: at.url })];
    onTestFinished(() => void Promise.all([store.close(), nc.close()]));
    const { streams } = await jetstreamManager(nc);
    return { store, nc, settings, streams, stream: `conclave_${settings.namespace}_store` };
  }

  it("leaves no part of a large record behind when it is replaced, refused or deleted", async () => {
    const { store, streams, stream } = await open();
    const large = "x".repeat(1_500_000);
    await store.put([], "replaced", large);
    await store.put([], "replaced", 1);
    expect(await store.put([], "replaced", large, { ifRevision: 0 })).toBeNull();
    await store.put([], "deleted", large);
    await store.delete([], "deleted");
    expect((await streams.info(stream)).state.messages).toBe(1);
  });

  it("pages through a space that is scattered among others", async () => {
    const { store } = await open();
    const wanted = [...Array(400).keys()].filter((n) => n % 7 === 0 || (n > 100 && n < 140));
    for (let n = 0; n < 400; n++) await store.put([wanted.includes(n) ? "a" : "b"], `k${n}`, n);
    const values = (records: any[]) => records.map(({ value }) => value);
    expect(values(await store.list(["a"]))).toEqual(wanted);
    const backwards: any[] = [];
    while (backwards.length < wanted.length) {
      backwards.push(...(await store.list(["a"], { newestFirst: true, limit: 25, after: backwards.at(-1)?.revision })));
    }
    expect(values(backwards)).toEqual(wanted.toReversed());
  });

  it("gives long pages whole and in order where a space's records thin out and crowd again", async () => {
    const { store, nc, stream } = await open();
    const isWanted = (n) => (n < 400 ? n % 2 === 0 : n < 2000 ? n % 40 === 0 : true);
    const all = [...Array(3000).keys()];
    await Promise.all(all.map((n) => store.put([isWanted(n) ? "a" : "b"], `k${n}`, n)));
    const wanted = all.filter(isWanted);
    for (const limit of [65, 100, 230, 1000, 5000]) {
      const pages = [await store.list(["a"], { limit, after: 0 })];
      while (pages.at(-1)!.length === limit) {
        pages.push(await store.list(["a"], { limit, after: pages.at(-1)!.at(-1)!.revision }));
      }
      expect(pages.flat().map(({ value }) => value)).toEqual(wanted);
      expect(pages).toHaveLength(Math.floor(wanted.length / limit) + 1);
    }

    // Readers that share a page ask out of order, and read little past its end.
    const asked: number[] = [];
    nc.subscribe(`$JS.API.STREAM.MSG.GET.${stream}`, { callback: (_, message) => void asked.push(message.json().seq) });
    await nc.flush();
    await store.list(["a"], { limit: 200, after: 2000 });
    await nc.flush();
    expect(asked.length).toBeLessThan(250);
    expect(asked).not.toEqual(asked.toSorted((a, b) => a - b));
  });

  it("lists a small space without making the server search the stream", async () => {
    const { store, nc, stream } = await open();
    for (const key of "abc") await store.put(["few"], key, key);
    const requests: object[] = [];
    nc.subscribe(`$JS.API.STREAM.MSG.GET.${stream}`, { callback: (_, message) => void requests.push(message.json()) });
    await nc.flush();
    expect(await store.list(["few"], { newestFirst: true, limit: 2 })).toMatchObject([{ key: "c" }, { key: "b" }]);
    await nc.flush();
    expect(requests).toEqual(Array(3).fill({ last_by_subj: expect.any(String) }));
  });

  it.each([10, 2100])("lists each of %i records once and in order while they are rewritten", async (count) => {
    const { store } = await open();
    const keys = Array.from({ length: count }, (_, n) => `k${n}`);
    await Promise.all(keys.map((key) => store.put(["busy"], key, 0)));
    let isDone = false;
    const writing = (async () => {
      for (let n = 0; n < 200; n++) await store.put(["busy"], keys[n % count]!, n);
      isDone = true;
    })();
    while (!isDone) {
      const listed = await store.list(["busy"]);
      expect(listed.map(({ key }) => key).sort()).toEqual(keys.toSorted());
      expect(listed).toEqual(listed.toSorted((a, b) => a.revision - b.revision));
    }
    await writing;
  });

  it("warns of a server that lists slowly, and of no other", async () => {
    const nc = await connect({ servers: server.url });
    const [, minor, patch] = nc.info!.version.split(".").map(Number);
    await nc.close();
    const warnings: string[] = [];
    const log: any = { warn: (text: string) => warnings.push(text) };
    await (await openNatsStore(shared, ".", log)).close();
    const isOld = minor! < 10 || (minor === 10 && patch! < 17);
    expect(warnings).toEqual(isOld ? [expect.stringMatching(/gets slower.*upgrade it to 2.10.17/)] : []);
  });

  it("refuses a newer format", async () => {
    const { settings, streams, stream } = await open();
    await streams.update(stream, { description: "Conclave store, format 2" });
    await expect(openNatsStore(settings)).rejects.toThrow(/store format 2.*upgrade Conclave/);
  });

  it("sends nothing more once the server has been away for maxOutage, until it is back", async () => {
    const own = await startNats();
    onTestFinished(() => own.stop());
    const store = await openNatsStore({ ...own.fresh(), maxOutage: 200 });
    onTestFinished(() => store.close());
    await own.kill();
    await expect(store.get([], "k")).rejects.toThrow(/nats.maxOutage/);
    // A request that had been tried would be its cause.
    await expect(store.get([], "k")).rejects.not.toHaveProperty("cause");
    await own.start();
    await until(() => store.put([], "k", 1));
  });

  it("counts every update once across a kill of the server", async () => {
    const own = await startNats();
    onTestFinished(() => own.stop());
    const { store } = await open(own);
    let restarted: Promise<void> | undefined;
    const count = async (key: string) => {
      for (let n = 0, revision = 0; n < 100; n++) {
        if (n === 30) restarted ??= own.kill().then(own.start);
        revision = (await store.put(["counters"], key, n + 1, { ifRevision: revision }))!;
        expect(revision).toBeGreaterThan(0);
      }
    };
    await Promise.all([..."abcdefgh"].map(count));
    await restarted;
    expect((await store.list(["counters"])).map(({ value }) => value)).toEqual(Array(8).fill(100));
  });
});
