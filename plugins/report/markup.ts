/** HTML that `html` has built. Anything else that goes into a page is escaped, so nobody has to remember to. */
export class Markup {
  constructor(readonly source: string) {}
}

type Content = Markup | string | number | false | undefined | Content[];

function render(content: Content): string {
  if (content instanceof Markup) return content.source;
  if (Array.isArray(content)) return content.map(render).join("");
  if (typeof content === "number") return String(Math.round(content * 10) / 10);
  return content ? content.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`) : "";
}

/** A template tag that escapes its values. Numbers are treated as coordinates, and rounded. */
export function html(literals: TemplateStringsArray, ...contents: Content[]): Markup {
  return new Markup(literals.reduce((source, literal, i) => source + render(contents[i - 1]) + literal));
}
