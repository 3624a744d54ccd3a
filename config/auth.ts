import { z } from "zod";

const count = z.int().positive();
const text = z.string().min(1);
const claimValue = z.union([text, z.boolean()]);

export const CustomerLimits = z.strictObject({
  requestsPerMinute: count.default(600),
  runsPerMinute: count.default(60),
  runsAtOnce: count.default(8),
  daily: z
    .strictObject({ tokens: count, cost: z.number().positive() })
    .partial()
    .optional()
    .describe("What a customer's runs may use in one day, in UTC"),
});
export type CustomerLimits = z.infer<typeof CustomerLimits>;

export const AuthSettings = z
  .strictObject({
    secret: z.string().min(32, "must have at least 32 characters, or it could be guessed from a token").optional(),
    jwks: z
      .url({ protocol: /^https?$/ })
      .regex(/^https:|^http:\/\/(localhost|127\.0\.0\.1|\[::1\])[:/]/, "must use https")
      .optional()
      .describe("The URL of the issuer's public keys"),
    issuer: text.optional(),
    audience: text.optional(),
    staff: z
      .record(text, z.union([claimValue, z.array(claimValue)]))
      .default({})
      .describe("A token with one of these claims, such as { role: support }, is a staff member's"),
    limits: CustomerLimits.prefault({}).describe("For each customer"),
  })
  .refine(({ secret, jwks }) => !secret || !jwks, "give secret or jwks, not both")
  .refine(
    ({ jwks, issuer, audience }) => !jwks || (issuer && audience),
    "jwks needs issuer and audience, or tokens that were made for other applications would pass",
  );
export type AuthSettings = z.infer<typeof AuthSettings>;
