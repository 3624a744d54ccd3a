import { once } from "node:events";
import { type Command, Option } from "commander";
import { stopPretenuring } from "../heap.js";
import { printLine } from "../print.js";
import { reloadOnChange } from "../reload.js";
import { aborted, type CommonOptions, command, portNumber, positiveInteger, withApp } from "../shared.js";

interface Options extends CommonOptions {
  host: string;
  port: number;
  token?: string;
  allowHost?: string[];
  allowOrigin?: string[];
  maxBody: string;
  maxRuns?: number;
  reconnect: string;
}

export function register(program: Command): void {
  const serving = (name: string, description: string) =>
    command(program, name)
      .description(description)
      .option("--nats <url>", "overrides the config's nats")
      .option("--watch", "reload when the config or a plugin's file changes")
      .option("--max-runs <n>", "runs at a time; more are refused (default: 2000)", positiveInteger)
      .option("--reconnect <duration>", "how long a run goes on after its client has left", "30s");

  serving("serve", "serve the exposed agents over HTTP: REST, OpenAI chat, MCP and a web console")
    .option("--host <address>", "the address to listen on; beyond loopback it needs a token or auth", "127.0.0.1")
    .option("--port <n>", "the port; 0 takes any that is free", portNumber, 3000)
    .addOption(new Option("--token <token>", "the operator's bearer token").env("CONCLAVE_TOKEN"))
    .option("--allow-host <name...>", "on loopback: further names for this server, as behind a proxy")
    .option("--allow-origin <origin...>", "web pages that may use the API")
    .option("--max-body <size>", "the largest request body", "16MB")
    .action(serveHttp);

  serving("mcp", "serve the exposed agents as MCP tools, over stdio").action(serveMcp);
}

async function serveHttp(options: Options, self: Command): Promise<void> {
  const [{ serve }, { size }] = await Promise.all([
    import("../../server/index.js"),
    import("../../protocol/settings/schemas.js"),
  ]);
  const { data: maxBody, error } = size.safeParse(options.maxBody);
  if (error) self.error(`error: --max-body ${error.issues[0]?.message}`);
  const settings = {
    ...options,
    ...(await gatewayOptions(options, self)),
    maxBody,
    allowHosts: options.allowHost,
    allowOrigins: options.allowOrigin,
  };
  await withApp(options, async (app, stop) => {
    const server = await serve(app, settings);
    await reloadOnChange(app, options, stop);
    await stopPretenuring();
    await printLine(`Conclave is listening on ${server.url}`);
    await aborted(stop);
    app.log.info("draining");
    await server.close();
  });
}

async function serveMcp(options: Options, self: Command): Promise<void> {
  const [{ Gateway }, { mcpOverStdio }] = await Promise.all([
    import("../../server/gateway.js"),
    import("../../server/mcp.js"),
  ]);
  const settings = await gatewayOptions(options, self);
  await withApp(options, async (app, stop) => {
    const gateway = new Gateway(app, settings);
    await reloadOnChange(app, options, stop);
    const connection = mcpOverStdio(gateway);
    await Promise.race([aborted(stop), once(process.stdin, "end")]);
    await gateway.drain();
    await connection.close();
  });
}

async function gatewayOptions({ maxRuns, reconnect }: Options, self: Command) {
  const { duration } = await import("../../protocol/settings/schemas.js");
  const { data, error } = duration.safeParse(reconnect);
  if (error) self.error(`error: --reconnect ${error.issues[0]?.message}`);
  return { maxRuns, reconnect: data };
}
