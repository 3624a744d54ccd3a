// Measures the disk that a long conversation with a model agent takes on SQLite.
import { mkdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { createConclave } from "../dist/index.js";
import { sentences } from "./prose.mjs";

const [TURNS, QUESTION, ANSWER] = [300, 300, 600];

/** Messages vary from half their usual length to one and a half times it, and no text comes twice. */
function messages() {
  let text = sentences().join(" ");
  return Array.from({ length: 2 * TURNS }, (_, i) => {
    const length = Math.round((i % 2 ? ANSWER : QUESTION) * (0.5 + ((i * 37) % 101) / 100));
    if (text.length < length) throw new Error("there is too little prose for the conversation");
    const message = text.slice(0, length);
    text = text.slice(length);
    return message;
  });
}

/** Gives the bytes of the database, once it is closed, and of the conversation's text. */
export async function measureDisk(dir) {
  mkdirSync(dir);
  const [path, said] = [join(dir, "store.db"), messages()];
  let turn = 0;
  const app = await createConclave({
    store: { use: "sqlite", config: { path } },
    plugins: { model: () => ({ text: said[2 * turn + 1] }) },
    agents: { main: { model: "model" } },
  });
  for (; turn < TURNS; turn++) {
    const result = await app.run(said[2 * turn], { conversation: "long" });
    if (result.output !== said[2 * turn + 1]) throw new Error(`turn ${turn} gave ${JSON.stringify(result)}`);
  }
  const { runs } = await app.runs.list({ limit: TURNS });
  if (runs.length < TURNS) throw new Error(`only ${runs.length} turns were recorded`);
  await app.close();
  return { disk: statSync(path).size, text: Buffer.byteLength(said.join("")) };
}
