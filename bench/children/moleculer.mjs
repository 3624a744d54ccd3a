import { broker } from "../contenders/moleculer.mjs";

const node = broker("worker", process.argv[2]);
node.createService({ name: "bench", actions: { echo: (ctx) => ctx.params } });
await node.start();
console.log("ready");
