import type { Call } from "../../protocol/call/call.js";
import { ConclaveError } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json.js";
import type { WaitRequest } from "../../protocol/plugin/waits.js";
import { findJournal } from "./journal/journal.js";

/** Gives the answer to a question or a sleep that has ended. A pending one pauses the call. */
export async function waitFor(call: Call, request: WaitRequest): Promise<Json> {
  const journal = findJournal(call.run);
  if (!journal?.recording) {
    const message = `"${call.to}" cannot wait in a run that is not recorded; set store: sqlite, or record: true`;
    throw new ConclaveError("PERMISSION_DENIED", message);
  }
  const subject = request.kind === "timer" ? request.step : request.text;
  const name = JSON.stringify([call.to, request.kind, subject, request.nth]);
  try {
    return await journal.recording.wait(call, journal.keyOf(call), journal.decisions.keyOf(call, name), request);
  } catch (thrown) {
    const error = ConclaveError.from(thrown, "UNAVAILABLE");
    if (error.code === "PAUSED") call.pause(error);
    throw error;
  }
}
