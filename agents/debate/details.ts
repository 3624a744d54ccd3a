import type { ErrorData } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import type { Standing } from "./vote.js";

/** What one member said in one round. `answer` is null if it abstained. */
export type Turn = { round: number; member: string; reply: Json; answer: Json; error?: ErrorData };

/** The judge's reply for one ordering of the candidates. `answer` is null if the judge named none of them. */
export type Ruling = { reply: Json; answer: Json };

export type DebateDetails = {
  by: "agreement" | "majority" | "weighted" | "judge";
  /** True if the tie rule chose the winner, or if the judge chose differently in the two orderings. */
  tie: boolean;
  rounds: number;
  /** The round that was counted, if later rounds were discarded. */
  decidedIn?: number;
  /** The votes of the counted round, or else of the last round, most votes first. */
  tally: Standing[];
  transcript: Turn[];
  rulings?: Ruling[];
};
