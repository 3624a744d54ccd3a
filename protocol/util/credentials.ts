import { apart } from "./text.js";

export const PEM_END = "-----END [A-Z ]{1,40}-----";
/** Matches the rest of a PEM block: up to its last line, or to the end of its base64 lines if it is truncated. */
const PRIVATE_KEY = String.raw`-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:[^]{0,10000}?${PEM_END}|(?:(?:\s|\\[nr]){1,12}[A-Za-z\d+/=]{16,100}){1,80})`;
const TOKEN = apart(
  /(?:sk-|[sr]k_(?:live|test)_|gh[opsur]_|github_pat_|xox[abprs]-|AIza)[\w-]{20,500}|A[KS]IA[A-Z\d]{16}|eyJ[\w-]{8,500}\.[\w-]{8,4000}\.[\w-]{8,1400}/,
  /[\w-]/,
);

/** Private keys, well-known API tokens and JWTs. Every repeat is bounded, so a search takes linear time. */
export const CREDENTIAL = new RegExp(`${PRIVATE_KEY}|${TOKEN.source}`, "g");
