import { createRemoteJWKSet, errors, type JWTPayload, jwtVerify } from "jose";
import type { AuthSettings } from "../../config/auth.js";
import { ConclaveError } from "../../protocol/errors.js";
import { isJsonObject, type Json, type JsonObject } from "../../protocol/json.js";
import { HttpError } from "../errors.js";
import type { Caller } from "./caller.js";

/** A token is verified again after this long, so that a key which the issuer has withdrawn stops working. */
const TRUSTED_FOR = 60_000;
const MAX_CACHED = 10_000;
/** Seconds by which the issuer's clock may be ahead or behind. */
const CLOCK_TOLERANCE = 5;

/** The faults of the issuer's key server, as opposed to those of a token. */
const KEYS_UNAVAILABLE = ["ERR_JOSE_GENERIC", "ERR_JWKS_TIMEOUT", "ERR_JWKS_INVALID"];

/** Verifies JWTs. A signature costs more than a whole run, so what a token proved is remembered. */
export class TokenVerifier {
  private readonly verified = new Map<string, { caller: Caller; until: number }>();
  private readonly check: (token: string) => Promise<{ payload: JWTPayload }>;

  constructor(private readonly settings: AuthSettings) {
    const { secret, jwks, issuer, audience } = settings;
    const options = { issuer, audience, clockTolerance: CLOCK_TOLERANCE };
    const keys = jwks && createRemoteJWKSet(new URL(jwks));
    const bytes = Buffer.from(secret ?? "");
    this.check = (token) =>
      keys ? jwtVerify(token, keys, options) : jwtVerify(token, bytes, { ...options, algorithms: ["HS256"] });
  }

  async verify(token: string): Promise<Caller> {
    const known = this.verified.get(token);
    if (known && Date.now() < known.until) return known.caller;
    const { payload } = await this.check(token).catch((error) => Promise.reject(explain(error)));
    const caller = this.callerOf(payload);
    if (this.verified.size >= MAX_CACHED) this.verified.clear();
    this.verified.set(token, { caller, until: Math.min(Date.now() + TRUSTED_FOR, caller.expiresAt ?? Infinity) });
    return caller;
  }

  /** The claims about the token itself are left out, since a run outlives it. */
  private callerOf({ exp, nbf: _nbf, iat: _iat, jti: _jti, ...rest }: JWTPayload): Caller {
    const claims = rest as JsonObject;
    const user = Number.isSafeInteger(claims.sub) ? String(claims.sub) : claims.sub;
    if (typeof user !== "string" || !user) throw refusal('it has no "sub" claim to name its user');
    const isStaff = Object.entries(this.settings.staff).some(([name, wanted]) =>
      [wanted].flat().some((value) => [claimOf(claims, name)].flat().includes(value)),
    );
    return { role: isStaff ? "staff" : "customer", user, claims, expiresAt: exp && (exp + CLOCK_TOLERANCE) * 1000 };
  }
}

/** A name with dots is one claim, as Auth0's URLs are, or else a path, as Keycloak's `realm_access.roles` is. */
function claimOf(claims: JsonObject, name: string): Json | undefined {
  const step = (value: Json | undefined, key: string) => (isJsonObject(value) ? value[key] : undefined);
  return claims[name] ?? name.split(".").reduce(step, claims);
}

function explain(error: Error): ConclaveError {
  if (error instanceof errors.JOSEError && !KEYS_UNAVAILABLE.includes(error.code)) return refusal(error.message);
  return new ConclaveError("UNAVAILABLE", "the keys at auth.jwks could not be fetched", { cause: error });
}

const refusal = (why: string) => new HttpError(401, "PERMISSION_DENIED", `the token is not valid: ${why}`);
