import { createRequire } from "node:module";

const TAG =
  /<\/(?:p|div|span|td|table|body|html|font|a|b|i|strong|em|li|blockquote|pre|h\d)>|<br ?\/?>|^\s*<(?:!doctype|html|body|div|p)[\s>]/i;
/** What a customer wrote comes early, and these limits keep a huge page cheap. */
const [MAX_LENGTH, MAX_TAGS] = [200_000, 3000];
const SKIPPED = [
  ..."head title style script img hr [hidden] .gmail_signature .moz-signature #Signature #signature".split(" "),
  '[style*="display:none"i]',
  '[style*="display: none"i]',
];

let convert: ((html: string) => string) | undefined;

export function isHtml(text: string): boolean {
  return text.includes("<") && TAG.test(text);
}

/** The text that a mail client would show, with quotations marked by ">". */
export function htmlToText(html: string): string {
  convert ??= createRequire(import.meta.url)("html-to-text").compile({
    wordwrap: false,
    baseElements: { selectors: [] },
    limits: { maxDepth: 100, ellipsis: "" },
    selectors: [
      ...SKIPPED.map((selector) => ({ selector, format: "skip" })),
      ...["td", "th"].map((selector) => ({ selector, format: "block" })),
      { selector: "a", options: { ignoreHref: true } },
    ],
  }) as (html: string) => string;
  // One pasted picture can be longer than the limit.
  const start = html.replace(/;base64,[\w+/=]+/g, "").slice(0, MAX_LENGTH);
  return convert(start.split("<", MAX_TAGS).join("<"));
}
