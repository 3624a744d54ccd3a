import { NatsConnection } from "../../config/nats.js";
import { ConclaveError } from "../../protocol/errors.js";
import { type ConnectionSettings, openConnection } from "../../protocol/nats/connection.js";
import { JetStream } from "../../protocol/nats/jetstream.js";
import { Subjects, token } from "../../protocol/nats/subjects.js";
import type { Log } from "../../protocol/plugin/context.js";
import { definePlugin } from "../../protocol/plugin/plugin.js";
import type { Space, Stored } from "../../protocol/plugin/store.js";
import { type OpenStore, provideStore, storeFailure } from "../stores/backend.js";
import { checkFormat, contentOf, type Entry } from "../stores/entry.js";
import { Lister } from "./lister.js";
import { Records } from "./records.js";
import { natsIndexes } from "./search.js";

const FORMAT = 1;
/** The server drops a client whose subject line passes 4 KB, and a segment takes at most 65 bytes of it. */
const MAX_DEPTH = 48;
/** An older server compares a wildcard with every subject of the stream, and each turn lists a few spaces by wildcard. */
const INDEXES_SUBJECTS = "2.10.17";

const stored = ({ key, json, revision }: Entry): Stored => ({ key, value: JSON.parse(json), revision });

async function openRecords(js: JetStream, namespace: string): Promise<Records> {
  const root = new Subjects(namespace).store;
  const { name, description } = await js.stream("store", {
    description: `Conclave store, format ${FORMAT}`,
    subjects: [`${root}.>`],
    max_msgs_per_subject: 1,
  });
  checkFormat(Number(description?.match(/\d+$/)?.[0] ?? FORMAT), FORMAT, `the stream ${name}`);
  return new Records(js, name, root);
}

function warnIfOld(version: string, log: Log): void {
  if (version.localeCompare(INDEXES_SUBJECTS, "en", { numeric: true }) >= 0) return;
  const fix = `upgrade it to ${INDEXES_SUBJECTS} or newer, or use the postgres store`;
  log.warn(`on NATS ${version}, each run gets slower as the store grows; ${fix}`);
}

export async function openNatsStore(settings: ConnectionSettings, dir = ".", log?: Log): Promise<OpenStore> {
  const nc = await openConnection(settings, dir, "conclave store");
  const records = await JetStream.on(nc, settings)
    .then((js) => openRecords(js, settings.namespace))
    .catch(async (error) => {
      await nc.close();
      throw storeFailure("nats", error);
    });
  if (log && nc.info) warnIfOld(nc.info.version, log);

  const lister = new Lister(records);
  const indexes = natsIndexes(records, lister);
  const underWay = new Set<Promise<unknown>>();
  async function guarded<T>(space: Space, work: (space: Space) => Promise<T>): Promise<T> {
    if (space.length > MAX_DEPTH) throw new ConclaveError("INVALID_INPUT", `a space has at most ${MAX_DEPTH} segments`);
    const working = work([...space]);
    underWay.add(working);
    try {
      return await working;
    } catch (error) {
      throw storeFailure("nats", error);
    } finally {
      underWay.delete(working);
    }
  }

  async function get(space: Space, key: string): Promise<Stored | null> {
    for (let torn = 0; ; ) {
      const message = await records.last(records.subject(space, "=", token(key)));
      const entry = message && (await records.read(message));
      // A record whose parts are missing has just been replaced, or else its space is being cleared.
      if (!message || entry || message.seq === torn) return entry && stored(entry);
      torn = message.seq;
    }
  }

  return {
    reach: async () => "shared",
    isOrdered: async () => true,
    get: (at, key) => guarded(at, (space) => get(space, key)),
    put: (at, key, value, options) =>
      guarded(at, (space) => records.write({ space, key, ...contentOf(value, options) }, options?.ifRevision)),
    list: (at, options) =>
      guarded(at, async (space) => (await lister.list(records.subject(space, "=", "*"), options)).map(stored)),
    delete: (at, key, options) =>
      guarded(at, (space) => records.remove(records.subject(space, "=", token(key)), options?.ifRevision)),
    clear: (at) =>
      guarded(at, async (space) => {
        await records.purge(records.subject(space, ">"));
        indexes.forget(space);
      }),
    search: (at, query) => guarded(at, (space) => indexes.search(space, query)),
    async close() {
      await Promise.allSettled(underWay);
      await nc.close();
    },
  };
}

export default definePlugin({
  description: "Keeps records in a JetStream stream, shared by every process that reaches the server",
  config: NatsConnection.refine(({ url }) => url, { path: ["url"], message: "is required, unless nats is set" }),
  async setup(ctx) {
    provideStore(ctx, await openNatsStore(ctx.config, ctx.dir, ctx.log));
  },
});
