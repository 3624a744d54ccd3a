/** The pauses between tries, in milliseconds. */
export interface Backoff {
  first: number;
  longest: number;
  /** Takes up to half off each pause at random, so that callers who failed together do not return together. */
  jitter?: boolean;
}

/** The pause after `pauses` earlier ones: it starts at `first`, and doubles up to `longest`. */
export function backoff(pauses: number, { first, longest, jitter }: Backoff): number {
  // Past 1023 doublings the factor is Infinity, which would turn a `first` of 0 into NaN.
  const pause = Math.min(longest, first * 2 ** Math.min(Math.max(0, pauses), 1023));
  return jitter ? pause * (1 - Math.random() / 2) : pause;
}
