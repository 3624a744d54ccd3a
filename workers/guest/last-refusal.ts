// Libraries often catch a refusal and throw an error of their own, with no `cause`. The guest remembers the last refusal,
// so that such an error can still name the missing grant.

let last: Error | undefined;

export function noteRefusal<T extends Error>(error: T): T {
  last = error;
  return error;
}

export function lastRefusal(): Error | undefined {
  return last;
}
