import { type Agent, type Dispatcher, EnvHttpProxyAgent, ProxyAgent, fetch as undiciFetch } from "undici";
import type { Context } from "../../protocol/plugin/context.js";

type ProxyContext = Pick<Context<{ proxy?: string }>, "config" | "defer">;

const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;

/** Reads a proxy variable as curl does: lower case first, and with `http://` if it has no scheme. */
function proxyVariable(name: string): string {
  const value = process.env[name] || process.env[name.toUpperCase()] || "";
  return !value || value.includes("://") ? value : `http://${value}`;
}

/**
 * Returns a function that gives the proxy for a URL: the configured one, or else that of the environment, which is
 * never used for this machine.
 */
export function proxies(ctx: ProxyContext, limits: Agent.Options = {}): (url: URL) => Dispatcher | undefined {
  const { proxy } = ctx.config;
  const [httpProxy, httpsProxy] = [proxyVariable("http_proxy"), proxyVariable("https_proxy")];
  let dispatcher: Dispatcher | undefined;
  ctx.defer(() => dispatcher?.destroy());
  return ({ hostname }) => {
    if (!proxy && (!(httpProxy || httpsProxy) || LOOPBACK.test(hostname))) return undefined;
    dispatcher ??= proxy
      ? new ProxyAgent({ uri: proxy, ...limits })
      : new EnvHttpProxyAgent({ httpProxy, httpsProxy, ...limits });
    return dispatcher;
  };
}

/** `fetch`, through the proxy if there is one. A dispatcher works only with the `fetch` of its own undici. */
export function proxiedFetch(ctx: ProxyContext): typeof fetch {
  const proxyFor = proxies(ctx);
  return (url, init) => {
    const dispatcher = proxyFor(new URL(url instanceof Request ? url.url : url));
    if (!dispatcher) return fetch(url, init);
    return (undiciFetch as unknown as typeof fetch)(url, { ...init, dispatcher } as unknown as RequestInit);
  };
}
