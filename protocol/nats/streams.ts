import { setTimeout as sleep } from "node:timers/promises";
import {
  DiscardPolicy,
  JetStreamApiError,
  type JetStreamManager,
  StorageType,
  type StreamConfig,
  type StreamInfo,
} from "@nats-io/jetstream";
import { ConclaveError } from "../errors.js";
import type { ConnectionSettings } from "./connection.js";

/** The server's `err_code`s. */
const REFUSALS = { noPeers: 10005, notClustered: 10074, maxBytesRequired: 10113 };
/** How long the third server of a cluster that is just starting is waited for. */
const THIRD_SERVER_WAIT = 3000;
const DEFAULT_MAX_BYTES = 2 ** 30;

/**
 * Makes a stream. A client cannot see how many servers a cluster has, or whether it is more than a name, so the
 * server's refusals decide what the settings leave open.
 */
export async function createStream(
  manager: JetStreamManager,
  base: Partial<StreamConfig> & { name: string },
  { replicas, maxBytes }: ConnectionSettings,
  hasClusterName: boolean,
): Promise<StreamInfo> {
  const config = {
    ...base,
    storage: StorageType.File,
    num_replicas: replicas ?? (hasClusterName ? 3 : 1),
    // By default a full stream would drop its oldest records to make room.
    discard: DiscardPolicy.New,
    max_bytes: maxBytes,
  };
  const waitUntil = Date.now() + THIRD_SERVER_WAIT;
  for (;;) {
    try {
      return await manager.streams.add(config);
    } catch (error) {
      if (!(error instanceof JetStreamApiError)) throw error;
      const { code, message } = error;
      const mayHaveFewer = replicas === undefined && config.num_replicas === 3;
      // A cluster with a server that is down or full gives that reason after a comma, and must still keep three copies.
      const hasTwoServers = code === REFUSALS.noPeers && !message.includes(",");
      if (code === REFUSALS.maxBytesRequired && !config.max_bytes) {
        config.max_bytes = await shareOfAccount(manager, config.num_replicas);
      } else if (mayHaveFewer && code === REFUSALS.notClustered) config.num_replicas = 1;
      else if (mayHaveFewer && hasTwoServers && Date.now() < waitUntil) await sleep(THIRD_SERVER_WAIT / 10);
      else if (mayHaveFewer && hasTwoServers) config.num_replicas = 2;
      else throw error;
    }
  }
}

/** Describes the server's refusal to make a stream, with the settings that bear on it. */
export function streamError(name: string, cause: Error): ConclaveError {
  const message = `NATS cannot make the stream ${name}: ${cause.message}; see nats.replicas and nats.maxBytes`;
  return new ConclaveError("UNAVAILABLE", message, { retryable: false, cause });
}

/** A size for one stream that leaves room for the namespace's other stream, and half of the account for other uses. */
async function shareOfAccount(manager: JetStreamManager, replicas: number): Promise<number> {
  const account = await manager.getAccountInfo();
  const tier = account.tiers?.[`R${replicas}` as "R1"];
  const { max_storage, storage_max_stream_bytes } = (tier ?? account).limits;
  // Without tiers, every copy counts against the account. A limit of 0 or -1 is none.
  const limits = [DEFAULT_MAX_BYTES, storage_max_stream_bytes, max_storage / 4 / (tier ? 1 : replicas)];
  return Math.ceil(Math.min(...limits.filter((limit) => limit > 0)));
}
