// What a list of hosts allows, and the one place where the host connects on a plugin's behalf.
import dns, { type LookupAddress } from "node:dns";
import { once } from "node:events";
import { BlockList, isIP, type LookupFunction, Socket } from "node:net";
import { networkInterfaces } from "node:os";
import { covers, originsOf } from "../../../protocol/settings/hosts.js";

export type Resolver = (name: string) => Promise<LookupAddress[]>;

/** The list does not allow a connection. `resource` is what would have to be listed. */
export class Refusal extends Error {
  constructor(readonly resource: string) {
    super(`${resource} is not listed`);
  }
}

const NOT_PUBLIC = subnets(
  ...["0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12"],
  ...["192.0.0.0/24", "192.168.0.0/16", "198.18.0.0/15", "224.0.0.0/3"],
  // These two carry an IPv4 address inside.
  ...["2001::/32", "2002::/16"],
);
const GLOBAL_IPV6 = subnets("2000::/3");

const systemResolver: Resolver = (name) => dns.promises.lookup(name, { all: true });

export class HostList {
  private readonly origins: string[];

  constructor(
    listed: string[],
    private readonly resolve = systemResolver,
  ) {
    this.origins = listed.flatMap((host) => originsOf(host));
  }

  get ports(): number[] {
    return [
      ...new Set(this.origins.map((origin) => Number(new URL(origin).port || (origin.startsWith("https") ? 443 : 80)))),
    ];
  }

  /** The hosts that are written as addresses. */
  get addresses(): string[] {
    return [...new Set(this.origins.map((origin) => unbracket(new URL(origin).hostname)).filter((host) => isIP(host)))];
  }

  /** With no port, whether the host is listed with any. */
  has(host: string, port?: number): boolean {
    return (port === undefined ? this.ports : [port]).some((each) => this.covering(host, each).length > 0);
  }

  /** Whoever controls a name below a wildcard chooses its address, so that must be a public one. */
  async addressesOf(host: string, port: number): Promise<LookupAddress[]> {
    const covering = this.covering(host, port);
    const name = canonical(host);
    if (!name || !covering.length) throw new Refusal(endpoint(name ?? host, port));
    const literal = unbracket(name);
    if (isIP(literal)) return [{ address: literal, family: isIP(literal) }];
    const found = await this.resolve(name);
    const allowed = covering.every((origin) => origin.includes("*")) ? found.filter(isPublic) : found;
    if (!allowed.length) throw new Refusal(endpoint(name, port));
    return allowed;
  }

  /** Gives a socket that has read nothing yet. It goes to the addresses that were checked, with no second lookup. */
  async connect(host: string, port: number, signal: AbortSignal): Promise<Socket> {
    const addresses = await this.addressesOf(host, port);
    signal.throwIfAborted();
    const lookup: LookupFunction = (_name, _options, callback) => callback(null, addresses);
    const socket = new Socket({ allowHalfOpen: true }).pause().on("error", () => {});
    socket.connect({ host: "checked", port, lookup, autoSelectFamily: true });
    try {
      await once(socket, "connect", { signal });
      return socket;
    } catch (error) {
      socket.destroy();
      throw error;
    }
  }

  private covering(host: string, port: number): string[] {
    const name = canonical(host);
    if (!name || !Number.isInteger(port) || port < 1 || port > 65_535) return [];
    const urls = ["https", "http"].map((scheme) => new URL(`${scheme}://${name}:${port}`));
    return this.origins.filter((origin) => urls.some((url) => covers(origin, url)));
  }
}

/** What a sandbox must listen on for a list. It has the loopback addresses already. */
export function listeningFor(listed: string[]): { ports: number[]; addresses: string[]; hasIPv6: boolean } {
  const { ports, addresses } = new HostList(listed);
  const hasIPv6 = addresses.some((address) => isIP(address) === 6);
  return { ports, hasIPv6, addresses: addresses.filter((address) => !/^(127\.|::1$|::$|0\.)/.test(address)) };
}

/** A host as `URL` writes it, so that two spellings cannot get two answers. */
function canonical(host: string): string | undefined {
  const written = isIP(host) === 6 ? `[${host}]` : host.replace(/\.$/, "");
  const isHost = /^([\p{L}\p{N}\p{M}_.-]{1,253}|\[[\da-f:.]+\])$/iu.test(written) && URL.canParse(`http://${written}`);
  return isHost ? new URL(`http://${written}`).hostname : undefined;
}

function endpoint(host: string, port: number): string {
  return `${host.slice(0, 253)}:${port}`;
}

function unbracket(host: string): string {
  return host.replace(/^\[|\]$/g, "");
}

function isPublic({ address }: LookupAddress): boolean {
  const family = isIP(address) === 6 ? "ipv6" : "ipv4";
  if (NOT_PUBLIC.check(address, family) || (family === "ipv6" && !GLOBAL_IPV6.check(address, family))) return false;
  return !Object.values(networkInterfaces()).some((own) => own?.some((each) => each.address === address));
}

function subnets(...ranges: string[]): BlockList {
  const list = new BlockList();
  for (const [address = "", prefix] of ranges.map((range) => range.split("/"))) {
    list.addSubnet(address, Number(prefix), isIP(address) === 6 ? "ipv6" : "ipv4");
  }
  return list;
}
