import { splitter } from "../search/split.js";

/** The text below one heading. `headings` lead to it, outermost first. */
export type Section = { headings: string[]; text: string };

/** About what a small sentence encoder reads. */
const PASSAGE_LENGTH = 1000;
const MAX_HEADING = 200;

export const splitLong = splitter(PASSAGE_LENGTH);

/** Splits Markdown at its headings, of both styles. A `#` in fenced code is no heading. */
export function sectionsOf(markdown: string): Section[] {
  const sections: Section[] = [];
  let trail: { level: number; name: string }[] = [];
  let lines: string[] = [];
  let fence: string | undefined;
  const close = (): void => {
    const text = lines.join("\n").trim();
    if (text) sections.push({ headings: trail.map(({ name }) => name), text });
    lines = [];
  };
  const open = (level: number, name: string): void => {
    close();
    trail = [...trail.filter((above) => above.level < level), { level, name }];
  };
  for (const line of markdown.split(/\r\n?|\n/)) {
    const marks = /^ {0,3}(`{3,}(?!.*`)|~{3,})/.exec(line)?.[1];
    if (marks && (!fence || marks.startsWith(fence))) fence = fence ? undefined : marks;
    const [, hashes, name = ""] = (!fence && line.length < MAX_HEADING && /^ {0,3}(#{1,6})\s+(.*)$/.exec(line)) || [];
    const above = lines.at(-1)?.trim() ?? "";
    const isUnderline = !fence && /^(=+|-{2,})\s*$/.test(line) && /^[^-*|>`~]/.test(above) && !lines.at(-2)?.trim();
    if (hashes) open(hashes.length, name.replace(/\s#+\s*$/, "").trim());
    else if (isUnderline && above.length < MAX_HEADING) open(line[0] === "=" ? 1 : 2, (lines.pop() as string).trim());
    else lines.push(line);
  }
  close();
  return sections;
}

/** Splits a section between paragraphs where it can. Each passage begins with the headings above it. */
export function passagesOf({ headings, text }: Section): string[] {
  const pieces: string[] = [];
  for (const paragraph of text.split(/\n[ \t\r]*\n/).flatMap(splitLong)) {
    const last = pieces.at(-1);
    if (last && last.length + paragraph.length < PASSAGE_LENGTH) pieces[pieces.length - 1] = `${last}\n\n${paragraph}`;
    else pieces.push(paragraph);
  }
  return headings.length ? pieces.map((piece) => `${headings.join(" > ")}\n\n${piece}`) : pieces;
}
