// Prints a process's peak memory in KB as it exits. `maxRSS` will not do, since a child inherits it from its parent.
import { readFileSync } from "node:fs";

process.on("exit", () => console.error("peak", /VmHWM:\s*(\d+)/.exec(readFileSync("/proc/self/status", "utf8"))[1]));
