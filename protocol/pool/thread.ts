import { ConclaveError, type ErrorData } from "../errors.js";

export type Task = { url: string; name: string; input: unknown };

/** A structured clone would lose an error's code, so a failure comes back as data. */
export type Outcome = { output: unknown } | { error: ErrorData };

/** Runs in a thread of the pool. */
export async function perform({ url, name, input }: Task): Promise<Outcome> {
  try {
    const work = (await import(url))[name];
    if (typeof work !== "function") throw new Error(`${url} must export "${name}" for the pool to run it`);
    return { output: await work(input) };
  } catch (error) {
    return { error: ConclaveError.from(error).toJSON() };
  }
}
