import type { ErrorData } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import type { Standing } from "./vote.js";

/** What one member said in one round. `answer` is null if it abstained. */
export type Turn = { round: number; member: string; reply: Json; answer: Json; error?: ErrorData };

/** What the judge said to one order of the candidates. `answer` is null if it named none of them. */
export type Ruling = { reply: Json; answer: Json };

export type DebateDetails = {
  by: "agreement" | "majority" | "weighted" | "judge";
  /** The tie rule chose the winner, or the judge did not choose the same answer in both orders. */
  tie: boolean;
  rounds: number;
  /** The round that was counted, if later ones were set aside. */
  decidedIn?: number;
  /** The count of that round, or else of the last, most votes first. */
  tally: Standing[];
  transcript: Turn[];
  rulings?: Ruling[];
};
