import { hash, timingSafeEqual } from "node:crypto";
import type { FastifyRequest } from "fastify";
import type { AuthSettings } from "../../config/auth.js";
import type { Conclave } from "../../index.js";
import { ConclaveError } from "../../protocol/errors.js";
import { HttpError } from "../errors.js";
import { isLoopback } from "../guard.js";
import { type Caller, OPERATOR } from "./caller.js";
import type { TokenVerifier } from "./tokens.js";

/** Tells who sent a bearer token: the operator, or the user of a JWT. */
export class Authenticator {
  private readonly operatorDigest: Buffer | undefined;
  private current?: { settings: AuthSettings; verifier: Promise<TokenVerifier> };
  /** Once a server has asked for credentials, no reload makes it stop. */
  private hasHadCredentials: boolean;

  constructor(
    private readonly app: Conclave,
    token: string | undefined,
    isMounted: boolean,
  ) {
    if (token && !/^[!-~]+$/.test(token)) {
      throw new ConclaveError("INVALID_CONFIG", "the token must be printable ASCII with no spaces, to fit in a header");
    }
    this.operatorDigest = token ? digest(token) : undefined;
    this.hasHadCredentials = Boolean(token) || isMounted || app.auth !== undefined;
  }

  /** Whether everybody who can reach the server is its operator. */
  get isOpen(): boolean {
    this.hasHadCredentials ||= this.app.auth !== undefined;
    return !this.hasHadCredentials;
  }

  async identify(authorization = ""): Promise<Caller> {
    if (this.isOpen) return OPERATOR;
    const token = authorization.replace(/^bearer +/i, "");
    if (this.operatorDigest && timingSafeEqual(digest(token), this.operatorDigest)) return OPERATOR;
    const settings = this.app.auth;
    if (token && settings && (settings.secret ?? settings.jwks))
      return (await this.verifierFor(settings)).verify(token);
    throw new HttpError(401, "PERMISSION_DENIED", "sign in, or send a valid token as Authorization: Bearer <token>");
  }

  /** A reload brings new settings, and with them a verifier that remembers no token. */
  private verifierFor(settings: AuthSettings): Promise<TokenVerifier> {
    if (this.current?.settings !== settings) {
      this.current = { settings, verifier: import("./tokens.js").then((module) => new module.TokenVerifier(settings)) };
    }
    return this.current.verifier;
  }
}

/** How a server that listens at `host` tells its callers apart. Only on loopback may it ask for no credentials. */
export function entranceAt(host: string, app: Conclave, token: string | undefined) {
  const authenticator = new Authenticator(app, token, false);
  const { isOpen } = authenticator;
  if (isOpen && !isLoopback(host)) {
    const fix = "set a token in CONCLAVE_TOKEN, or auth in the config";
    throw new ConclaveError("INVALID_CONFIG", `to listen on ${host}, beyond loopback, ${fix}`);
  }
  return { host, isOpen, identify: ({ headers }: FastifyRequest) => authenticator.identify(headers.authorization) };
}

/** Hashing gives equal lengths, so that the comparison takes the same time whatever was sent. */
function digest(text: string): Buffer {
  return hash("sha256", text, "buffer");
}
