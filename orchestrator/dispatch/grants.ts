import { type Entry, STORE } from "../../config/plan.js";
import { ConclaveError } from "../../protocol/errors.js";
import { conversationSpace, type Space } from "../../protocol/plugin/store.js";
import { glob } from "../../protocol/util/text.js";
import type { Version } from "../lifecycle/version.js";

type Owner = { user?: string; conversation?: string };

/** The core's events that tell of users: what they said, what they were told, or who they are. */
const USER_EVENTS = new Set(["message.received", "reply.ready", "wait.created", "data.forgotten"]);

/** The store's methods that touch only the space given as their first argument, and those below it. */
const SPACE_METHODS = new Set(["get", "put", "list", "delete", "clear", "search"]);

/** An error that names the YAML that would lift it. */
function denial({ name, at }: Entry, action: string, key: string, value: string) {
  const grant = `permissions: { ${key}: [${JSON.stringify(value)}] }`;
  const message = `"${name}" may not ${action}; to allow it, add to ${at.join(".")}: ${grant}`;
  return { error: new ConclaveError("PERMISSION_DENIED", message), resource: value, grant };
}

function logged(version: Version, run: string, { error, ...fields }: ReturnType<typeof denial>): ConclaveError {
  version.log.warn({ run: run || undefined, code: error.code, ...fields }, error.message);
  return error;
}

/** Whether the plugin's `call` grant covers `to`. */
export function isGranted(version: Version, to: string, alias?: string): boolean {
  const { name, permissions } = version.entry;
  if (!permissions || to === name) return true;
  const names = [to, alias ?? to];
  return version.callable.some((grant) => names.some((each) => grant.test(each)));
}

/** The denial, which it also logs, if the plugin may not drive `to`. */
function callDenial(version: Version, to: string, run: string, alias?: string): ConclaveError | undefined {
  if (isGranted(version, to, alias)) return undefined;
  return logged(version, run, denial(version.entry, `call "${to}"`, "call", to));
}

export function mayCall(version: Version, to: string, run: string): boolean {
  return callDenial(version, to, run) === undefined;
}

/** `alias` is another name that a grant may give: the service of a service call, or the plugin of a tool. */
export function requireCall(version: Version, to: string, run: string, alias?: string): void {
  const error = callDenial(version, to, run, alias);
  if (error) throw error;
}

/** The denial, if the plugin may not hear `event`. */
export function eventDenial(entry: Entry, event: string): ConclaveError | undefined {
  if (!USER_EVENTS.has(event) || seesAllUsers(entry)) return undefined;
  if (entry.permissions?.events.some((grant) => glob(grant).test(event))) return undefined;
  return denial(entry, `hear "${event}"`, "events", event).error;
}

/** Whoever provides a service receives its calls, so any name but the plugin's own needs a grant. */
export function requireProvide({ entry }: Version, service: string): void {
  const isOwn = service === entry.name || service.startsWith(`${entry.name}#`);
  if (isOwn || seesAllUsers(entry) || entry.permissions?.provide.some((grant) => glob(grant).test(service))) return;
  throw denial(entry, `provide the service "${service}"`, "provide", service).error;
}

/** Keeps a call to the store within the plugin's own space for this run, and the spaces that it is granted. */
export function requireSpace(version: Version, run: Owner & { id: string }, method: string, args: unknown): void {
  const { entry } = version;
  const granted = entry.permissions?.store ?? [];
  if (seesAllUsers(entry) || entry.name === STORE || method === "reach" || granted.includes("*")) return;
  if (!SPACE_METHODS.has(method)) throw logged(version, run.id, denial(entry, `use store.${method}`, "store", "*"));

  const [space] = args as unknown[];
  if (!Array.isArray(space) || !space.every((segment) => typeof segment === "string")) {
    throw new ConclaveError("INVALID_INPUT", `store.${method}: a space is a list of strings`);
  }
  const isOwn = conversationSpace(run, entry.name).every((segment, i) => space[i] === segment);
  if (isOwn || granted.some((grant) => covers(grant, space, run))) return;
  const grant = grantFor(space, run);
  throw logged(version, run.id, denial(entry, `use the store's space ${grant}`, "store", grant));
}

/** Code with no `permissions` is trusted. So is a built-in, whose `permissions` only limit whom it calls. */
function seesAllUsers({ permissions, code }: Entry): boolean {
  return !permissions || "builtin" in code;
}

/** Whether `space` is at or below a grant such as `users/$user`. A user's id is compared as text, even if it is `*`. */
function covers(grant: string, space: Space, { user = "", conversation = "" }: Owner): boolean {
  return grant.split("/").every((part, i) => {
    if (part === "*") return i < space.length;
    return space[i] === (part === "$user" ? user : part === "$conversation" ? conversation : part);
  });
}

/** A grant that covers `space`, for every user's runs and without anyone's id in it. */
function grantFor(space: Space, { user = "", conversation = "" }: Owner): string {
  const parts = space.map((segment, i) => {
    if (space[0] === "users" && i === 1) return segment === user ? "$user" : "*";
    if (space[0] === "users" && i === 2) return segment === conversation ? "$conversation" : "*";
    if (segment && segment === user) return "$user";
    return /^\$|\//.test(segment) ? "*" : segment;
  });
  return parts.join("/") || "*";
}
