// The main module inside QuickJS. The build makes one script of this and all that it imports.
import { expose } from "comlink";
import * as contract from "../../protocol/index.js";
import { CONTRACT } from "../code/program.js";
import { Guest } from "./guest.js";
import { denied, type Loader } from "./linker.js";
import { installBorrowed, type Lender } from "./wasm-borrowed.js";
import { type Clock, installGlobals } from "./wasm-globals.js";

/** What runners/quickjs.ts provides, and the two functions that it expects back. */
interface Host extends Clock, Lender {
  evaluate(code: string, name: string): ReturnType<Loader["evaluate"]>;
  send(line: string): void;
  print(level: "info" | "warn", text: string): void;
  receive(line: string): void;
  wake(): void;
}

function external(target: string): object {
  if (target === CONTRACT) return contract;
  throw denied({ grant: "spawn", resource: `the module "${target}"` });
}

function start(): void {
  const scope = globalThis as { host?: Host };
  const host = scope.host as Host;
  delete scope.host;
  host.wake = installGlobals(host, host.print);
  installBorrowed(host);
  const loader: Loader = {
    evaluate: ({ code, name }) => host.evaluate(code, name),
    import: async (target) => external(target),
    require: external,
    resolve: (specifier) => specifier,
  };
  const guest = new Guest({ loader, expose, send: host.send });
  host.receive = (line) => guest.receive(line);
}

start();
