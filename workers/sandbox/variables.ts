// A variable that is not granted is simply unset, so nothing fails where it is read. These functions find its name.

/** An error may quote any word, so only names like API_KEY count. */
const IN_PROSE = /\b[A-Z][A-Z\d]*(?:_[A-Z\d]+)+\b/g;
const IN_CODE = /\bprocess\.env(?:\??\.(\w+)|\["(\w+)"\])|\{([^{}]*)\}\s*=\s*process\.env\b(?![.[?])/g;
const MAX_NAMED = 5;

/** Advice for an error that names variables which the host has and the plugin cannot see. */
export function variableHints(text: string, visible: string[]): string[] {
  const names = withheld(text.match(IN_PROSE) ?? [], visible).slice(0, MAX_NAMED);
  return names.length ? [`It ${cannotSee(names)}`] : [];
}

/** The variables that a plugin's compiled code reads by name, which the host has and the plugin cannot see. */
export function withheldFromCode(code: string, visible: string[]): string[] {
  const read = [...code.matchAll(IN_CODE)].flatMap(
    ([, dotted, quoted, pattern = ""]) =>
      dotted ?? quoted ?? pattern.split(",").flatMap((each) => /\w+/.exec(each)?.[0] ?? []),
  );
  return withheld(read, [...visible, "TZ"]);
}

export function cannotSee(names: string[]): string {
  const list = names.join(", ");
  return `cannot see the host's ${list}; to allow it, set permissions: { env: [${list}] }`;
}

function withheld(names: string[], visible: string[]): string[] {
  return [...new Set(names)].filter((name) => Object.hasOwn(process.env, name) && !visible.includes(name));
}
