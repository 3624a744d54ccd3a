import type { IncomingMessage, ServerResponse } from "node:http";
import { getHeapStatistics } from "node:v8";
import type { FastifyInstance, FastifyRequest } from "fastify";
import { ConclaveError } from "../protocol/errors.js";
import { type Json, parseJson } from "../protocol/json.js";

/** A run copies its input several times, so request bodies may use only a small share of the heap. */
const HEAP_SHARE = 1 / 16;
/**
 * Bodies up to this size in memory have a reserve of their own, so that large ones cannot shut out ordinary requests.
 */
const SMALL = 256 * 1024;
const RESERVE = 1.25;

/** About how many bytes of heap V8 takes for an object or array, and for each member of one. */
const CONTAINER = 64;
const MEMBER = 16;
const [QUOTE, BACKSLASH, BRACE, BRACKET, COMMA, COLON] = Buffer.from('"\\{[,:');

type Done = (error: Error | null, body?: Json) => void;

/** One body's share of the budget. It is given back when the request and its run have both ended. */
type Share = { weight: number; holders: number; release(): void };

declare module "fastify" {
  interface FastifyRequest {
    share: Share | null;
  }
}

/** Keeps a body counted against the budget while a run that outlives the request still uses it. */
export function holdBody({ share }: FastifyRequest, until: Promise<unknown>): void {
  if (!share) return;
  share.holders++;
  until.then(share.release, share.release);
}

/** Takes JSON bodies alone, and bounds the memory of all that are in flight. A body is refused before it is parsed. */
export function acceptJson(http: FastifyInstance, maxBody: number): void {
  const budget = Math.floor(Math.max(getHeapStatistics().heap_size_limit * HEAP_SHARE, 2 * maxBody));
  let used = 0;

  const take = (share: Share, weight: number): ConclaveError | undefined => {
    const total = share.weight + weight;
    if (total > budget) {
      return new ConclaveError("TOO_LARGE", `the body has too many values: parsed, it would pass ${budget} bytes`);
    }
    if (used + weight > budget * (total <= SMALL ? RESERVE : 1)) {
      return new ConclaveError("OVERLOADED", "the request bodies in flight take all the memory that they may");
    }
    share.weight = total;
    used += weight;
    return undefined;
  };

  const shareFor = (response: ServerResponse): Share => {
    const share: Share = {
      weight: 0,
      holders: 1,
      release() {
        if (--share.holders > 0) return;
        used -= share.weight;
        share.weight = 0;
      },
    };
    response.on("close", share.release);
    return share;
  };

  const read = (body: IncomingMessage, share: Share, done: Done) => {
    const chunks: Buffer[] = [];
    const weigh = scale();
    let length = 0;
    const refuse = (error: Error) => {
      body.off("data", add).off("end", end).off("error", cutShort).resume();
      chunks.length = 0;
      // The share is released at once, to make room for the bodies that are still arriving.
      used -= share.weight;
      share.weight = 0;
      done(error);
    };
    const add = (chunk: Buffer) => {
      length += chunk.length;
      const refusal = length > maxBody ? tooLarge(maxBody) : take(share, weigh(chunk));
      if (refusal) refuse(refusal);
      else chunks.push(chunk);
    };
    const end = () => {
      body.off("error", cutShort);
      parse(Buffer.concat(chunks.splice(0)).toString(), done);
    };
    const cutShort = () => refuse(new ConclaveError("INVALID_INPUT", "the body was cut short"));
    body.on("data", add).on("end", end).on("error", cutShort);
  };

  http.decorateRequest("share", null);
  http.addHook("preParsing", (request, { raw }, body, done) => {
    request.share = shareFor(raw);
    done(null, body);
  });
  // Forms and plain text are refused, since a web page can post them to another origin without a preflight.
  http.removeAllContentTypeParsers();
  http.addContentTypeParser("application/json", (request, body, done) => {
    if (Number(request.headers["content-length"]) > maxBody) done(tooLarge(maxBody));
    else read(body, request.share as Share, done);
  });
}

function parse(text: string, done: Done): void {
  let value: Json | undefined;
  try {
    value = text ? parseJson(text) : undefined;
  } catch (error) {
    return void done(new ConclaveError("INVALID_INPUT", `the body is not JSON: ${(error as Error).message}`));
  }
  done(null, value);
}

function tooLarge(maxBody: number): ConclaveError {
  return new ConclaveError("TOO_LARGE", `the body is larger than the limit of ${maxBody} bytes (--max-body)`);
}

/** Estimates the heap that each next piece of a JSON text will take: the three bytes of `{},` take over sixty. */
function scale(): (chunk: Buffer) => number {
  let isInString = false;
  let isEscaped = false;
  return (chunk) => {
    let weight = chunk.length;
    for (let i = 0; i < chunk.length; i++) {
      const byte = chunk[i];
      if (isEscaped) isEscaped = false;
      else if (byte === QUOTE) isInString = !isInString;
      else if (isInString) isEscaped = byte === BACKSLASH;
      else if (byte === BRACE || byte === BRACKET) weight += CONTAINER;
      else if (byte === COMMA || byte === COLON) weight += MEMBER;
    }
    return weight;
  };
}
