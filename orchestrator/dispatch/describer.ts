import { randomUUID } from "node:crypto";
import { Call } from "../../protocol/call/call.js";
import { ConclaveError } from "../../protocol/errors.js";
import type { Description } from "../../protocol/plugin/context.js";
import { toolsService } from "../../protocol/plugin/instance.js";
import { didYouMean } from "../../protocol/settings/suggest.js";
import type { Registry } from "../lifecycle/registry.js";
import type { Version } from "../lifecycle/version.js";
import type { Dispatcher } from "./dispatcher.js";
import type { Remote } from "./remote.js";

export interface DescriberDeps {
  registry: Pick<Registry, "slots" | "slot" | "pluginOf" | "activate">;
  dispatcher: Pick<Dispatcher, "send">;
  remote(): Pick<Remote, "describe"> | undefined;
}

/** Tells what a plugin or one of its tools is, wherever it runs. */
export class Describer {
  constructor(private readonly deps: DescriberDeps) {}

  async describe(name: string): Promise<Description> {
    const { registry } = this.deps;
    const plugin = registry.pluginOf(name) ?? name;
    const slot = registry.slot(plugin);
    if (plugin !== name) return this.describeTool(plugin, name);
    const remote = slot.isRemote && this.deps.remote();
    if (remote) {
      const { hasTools, ...own } = await remote.describe(name);
      return hasTools ? { ...own, tools: await this.listTools(name) } : own;
    }
    if (!slot.version.instance || slot.version.state === "failed") await registry.activate(slot);
    return slot.version.instance?.traits.hasTools ? this.withTools(slot.version) : slot.version.describe();
  }

  private async describeTool(plugin: string, name: string): Promise<Description> {
    const { tools = [] } = await this.describe(plugin);
    const tool = tools.find((each) => `${plugin}.${each.name}` === name);
    if (tool) return { ...tool, name };
    const choices = [...this.deps.registry.slots.keys(), ...tools.map((each) => `${plugin}.${each.name}`)];
    throw new ConclaveError("NOT_FOUND", `there is no plugin or tool "${name}"${didYouMean(name, choices)}`);
  }

  private withTools(version: Version): Promise<Description> {
    version.withTools ??= this.listTools(version.entry.name).then(
      (tools) => ({ ...version.describe(), tools }),
      (error) => {
        version.withTools = undefined;
        throw error;
      },
    );
    return version.withTools;
  }

  private listTools(to: string): Promise<Description[]> {
    const operation = { kind: "service", name: toolsService(to), method: "list" } as const;
    return new Promise((resolve, reject) => {
      const deliver = ({ error, output }: Call) => (error ? reject(error) : resolve(output as Description[]));
      this.deps.dispatcher.send(new Call({ run: { id: randomUUID() }, from: "", to, operation, input: [] }, deliver));
    });
  }
}
