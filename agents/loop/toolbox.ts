import { eitherRule } from "../../protocol/conditions/approval.js";
import { ConclaveError } from "../../protocol/errors.js";
import type { JsonObject } from "../../protocol/json.js";
import type { Context, Description } from "../../protocol/plugin/context.js";
import type { ToolSpec } from "../../protocol/plugin/model.js";
import { didYouMean } from "../../protocol/settings/suggest.js";
import { assignAliases } from "./aliases.js";
import { type Parameters, toParameters } from "./arguments.js";
import type { AgentConfig, ToolEntry } from "./config.js";

/** `name` is the plugin that the orchestrator calls. The model knows the tool as `spec.name`. */
export type Tool = Omit<ToolEntry, "description"> & { spec: ToolSpec; parameters: Parameters; groups: Set<string> };

/** The group of the tools that are always offered. */
const ALWAYS = "";

/** An agent's tools as the model sees them. It is built once, and again only when a reload changes a description. */
export class Toolbox {
  /** The tools, by alias and by real name. */
  readonly tools = new Map<string, Tool>();
  /** The loop's own tools, present when the config has groups or handoffs. */
  readonly opener: ToolSpec | undefined;
  readonly handoff: ToolSpec | undefined;
  private readonly all: Tool[];
  private readonly always: ToolSpec[];

  /** Describes each tool, and returns `previous` if no description has changed. */
  static async load(ctx: Context<AgentConfig>, previous: Toolbox | undefined): Promise<Toolbox> {
    const names = previous?.names ?? [...listEntries(ctx.config).map(({ name }) => name), ...ctx.config.handoffs];
    const describe = (name: string, i: number) =>
      ctx.describe(name).catch((thrown): Description => {
        const error = ConclaveError.from(thrown);
        if (error.code === "NOT_FOUND") throw error;
        // A tool that is down is still offered: a model that calls it gets the error, and other turns are unaffected.
        ctx.log.warn(`"${name}" cannot be described: ${error.message}`);
        return previous?.described[i] ?? { name };
      });
    const described = await Promise.all(names.map(describe));
    if (previous?.described.every((before, i) => isSame(before, described[i]))) return previous;
    return new Toolbox(ctx.config, names, described);
  }

  private constructor(
    config: AgentConfig,
    private readonly names: string[],
    private readonly described: Description[],
  ) {
    const descriptions = new Map(names.map((name, i) => [name, described[i] as Description]));
    this.all = gather(config, descriptions);
    const aliases = assignAliases(this.all.map(({ name }) => name));
    for (const tool of this.all) {
      const { name, spec } = tool;
      spec.name = aliases.get(name) as string;
      // The alias of a non-ASCII name says nothing, so the description carries the name.
      if (/[^\x20-\x7e]/.test(name)) spec.description = spec.description ? `${name}: ${spec.description}` : name;
      this.tools.set(name, tool).set(spec.name, tool);
    }

    const groups = Object.entries(config.toolGroups).map(([name, { description }]) => ({ name, description }));
    this.opener = this.chooser("open_tools", "Makes a group of further tools available.", "group", groups);
    const colleagues = config.handoffs.map((name) => ({ ...descriptions.get(name), name }));
    const note = { type: "string", description: "What the other agent should know" };
    const purpose = "Passes the conversation to another agent, who answers in your place.";
    this.handoff = this.chooser("hand_off", purpose, "to", colleagues, { note });
    this.always = this.select([]);
  }

  /** The tools that the model may see once it has opened these groups. */
  specs(opened: string[]): ToolSpec[] {
    return opened.length ? this.select(opened) : this.always;
  }

  private select(opened: string[]): ToolSpec[] {
    const visible = this.all.filter(({ groups }) => groups.has(ALWAYS) || opened.some((group) => groups.has(group)));
    return [...visible.map(({ spec }) => spec), ...(this.opener ? [this.opener] : [])];
  }

  /** Defines a built-in tool whose argument is one of a list. It is renamed if a user's tool has the same name. */
  private chooser(name: string, purpose: string, key: string, choices: Description[], more?: JsonObject) {
    if (!choices.length) return undefined;
    let free = name;
    while (this.tools.has(free)) free += "_";
    const lines = choices.map((choice) => `- ${choice.name}${choice.description ? `: ${choice.description}` : ""}`);
    const properties = { [key]: { type: "string", enum: choices.map((choice) => choice.name) }, ...more };
    const input = { type: "object", properties, required: [key] };
    return { name: free, description: [purpose, ...lines].join("\n"), input } satisfies ToolSpec;
  }
}

function isSame(before: Description, now: Description | undefined): boolean {
  return before.description === now?.description && before.input === now?.input && before.tools === now?.tools;
}

function listEntries({ tools, toolGroups }: AgentConfig): (ToolEntry & { group: string })[] {
  const groups = [[ALWAYS, { tools }] as const, ...Object.entries(toolGroups)];
  return groups.flatMap(([group, members]) => members.tools.map((entry) => ({ ...entry, group })));
}

/** One tool for each name, however many entries cover it. */
function gather(config: AgentConfig, descriptions: Map<string, Description>): Tool[] {
  const found = new Map<string, { own: Description; settings: ToolEntry; groups: Set<string> }>();
  for (const { group, ...entry } of listEntries(config)) {
    const described = descriptions.get(entry.name) as Description;
    for (const own of described.tools ?? [described]) {
      const name = described.tools ? `${entry.name}.${own.name}` : entry.name;
      const { settings, groups = new Set<string>() } = found.get(name) ?? {};
      // An entry for one tool overrides one for its whole plugin, but either entry can require approval.
      const merged = described.tools ? { timeout: entry.timeout, ...settings } : { ...settings, ...entry };
      const approval = eitherRule(entry.approval, settings?.approval);
      found.set(name, { own, settings: { ...merged, name, approval }, groups: groups.add(group) });
    }
  }
  return [...found.values()].map(({ own, settings: { description = own.description, ...settings }, groups }) => {
    const parameters = toParameters(settings.input?.json ?? own.input);
    return { ...settings, groups, parameters, spec: { name: settings.name, description, input: parameters.schema } };
  });
}

/** The error that tells a model what it may choose from. */
export function unknownChoiceError(kind: string, name: unknown, choices: string[]): ConclaveError {
  const hint = didYouMean(String(name), choices) || `; choose from: ${choices.slice(0, 100).join(", ") || "(none)"}`;
  return new ConclaveError("NOT_FOUND", `there is no ${kind} ${JSON.stringify(name)}${hint}`);
}
