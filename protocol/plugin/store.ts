import type { Json } from "../json.js";

/** Where records live, as a path. A segment is any text, the empty string included. */
export type Space = string[];

/** `revision` grows with every write in a space, so it both orders records and guards updates. */
export type Stored = { key: string; value: Json; revision: number };

export type PutOptions = {
  /** Write only if the record has this revision; 0 means only if there is no record. */
  ifRevision?: number;
  /** Makes the record findable by `search`. */
  text?: string;
  vector?: number[];
};

/** `after` is the revision of the last record of the previous page, in either direction. */
export type ListOptions = { after?: number; limit?: number; newestFirst?: boolean };

export type SearchQuery = { text?: string; vector?: number[]; limit: number };
export type Found = { space: Space; key: string; value: Json; score: number };

/** Who sees the same records: one process, one machine, or every machine. */
export type Reach = "process" | "machine" | "shared";

/**
 * The service that a store plugin provides under the name `store`. A write that has resolved survives a kill.
 * Conversations, long-term memory, journals and locks are all built on these methods.
 */
export interface Store {
  reach(): Promise<Reach>;
  get(space: Space, key: string): Promise<Stored | null>;
  /** Gives the new revision, or null if `ifRevision` did not hold. */
  put(space: Space, key: string, value: Json, options?: PutOptions): Promise<number | null>;
  /** The records of exactly this space, in the order of their last write. */
  list(space: Space, options?: ListOptions): Promise<Stored[]>;
  /** With `ifRevision`, leaves a record that has been written since. */
  delete(space: Space, key: string, options?: { ifRevision?: number }): Promise<void>;
  /** Deletes a space and all spaces below it. */
  clear(space: Space): Promise<void>;
  /** The best matches in a space and all spaces below it, best first. */
  search(space: Space, query: SearchQuery): Promise<Found[]>;
  /**
   * True if revisions are whole numbers, and a reader who sees a write also sees the earlier revisions of its space.
   * Runs are indexed only in such a store. In any other, a search for runs reads them all.
   */
  isOrdered?(): Promise<boolean>;
}

/** All that is kept about a user lies below this space, so that one `clear` forgets them. */
export function userSpace(user: string | undefined): Space {
  return ["users", user ?? ""];
}

/** Where a plugin keeps what belongs to one conversation of one user. */
export function conversationSpace(owner: { user?: string; conversation?: string }, ...below: string[]): Space {
  return [...userSpace(owner.user), owner.conversation ?? "", ...below];
}
