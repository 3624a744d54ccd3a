// Conclave starts threads and processes from its own files, so it cannot run from a bundle. A bundler gets the modules of
// this folder in place of the package's entry points, and they load the installed package at run time.
import { ConclaveError } from "../protocol/errors.js";

export async function installed<Module>(name: string): Promise<Module> {
  try {
    return await import(/* webpackIgnore: true */ /* turbopackIgnore: true */ name);
  } catch (cause) {
    const fix = "install it in node_modules where the server runs, and leave it out of the bundle";
    throw new ConclaveError("INVALID_CONFIG", `${name} cannot run from a bundle: ${fix}`, { cause });
  }
}
