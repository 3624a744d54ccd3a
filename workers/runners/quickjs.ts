// Runs in a piscina worker that serves one `wasm` plugin. Only strings and numbers cross into QuickJS and out of it.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import {
  newQuickJSWASMModuleFromVariant,
  newVariant,
  type QuickJSHandle,
  type QuickJSSyncVariant,
} from "quickjs-emscripten-core";
import { connect, quit } from "./connect.js";
import { outOfMemory, printer, type Wire } from "./wire.js";

// Node's types leave WebAssembly out.
declare const WebAssembly: {
  compile(bytes: Uint8Array): Promise<object>;
  Memory: new (pages: { initial: number; maximum: number }) => { grow(pages: number): number };
};

const PAGE = 64 * 1024;
/** What the engine is built to start with, and the most that it can address. */
const [MIN_PAGES, MAX_PAGES] = [256, 32768];
const MAX_STACK = 512 * 1024;

/** Pure functions of the platform, which packages such as zod take for granted. */
const LENT = {
  atob,
  parseUrl(text: string, base?: string) {
    const { href, origin, protocol, username, password, host, hostname, port, pathname, search, hash } = new URL(
      text,
      base,
    );
    return { href, origin, protocol, username, password, host, hostname, port, pathname, search, hash };
  },
};

function outcomeOf(work: () => unknown): string {
  try {
    return JSON.stringify({ value: work() });
  } catch (error) {
    return JSON.stringify({ error: (error as Error).message });
  }
}

const require = createRequire(import.meta.url);
const { default: variant } = require("@jitl/quickjs-wasmfile-release-sync") as { default: QuickJSSyncVariant };
const engine = WebAssembly.compile(readFileSync(require.resolve("@jitl/quickjs-wasmfile-release-sync/wasm")));
const guest = readFileSync(new URL("../guest/wasm.bundle.js", import.meta.url), "utf8");

export async function warmUp(): Promise<void> {
  await engine;
}

export async function run(wire: Wire): Promise<void> {
  const maximum = Math.min(MIN_PAGES + Math.ceil(wire.maxMemory / PAGE), MAX_PAGES);
  const wasmMemory = new WebAssembly.Memory({ initial: MIN_PAGES, maximum });
  // The engine asks for more than it needs, then for less. Only if its last request failed is the memory full.
  let isFull = false;
  const grow = wasmMemory.grow.bind(wasmMemory);
  wasmMemory.grow = (pages) => {
    isFull = true;
    const before = grow(pages);
    isFull = false;
    return before;
  };
  const quickjs = await newQuickJSWASMModuleFromVariant(newVariant(variant, { wasmModule: await engine, wasmMemory }));
  const vm = quickjs.newContext();
  vm.runtime.setMaxStackSize(MAX_STACK);
  const checkMemory = () => isFull && quit(wire, outOfMemory(wire.maxMemory));

  /** Runs guest code and then the promise jobs that it queued. What escapes from there ends the worker. */
  function enter(target: QuickJSHandle, ...args: string[]): void {
    try {
      const handles = args.map((arg) => vm.newString(arg));
      checkMemory();
      vm.unwrapResult(vm.callFunction(target, vm.undefined, handles)).dispose();
      for (const handle of handles) handle.dispose();
      vm.unwrapResult(vm.runtime.executePendingJobs());
    } catch (error) {
      checkMemory();
      quit(wire, { reason: `uncaught error: ${(error as Error).message}` });
    }
    checkMemory();
  }

  connect(wire, (send) => {
    const print = printer(wire);
    let timer: NodeJS.Timeout | undefined;
    const functions: Record<string, (first: string, second: string) => void> = {
      send(line) {
        checkMemory();
        send(line);
      },
      print: (level, text) => print(level === "info" ? "info" : "warn", text),
      // The guest keeps its own timers, within its own memory, and asks only to be woken for the next.
      wakeIn(ms) {
        clearTimeout(timer);
        timer = setTimeout(() => vm.getProp(host, "wake").consume(enter), Number(ms));
      },
    };
    const host = vm.newObject();
    for (const [name, implementation] of Object.entries(functions)) {
      const wrapped = vm.newFunction(name, (...args) =>
        implementation(...(args.map((arg) => vm.getString(arg)) as [string, string])),
      );
      vm.setProp(host, name, wrapped);
    }
    vm.setProp(
      host,
      "evaluate",
      vm.newFunction("evaluate", (code, file) =>
        vm.evalCode(vm.getString(code), vm.getString(file), { type: "global" }),
      ),
    );
    for (const [name, lent] of Object.entries(LENT)) {
      const call = (...handles: QuickJSHandle[]) => {
        const [text = "", base] = handles.map((handle) => vm.getString(handle));
        return vm.newString(outcomeOf(() => lent(text, base)));
      };
      vm.setProp(host, name, vm.newFunction(name, call));
    }
    vm.setProp(vm.global, "host", host);
    enter(vm.unwrapResult(vm.evalCode(`() => {${guest}\n}`, "guest.js", { type: "global" })));
    const receive = vm.getProp(host, "receive");
    return (text) => {
      for (const line of text.split("\n")) enter(receive, line);
    };
  });
}
