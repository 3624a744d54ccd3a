import { once } from "node:events";
import { styleText } from "node:util";
import type { Json, Result } from "../index.js";
import type { PausedDetails } from "../protocol/plugin/waits.js";

type Style = Parameters<typeof styleText>[0];

export function styled(style: Style, text: string, stream: NodeJS.WriteStream = process.stdout): string {
  return stream.isTTY && stream.hasColors() ? styleText(style, text) : text;
}

/** Control characters in users' text would be commands to a terminal. */
export function printable(text: string): string {
  return text.replace(/\r\n/g, "\n").replace(/[^\P{Cc}\n\t]/gu, "\ufffd");
}

/** JSON leaves DEL and the C1 controls as they are, and a terminal obeys them. Escaped, they parse to the same value. */
export function asJson(value: unknown, indent?: number): string {
  return escapeControls(JSON.stringify(value, null, indent));
}

function escapeControls(json: string): string {
  return json.replace(/[\x7f-\x9f]/g, (control) => `\\u00${control.charCodeAt(0).toString(16)}`);
}

/** Prints a remark beside the results, such as a run's id. */
export function printNote(text: string): void {
  console.error(styled("dim", printable(text), process.stderr));
}

export function asText(value: Json | undefined, indent?: number): string {
  return printable(typeof value === "string" ? value : (JSON.stringify(value, null, indent) ?? ""));
}

export function oneLine(value: Json | undefined, width: number): string {
  const text = asText(value).replace(/\s+/g, " ").trim();
  return text.length > width ? `${text.slice(0, width - 1)}…` : text;
}

export async function printLine(text: string): Promise<void> {
  if (!process.stdout.write(`${text}\n`) && process.stdout.writable)
    await once(process.stdout, "drain").catch(() => {});
}

export function table(header: string[], rows: string[][]): string {
  const cells = [header, ...rows].map((row) => row.map((cell) => printable(cell).replace(/[\n\t]/g, " ")));
  const widths = header.map((_, column) => cells.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0));
  const lines = cells.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join("  ")
      .trimEnd(),
  );
  return [styled("dim", lines[0] ?? ""), ...lines.slice(1)].join("\n");
}

/** Prints one run's outcome, and sets the exit code by it. */
export async function printResult(result: Result, json: boolean | undefined): Promise<void> {
  if (!result.ok) process.exitCode = 1;
  if (json) return printLine(asJson(result));
  if (result.ok) {
    const text = typeof result.output === "string" ? result.output : asJson(result.output, 2);
    return printLine(process.stdout.isTTY ? printable(text) : text);
  }
  const message = result.error.code === "PAUSED" ? whatIsAwaited(result) : result.error.message;
  console.error(`${styled("red", result.error.code, process.stderr)}: ${printable(message)}`);
}

function whatIsAwaited({ details }: Result): string {
  const { approvals = [], questions = [], timers = [] } = details as PausedDetails;
  const awaited = [approvals.length && "approval", questions.length && "an answer", timers.length && "its time"];
  return [
    `waiting for ${awaited.filter(Boolean).join(" and ") || "its turn to go on"}`,
    ...approvals.map(({ id, plugin, input }) => `  ${plugin} ${oneLine(input, 100)}\n    conclave approve ${id}`),
    ...questions.map(({ id, text }) => `  ${text}\n    conclave answer ${id} VALUE`),
    ...timers.map(
      ({ plugin, dueAt }) => `  ${plugin} sleeps until ${new Date(dueAt).toISOString()}\n    conclave serve wakes it`,
    ),
  ].join("\n");
}

/** On a terminal, log lines for people. Anywhere else they stay JSON. */
export function logDestination(): { write(line: string): void } {
  if (!process.stderr.isTTY) return { write: (line) => console.error(escapeControls(line.trimEnd())) };
  return {
    write(line) {
      const { level, time: _time, run: _run, plugin, msg, stack, err, ...fields } = JSON.parse(line);
      const colour = level === "error" ? "red" : level === "warn" ? "yellow" : "dim";
      const rest = Object.entries(fields).map(([key, value]) => `${key}=${JSON.stringify(value)}`);
      const text = printable([plugin && `${plugin}:`, msg, err?.message].filter(Boolean).join(" "));
      const place = String(stack ?? "")
        .split("\n")
        .find((frame) => /^\s+at /.test(frame))
        ?.trim();
      const dim = styled("dim", printable([...rest, place ?? ""].join(" ")), process.stderr);
      // The first sequence wipes a progress line, if one is showing.
      process.stderr.write(`\r\x1b[K${styled(colour, level, process.stderr)} ${text} ${dim}\n`);
    },
  };
}
