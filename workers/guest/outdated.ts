import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { ConclaveError } from "../../protocol/errors.js";
import { isWithin } from "../code/paths.js";

type Operation = (...args: unknown[]) => unknown;

const TAKES_PATH =
  /^(access|append|copy|cp|create|exists|l?stat|mkdir|open|readdir|readFile|rename|truncate|writeFile)/;
const TAKES_TWO = /^(copy|cp|rename)/;

/**
 * The sandbox goes on showing a granted file or folder that has been replaced, and a serial worker cannot be replaced
 * without losing its state. So `fs` refuses such a path, rather than read old content or write where nobody will see it.
 */
export function refuseOutdated(): (paths: string[]) => void {
  let outdated: string[] = [];
  const check = (given: unknown) => {
    const path = given instanceof URL ? fileURLToPath(given) : given;
    const grant = typeof path === "string" && outdated.find((each) => isWithin(resolve(path), each));
    if (!grant) return;
    throw new ConclaveError(
      "UNAVAILABLE",
      `${grant} was replaced after this serial worker started, and its sandbox cannot show the new one; ` +
        "reload to restart the worker, and grant the folder that holds it to avoid this",
      { retryable: false },
    );
  };
  for (const api of [fs, fs.promises] as unknown as Record<string, Operation>[]) {
    for (const name of Object.keys(api).filter((each) => TAKES_PATH.test(each))) {
      const paths = TAKES_TWO.test(name) ? 2 : 1;
      const apply = (operation: Operation, self: unknown, args: unknown[]) => {
        if (outdated.length) args.slice(0, paths).forEach(check);
        return operation.apply(self, args);
      };
      api[name] = new Proxy(api[name] as Operation, {
        apply: api === (fs as unknown) ? apply : async (...call) => apply(...call),
      });
    }
  }
  syncBuiltinESMExports();
  return (paths) => {
    outdated = paths;
  };
}
