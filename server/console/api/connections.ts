import { randomId } from "./client.js";

/** A browser opens six connections to a server for all its tabs, and a stream holds one for as long as its run lasts. */
const MAX_STREAMS = 3;

type Count = { tab: string; streams: number; isNew?: boolean };

const tab = randomId();
const channel = new BroadcastChannel("streams");
const others = new Map<string, number>();
let streams = 0;

const announce = (count: Partial<Count> = {}) => channel.postMessage({ tab, streams, ...count });

channel.onmessage = ({ data }: MessageEvent<Count>) => {
  others.set(data.tab, data.streams);
  if (data.isNew) announce();
};
addEventListener("pagehide", () => announce({ streams: 0 }));
announce({ isNew: true });

/** Whether one more stream would leave enough connections for every tab's other requests. */
export function canSpareStream(): boolean {
  return [...others.values()].reduce((sum, each) => sum + each, streams) < MAX_STREAMS;
}

/** Counts a stream of this tab until the returned function is called. */
export function countStream(): () => void {
  streams++;
  announce();
  return () => {
    streams--;
    announce();
  };
}
