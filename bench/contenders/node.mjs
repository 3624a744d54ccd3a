import { spawn } from "node:child_process";
import { once } from "node:events";
import { local } from "../children.mjs";

/** An empty CommonJS file, from the spawn to the exit. */
export const coldStart = () => async (value) => {
  const child = spawn(process.execPath, [local("children/empty.cjs")], { stdio: "ignore", env: {} });
  const [code] = await once(child, "exit");
  return code === 0 && value;
};
