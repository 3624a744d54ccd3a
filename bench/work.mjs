// What every contender computes. Each step takes no time, so what is measured is the framework.
import { sentences } from "./prose.mjs";

export const DESKS = ["billing", "orders", "tech"];
export const MEMBERS = [0, 1, 2];

export const deskOf = (text) => DESKS.find((desk) => text.startsWith(`/${desk}`));
export const reply = (desk, text) => `${desk}: ${text}`;
export const increment = ({ n }) => ({ n: n + 1 });

/** The members split three ways at first, so that nobody can stop early, and two agree in the second round. */
export const opinion = (member, round) => (round === 1 ? ["a", "b", "c"] : ["a", "d", "d"])[member];
export const majority = (answers) => answers.find((answer, i) => answers.indexOf(answer) !== i);

export const TOOL = { name: "add", description: "Adds two numbers" };
export const add = ({ a, b }) => a + b;
export const toolArguments = (question) => JSON.stringify({ a: Number(question), b: 1 });
export const conclusion = (sum) => `The sum is ${sum}`;

/** An AI SDK model that asks for the tool, and then answers with its result. */
export const languageModel = {
  specificationVersion: "v3",
  provider: "bench",
  modelId: "scripted",
  supportedUrls: {},
  async doGenerate({ prompt }) {
    const [part] = prompt.at(-1).content;
    const isResult = part.type === "tool-result";
    const call = { type: "tool-call", toolCallId: "1", toolName: TOOL.name, input: toolArguments(part.text) };
    return {
      content: [isResult ? { type: "text", text: conclusion(part.output.value) } : call],
      finishReason: { unified: isResult ? "stop" : "tool-calls" },
      usage: { inputTokens: { total: 10 }, outputTokens: { total: 5 } },
      warnings: [],
    };
  },
};

const PADDING = "x".repeat(180);
const counting = (stages) => ({ input: (n) => ({ n }), expected: (n) => ({ n: n + stages }) });
const summing = { input: String, expected: (n) => conclusion(n + 1) };
const echoing = { input: (n) => ({ n, text: PADDING }), expected: (n) => ({ n, text: PADDING }) };
const ticket = (n) => `/${DESKS[n % 3]} ticket ${n}`;

const TOPICS = {
  billing: ["my invoice", "a double charge", "my refund", "the card payment", "the monthly fee", "a tax receipt"],
  orders: ["my parcel", "the late delivery", "the tracking link", "a missing item", "the courier", "my shipment"],
  tech: ["the login page", "a password reset", "the app crashing", "an error screen", "the firmware", "wifi pairing"],
};
const PHRASINGS = [
  (topic) => `Hello, I have a question about ${topic} and hope that you can help`,
  (topic) => `Could somebody please look into ${topic} for me today?`,
  (topic) => `I wrote last week about ${topic} and have heard nothing since`,
  (topic) => `Something seems to be wrong with ${topic}, what should I do now?`,
  (topic) => `Who can I talk to about ${topic}? It is quite urgent`,
];

/** What the served router is trained on, by desk. */
export const EXAMPLES = Object.fromEntries(
  DESKS.map((desk) => [desk, TOPICS[desk].flatMap((topic) => PHRASINGS.map((phrase) => phrase(topic)))]),
);
/** The same routing for a peer that has no classifier. */
export const deskOfTicket = (text) => DESKS.find((desk) => TOPICS[desk].some((topic) => text.includes(topic)));

function message(n) {
  const examples = EXAMPLES[DESKS[n % 3]];
  return `${examples[Math.floor(n / 3) % examples.length]} (ref ${n})`;
}
const answered = (n) => reply(DESKS[n % 3], message(n));

/**
 * More conversations are open than requests are in flight, so a message seldom waits for the one before it. Their number
 * is a multiple of three, so each keeps to one desk.
 */
const [OPEN_CONVERSATIONS, TURNS] = [129, 10];
const conversationOf = (n) => `${Math.floor(n / (OPEN_CONVERSATIONS * TURNS))}-${n % OPEN_CONVERSATIONS}`;

export const EMBEDDING_MODEL = "Xenova/all-MiniLM-L6-v2";
const TEXTS = 128;
const KNOWN_PAIR = ["How do I reset my password?", "I cannot log in because I forgot the password to my account."];
let prose;

/** Sentences of all lengths, between two whose similarity is known. */
function batchOfTexts() {
  prose ??= sentences().filter((_, i) => i % 16 === 0);
  return [KNOWN_PAIR[0], ...prose.slice(0, TEXTS - 2), KNOWN_PAIR[1]];
}

export function summarise(vectors) {
  const similarity = vectors[0].reduce((sum, x, i) => sum + x * vectors.at(-1)[i], 0);
  return { n: vectors.filter(({ length }) => length === 384).length, text: similarity.toFixed(2) };
}

/** The input of run number n, and the output that it must give. */
export const WORK = {
  served: { input: (n) => ({ input: message(n) }), expected: answered },
  unrecorded: { input: (n) => ({ input: message(n) }), expected: answered },
  conversations: { input: (n) => ({ input: message(n), conversation: conversationOf(n) }), expected: answered },
  echo: { input: (n) => ({ input: message(n) }), expected: message },
  router: { input: ticket, expected: (n) => reply(DESKS[n % 3], ticket(n)) },
  pipeline10: counting(10),
  pipeline100: counting(100),
  debate: { input: (n) => `question ${n}`, expected: () => "d" },
  toolLoop: summing,
  toolLoopHttp: summing,
  sandbox: echoing,
  coldStart: echoing,
  nats: echoing,
  durable: counting(10),
  postgres: counting(10),
  embeddings: { input: batchOfTexts, expected: () => ({ n: TEXTS, text: "0.77" }) },
  waiting: counting(1),
};

/** For `waiting`: a step that holds its run until the heap has been measured. */
export const hold = { arrived: 0, released: undefined };
export async function wait(value) {
  hold.arrived++;
  await hold.released;
  return increment(value);
}
