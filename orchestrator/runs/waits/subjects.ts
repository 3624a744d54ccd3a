import { randomUUID } from "node:crypto";
import { Call } from "../../../protocol/call/call.js";
import { subjectService } from "../../../protocol/plugin/waits.js";
import type { Dispatcher } from "../../dispatch/dispatcher.js";
import type { Registry } from "../../lifecycle/registry.js";

const QUESTION = /[?？؟]\s*$/;
/** Words from which a message that does not fit the schema is a new request, and not a wrong answer. */
const SENTENCE = 5;
const ROUTER_TIMEOUT = 5000;

export interface SubjectsDeps {
  registry: Pick<Registry, "coordinatorOf">;
  dispatcher: Pick<Dispatcher, "send">;
}

/** Whether a message clearly turns away from a question. `path` has the plugins that led to the one that asked. */
export async function changesSubject(
  deps: SubjectsDeps,
  text: string,
  path: string[],
  fits: boolean,
): Promise<boolean> {
  const words = [...new Intl.Segmenter(undefined, { granularity: "word" }).segment(text.slice(0, 200))];
  const count = words.filter(({ isWordLike }) => isWordLike).length;
  // "Tuesday?" is an unsure answer, and "any news?" is not an answer.
  if ((QUESTION.test(text.slice(-20)) && count > 1) || (!fits && count >= SENTENCE)) return true;
  for (const [at, router] of path.slice(0, -1).entries()) {
    if (deps.registry.coordinatorOf(router)?.forwards && (await routesAway(deps, router, text, path[at + 1])))
      return true;
  }
  return false;
}

/** A coordinator that does not provide the service has no opinion. */
function routesAway(
  { dispatcher }: SubjectsDeps,
  to: string,
  text: string,
  agent: string | undefined,
): Promise<boolean> {
  const operation = { kind: "service", name: subjectService(to), method: "leaves" } as const;
  return new Promise((resolve) => {
    const request = { run: { id: randomUUID() }, from: "", to, operation, input: [text, agent] };
    const call = new Call(request, ({ output }) => resolve(output === true));
    call.clock.limit(ROUTER_TIMEOUT);
    dispatcher.send(call);
  });
}
