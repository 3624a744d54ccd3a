import { setTimeout as sleep } from "node:timers/promises";
import {
  JetStreamApiError,
  type JetStreamClient,
  type JetStreamManager,
  jetstream,
  jetstreamManager,
  type StreamConfig,
} from "@nats-io/jetstream";
import { errors, type NatsConnection } from "@nats-io/transport-node";
import { ConclaveError } from "../errors.js";
import { backoff } from "../util/backoff.js";
import type { ConnectionSettings } from "./connection.js";
import { permissionError } from "./permissions.js";
import { createStream, streamError } from "./streams.js";

/** How long a server without JetStream gets to find it on another server of its cluster. */
const NO_JETSTREAM_AFTER = 2000;
export const REQUEST_TIMEOUT = 3000;
const RETRY = { first: 20, longest: 500 };

/** The server's `err_code`s. */
export const API_ERRORS = {
  streamNotFound: 10059,
  wrongLastSequence: [10071, 10164],
  /** No leader yet, no JetStream for the account yet, no stream yet, or the stream's servers are away. */
  transient: [10008, 10039, 10059, 10118],
};

export function apiErrorCode(error: unknown): number {
  return error instanceof JetStreamApiError ? error.code : 0;
}

/** One stream on one connection, for work that must outlast a restart of the server or an election in a cluster. */
export class JetStream {
  /** The server's limit on one message. */
  readonly maxPayload: number;
  private ensureStream: (() => Promise<unknown>) | undefined;
  private restoring: Promise<unknown> | undefined;
  /** When the connection was lost, while it is. */
  private lostAt = Infinity;

  private constructor(
    readonly nc: NatsConnection,
    private readonly settings: ConnectionSettings,
    readonly client: JetStreamClient,
    readonly manager: JetStreamManager,
  ) {
    this.maxPayload = nc.info?.max_payload ?? 2 ** 20;
    void this.watch();
  }

  static async on(nc: NatsConnection, settings: ConnectionSettings): Promise<JetStream> {
    if (nc.info && !nc.info.jetstream && !nc.info.cluster) throw noJetStream("server");
    const options = { timeout: REQUEST_TIMEOUT, checkAPI: false };
    return new JetStream(nc, settings, jetstream(nc, options), await jetstreamManager(nc, options));
  }

  /** Repeats a request until the server answers it, or has been away for `maxOutage`. It must be safe to repeat. */
  async retry<T>(request: () => Promise<T>): Promise<T> {
    const { maxOutage } = this.settings;
    const askedAt = Date.now();
    let cause: unknown;
    for (let pauses = 0; ; pauses++) {
      if (Date.now() - Math.min(cause ? askedAt : Infinity, this.lostAt) > maxOutage) {
        const message = `JetStream has not answered for ${maxOutage} ms (nats.maxOutage)`;
        throw new ConclaveError("UNAVAILABLE", message, { retryable: false, cause });
      }
      try {
        return await request();
      } catch (error) {
        const denial = permissionError(error);
        if (denial) throw denial;
        if (!isTransient(error) || this.nc.isClosed()) throw error;
        cause = error;
      }
      this.restore();
      await sleep(backoff(pauses, RETRY));
    }
  }

  /** Makes this namespace's stream for a purpose, unless it exists. A stream that exists keeps its settings. */
  async stream(purpose: string, config: Partial<StreamConfig>): Promise<StreamConfig> {
    const { manager, settings } = this;
    const name = `conclave_${settings.namespace}_${purpose}`;
    const ensure = () =>
      manager.streams.info(name).catch((error) => {
        if (apiErrorCode(error) !== API_ERRORS.streamNotFound) throw error;
        return createStream(manager, { ...config, name }, settings, Boolean(this.nc.info?.cluster));
      });
    const askedAt = Date.now();
    const explain = (error: Error): never => {
      if (apiErrorCode(error) && !isTransient(error)) throw streamError(name, error);
      if (!isNotEnabled(error)) throw error;
      if (apiErrorCode(error.cause)) throw noJetStream("account");
      const isAbsent = this.nc.info && !this.nc.info.jetstream && Date.now() - askedAt > NO_JETSTREAM_AFTER;
      throw isAbsent ? noJetStream("server") : error;
    };
    const info = await this.retry(() => ensure().catch(explain));
    this.ensureStream = ensure;
    return info.config;
  }

  private async watch(): Promise<void> {
    for await (const { type } of this.nc.status()) {
      if (type === "disconnect") this.lostAt = Math.min(this.lostAt, Date.now());
      else if (type === "reconnect") this.lostAt = Infinity;
    }
  }

  /** Makes the stream again if it is gone, as a server may come back with an empty disk. */
  private restore(): void {
    this.restoring ??= this.ensureStream?.()
      .catch(() => {})
      .finally(() => {
        this.restoring = undefined;
      });
  }
}

function noJetStream(where: "server" | "account"): ConclaveError {
  const fix = where === "server" ? "start it with --jetstream" : "enable it for the account";
  const message = `the NATS ${where} has no JetStream; ${fix}, or set another store`;
  return new ConclaveError("UNAVAILABLE", message, { retryable: false });
}

/** The client also says "not enabled" of any request that nobody is subscribed to, as while a server is starting. */
function isNotEnabled(error: unknown): boolean {
  return (error as Error).name === "JetStreamNotEnabled";
}

function isTransient(error: unknown): boolean {
  const isCutOff = error instanceof errors.TimeoutError || error instanceof errors.RequestError;
  return isNotEnabled(error) || isCutOff || API_ERRORS.transient.includes(apiErrorCode(error));
}
