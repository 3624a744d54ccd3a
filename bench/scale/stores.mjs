// The store of the rows that name one. A server is this process's child, so its CPU time is counted too.
import { startNats } from "../nats.mjs";
import { startPostgres } from "../postgres.mjs";

export const STORES = {
  sqlite: async () => ({ store: "sqlite", stop() {} }),
  async postgres() {
    const { postgresUrl, stop } = await startPostgres();
    return { store: { use: "postgres", config: { url: postgresUrl } }, stop };
  },
  async nats(dir) {
    const { natsUrl, stop } = await startNats(dir);
    return { store: { use: "nats", config: { url: natsUrl } }, stop };
  },
};
