// Another process on the same store. Arguments: the store's description, and a job.
import { once } from "node:events";
import { writeSync } from "node:fs";
import { open } from "./open.mjs";

const [target, job] = [JSON.parse(process.argv[2]), process.argv[3]];
const filler = "x".repeat(30_000);

await import(`#plugins/stores/${target.use}.js`);
process.send("ready");
await once(process, "message");
const store = await open(target);

if (job === "count") {
  // The filler makes the file store rewrite its log several times meanwhile.
  for (let done = 0; done < 40; ) {
    const record = await store.get(["shared"], "counter");
    const value = { count: (record?.value.count ?? 0) + 1, filler };
    if (await store.put(["shared"], "counter", value, { ifRevision: record?.revision ?? 0 })) done++;
  }
} else {
  for (let n = 0; n < 2000; n++) {
    const key = `${job} ${n}`;
    const revision = await store.put(["journal"], key, { key, filler });
    writeSync(1, `${JSON.stringify({ key, revision })}\n`);
  }
  // Stays to be killed, however late the test gets to it.
  await once(process, "message");
}
await store.close();
process.disconnect();
