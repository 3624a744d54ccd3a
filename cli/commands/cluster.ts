import { hostname } from "node:os";
import type { Command } from "commander";
import type { Conclave } from "../../index.js";
import { ConclaveError } from "../../protocol/errors.js";
import { didYouMean } from "../../protocol/settings/suggest.js";
import { stopPretenuring } from "../heap.js";
import { readInput } from "../input.js";
import { asJson, printable, printLine, printNote, printResult, table } from "../print.js";
import { reloadOnChange } from "../reload.js";
import { aborted, type CommonOptions, command, portNumber, withApp } from "../shared.js";

interface WorkerOptions extends CommonOptions {
  group?: string[];
  host: string;
  port?: number;
}

interface WorkersOptions extends CommonOptions {
  json?: boolean;
  check?: boolean;
}

interface SubmitOptions extends CommonOptions {
  input?: string;
  agent?: string;
  conversation?: string;
  user?: string;
  runId?: string;
  wait?: boolean;
  json?: boolean;
}

function clusterOf(app: Conclave): NonNullable<Conclave["cluster"]> {
  if (app.cluster) return app.cluster;
  throw new ConclaveError("INVALID_CONFIG", "this command needs NATS: set nats in the config, or pass --nats URL");
}

const marked = (name: string, hasFailed: boolean): string => (hasFailed ? `${name} (failed)` : name);

async function work(app: Conclave, options: WorkerOptions, stop: AbortSignal): Promise<void> {
  const cluster = clusterOf(app);
  const { group: groups = [] } = options;
  const plugins = app.plugins();
  const known = plugins.flatMap(({ group }) => group ?? []);
  const stray = groups.find((group) => !known.includes(group));
  if (stray !== undefined) {
    throw new ConclaveError("INVALID_CONFIG", `no plugin has the group "${stray}"${didYouMean(stray, known)}`);
  }
  const hosted = plugins.filter(({ group, state }) => group && groups.includes(group) && state !== "disabled");
  const takesRuns = await cluster.work();
  if (!takesRuns && groups.length === 0) {
    throw new ConclaveError("INVALID_CONFIG", "this worker would have nothing to do: name a --group");
  }
  if (takesRuns) app.runs.startWaking();
  const { host, port } = options;
  const monitoring =
    port === undefined
      ? undefined
      : await (await import("../../server/worker.js")).serveMonitoring(app, {
          host,
          port,
          groups,
          token: process.env.CONCLAVE_TOKEN,
        });
  if (monitoring) printNote(`probes and metrics are at ${monitoring.url}`);
  await reloadOnChange(app, options, stop);
  await stopPretenuring();
  const duties = [
    ...hosted.map(({ name, state }) => marked(name, state === "failed")),
    ...(takesRuns ? ["submitted runs"] : []),
  ];
  await printLine(printable(`worker ${cluster.id} ready: ${duties.join(", ")}`));
  await aborted(stop);
  app.log.info("draining");
  await monitoring?.close();
}

async function list(app: Conclave, { json, check }: WorkersOptions): Promise<void> {
  const workers = await clusterOf(app).workers();
  const isHealthy = workers.some(({ host, draining, failed }) => host === hostname() && !draining && !failed.length);
  if (check && !isHealthy) process.exitCode = 1;
  if (json) return printLine(asJson(workers));
  if (workers.length === 0) return console.error("no worker answers");
  const rows = workers.map(({ id, host = "", pid = "", groups, plugins, failed, draining, takesRuns }) => [
    ...[id, host, String(pid), draining ? "draining" : "ready", takesRuns ? "yes" : "no", groups.join(", ")],
    plugins.map(({ name }) => marked(name, failed.includes(name))).join(", "),
  ]);
  await printLine(table(["worker", "host", "pid", "state", "runs", "groups", "plugins"], rows));
}

export function register(program: Command): void {
  const clustered = (usage: string) => command(program, usage).option("--nats <url>", "overrides the config's nats");

  clustered("worker")
    .description("serve a group's plugins over NATS, and take submitted runs")
    .option("--group <name...>", "the groups to host; with none, it only takes submitted runs")
    .option("--port <n>", "serve /healthz, /readyz and /metrics on this port", portNumber)
    .option("--host <address>", "the address for --port; beyond loopback it needs CONCLAVE_TOKEN", "127.0.0.1")
    .option("--watch", "reload when the config or a plugin's file changes")
    .action((options: WorkerOptions) =>
      withApp(options, (app, stop) => work(app, options, stop), { groups: options.group }),
    );

  clustered("workers")
    .description("list the workers that answer")
    .option("--json", "print them as JSON, with their plugins' schemas")
    .option("--check", "exit with 1 unless a worker on this host is ready, as a health check")
    .action((options: WorkersOptions) => withApp(options, (app) => list(app, options), { lazy: true }));

  clustered("submit [text]")
    .description("put a run on the work queue, and print its id")
    .option("--input <file>", "take the input from a JSON file; - is stdin")
    .option("--agent <name>", "the agent to run, in place of the config's entry")
    .option("--conversation <id>", "continue this conversation")
    .option("--user <id>", "whose run it is")
    .option("--run-id <id>", "name the run; an id that is submitted twice runs once")
    .option("--wait", "wait for the run, and print its outcome")
    .option("--json", "print JSON: the id, or with --wait the Result")
    .action(async (text: string | undefined, options: SubmitOptions) => {
      const { agent, conversation, user, wait, json } = options;
      const input = await readInput(text, options.input);
      const submit = async (app: Conclave, signal: AbortSignal) => {
        const { runId, result } = await clusterOf(app).submit(input, {
          agent,
          conversation,
          user,
          runId: options.runId,
        });
        if (!wait) return printLine(json ? asJson({ runId }) : printable(runId));
        printNote(`run ${runId}`);
        await printResult(await result({ signal }), json);
      };
      await withApp(options, submit, { lazy: true });
    });
}
