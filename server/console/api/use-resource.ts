import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { isOffline, Refusal, request, revision, unreachable } from "./client.js";

const HEARTBEAT_PATIENCE = 5000;

export type Resource<T> = { data?: T; error?: Refusal };

type Options = {
  /** Milliseconds from one answer to the next request. */
  every?: number;
  /** Whether its answers, and their absence, tell if the server is up. */
  isHeartbeat?: boolean;
  /** A value whose change calls for a read at once. */
  version?: unknown;
};

type Tagged<T> = { path: string; etag: string | null; data: T };

/** An answer may hold megabytes of photos, so it is fetched only if it has changed. */
async function readAgain<T>(path: string, last: Tagged<T> | undefined, signal?: AbortSignal): Promise<Tagged<T>> {
  const known = last?.path === path ? last : undefined;
  const response = await request(path, { signal, etag: known?.etag });
  if (known && response.status === 304) return known;
  return { path, etag: response.headers.get("etag"), data: await response.json().catch(unreachable) };
}

/** Keeps reading a path of the API while the tab is visible. It never gives the data of an earlier path. */
export function useResource<T>(path: string | undefined, options: Options = {}): Resource<T> {
  const { every = 1500, isHeartbeat, version } = options;
  const [state, setState] = useState<Resource<T> & { path?: string }>({});
  const latest = useRef<Tagged<T> | undefined>(undefined);

  useLayoutEffect(() => {
    if (path === undefined) return;
    let isWanted = true;
    let timer: number | undefined;
    const read = async () => {
      const signal = isHeartbeat ? AbortSignal.timeout(HEARTBEAT_PATIENCE) : undefined;
      const answer = await readAgain(path, latest.current, signal).then(
        (tagged): Resource<T> => {
          if (isWanted) latest.current = tagged;
          return { data: tagged.data };
        },
        (error) => (error instanceof Refusal ? { error } : undefined),
      );
      if (!isWanted) return;
      if (isHeartbeat) isOffline.value = !answer;
      // Only what is gone leaves the screen: a passing failure must not take a half-written reply with it.
      const keeps = answer?.error?.code !== "NOT_FOUND";
      if (answer) setState((old) => ({ path, data: keeps && old.path === path ? old.data : undefined, ...answer }));
      timer = window.setTimeout(readIfVisible, every);
    };
    const readIfVisible = () => {
      if (document.hidden) timer = window.setTimeout(readIfVisible, 250);
      else void read();
    };
    void read();
    return () => {
      isWanted = false;
      clearTimeout(timer);
    };
  }, [path, every, version, revision.value]);

  return state.path === path ? state : {};
}
