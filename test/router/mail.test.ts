import { expect, test } from "vitest";
import { readMessage } from "#agents/router/mail/message.js";
import { desk, EXAMPLES } from "./desk.js";
import { WRAPPERS } from "./wrappers.js";

const [OWN, OTHER] = ["I forgot my password", "Where is my package? My order has not arrived yet"];

test.each(Object.keys(WRAPPERS))("only the customer's words are read of %s", (name) => {
  expect(readMessage(WRAPPERS[name]!(OWN, OTHER)).written).toBe(OWN);
});

test.each([
  "Hello",
  "Thanks",
  "Hi my card is lost, sorry",
  "Is 3 < 5 and <b> a tag?",
  "From: London\nTo: Paris\nHow much is a ticket?",
  "I got a code.\nThanks\nbut it does not work when I type it",
  "The app wrote:\nerror 12",
  "I have two questions:\n---\nwhere can I find my invoice?",
  "Call me\nmy number is +44 20 7946 0958",
])("nothing is cut from %j", (text) => {
  expect(readMessage(text).written).toBe(text);
});

test("the desk gets the whole mail, and a rule does not see the quoted part", async () => {
  const app = await desk({}, { tech: (input: unknown) => input });
  const mail = WRAPPERS["a Gmail reply in HTML"]!(OWN, OTHER);
  expect(await app.run(mail)).toMatchObject({ output: mail, details: { agent: "tech" } });
  const ruled = await desk({ routes: { billing: { match: "refund" }, tech: { match: "^/tech" } } });
  expect((await ruled.run("<p>/tech</p><blockquote>refund</blockquote>")).output).toBe("tech");
  expect((await ruled.run({ Subject: "Refund", text: "see above" })).output).toBe("billing");
});

test("a subject counts, but a reply's only when the body says too little", async () => {
  const app = await desk();
  const route = async (input: unknown) => (await app.run(input)).output;
  expect(await route({ subject: "Charged twice", text: "Please fix this." })).toBe("billing");
  expect(await route({ subject: "Charged twice", text: null })).toBe("billing");
  expect(await route("From: a@example.com\nSubject: Charged twice\n\nPlease fix this.")).toBe("billing");
  expect(await route({ subject: "Re: I was charged twice this month", text: OWN })).toBe("tech");
  expect(await route({ subject: "Re: Charged twice", text: "Any news?" })).toBe("billing");
});

test.each([
  "---------- Forwarded message ---------\nFrom: Ann <a@example.com>\nDate: Mon, 4 May 2026\nTo: b@example.com\n\n",
  "Begin forwarded message:\n\n> From: Ann <a@example.com>\n> Date: 4 May 2026\n>\n> ",
])("a forwarded mail is routed when the note above it says too little: %j", async (opening) => {
  const app = await desk();
  expect((await app.run(`FYI, see below.\n\n${opening}${OWN}`)).output).toBe("tech");
  expect((await app.run(`${opening}${OWN}`)).output).toBe("tech");
});

test("examples are read as mail too", async () => {
  const signed = (texts: string[], name: string) => ({ examples: texts.map((text) => WRAPPERS[name]!(text, OTHER)) });
  const routes = { billing: signed(EXAMPLES.billing, "an Outlook reply"), tech: signed(EXAMPLES.tech, "a signature") };
  const app = await desk({ routes });
  expect((await app.run(OTHER)).output).toBe("human");
  expect((await app.run("I want a refund")).output).toBe("billing");
});

test.each(["<div>", "<blockquote>", "> ", "\n>", "From: a\n", "Hi \n", "a", " ", "Re: ", "<p a='"])(
  "a megabyte of %j is read",
  (piece) => {
    expect(readMessage(`<p>${OWN}</p>\n${piece.repeat(1e6 / piece.length)}`).written).toContain(OWN);
    expect(readMessage(`${OWN}\n${piece.repeat(1e6 / piece.length)}`).written).toContain(OWN);
  },
);
