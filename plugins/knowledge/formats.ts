import { createRequire } from "node:module";
import { type Section, sectionsOf } from "./passages.js";

/** `title` is missing when the file gives none. */
export type Content = { title?: string; sections: Section[] };

type Reader = (bytes: Uint8Array) => Content | Promise<Content>;

const decode = (bytes: Uint8Array): string => new TextDecoder("utf-8", { fatal: true }).decode(bytes);

const plain: Reader = (bytes) => ({ sections: [{ headings: [], text: decode(bytes) }] });
const markdown: Reader = (bytes) => fromMarkdown(decode(bytes));
const html: Reader = (bytes) => fromHtml(decode(bytes));

export const READERS: Record<string, Reader> = {
  ".md": markdown,
  ".mdx": markdown,
  ".markdown": markdown,
  ".html": html,
  ".htm": html,
  ".pdf": fromPdf,
  ".txt": plain,
  ".text": plain,
  ".rst": plain,
};

export async function fromMarkdown(text: string): Promise<Content> {
  const [block = "", matter] = /^---\r?\n(?=[\w-]+:)(.*?)\r?\n---(?:\r?\n|$)/s.exec(text) ?? [];
  const title = matter && (await import("yaml")).parseDocument(matter).get("title");
  const sections = sectionsOf(text.slice(block.length));
  return { title: typeof title === "string" && title ? title : sections[0]?.headings[0], sections };
}

// html-to-text has no types, so the little that is used of it is declared here.
type Element = { name: string; data?: string; children?: Element[] };
type Builder = { openBlock(options: object): void; addInline(text: string): void; closeBlock(options: object): void };
type Formatter = (element: Element, walk: (children: unknown, builder: Builder) => void, builder: Builder) => void;
type HtmlToText = { convert(html: string, options: object): string };

const textIn = ({ data = "", children = [] }: Element): string => data + children.map(textIn).join("");

/** Keeps what a reader of the page would read, without its menus, and splits it as Markdown. */
export function fromHtml(page: string): Content {
  const { convert }: HtmlToText = createRequire(import.meta.url)("html-to-text");
  let pageTitle: string | undefined;
  const title: Formatter = (element) => {
    pageTitle ??= textIn(element).trim() || undefined;
  };
  const heading: Formatter = (element, _, builder) => {
    builder.openBlock({ leadingLineBreaks: 2 });
    builder.addInline(`${"#".repeat(Number(element.name[1]))} ${textIn(element)}`);
    builder.closeBlock({ trailingLineBreaks: 2 });
  };
  const code: Formatter = (element, walk, builder) => {
    builder.openBlock({ isPre: true, leadingLineBreaks: 2 });
    builder.addInline("```\n");
    walk(element.children, builder);
    builder.addInline("\n```");
    builder.closeBlock({ trailingLineBreaks: 2 });
  };
  const formatted = (format: string, selectors: string): object[] =>
    selectors.split(" ").map((selector) => ({ selector, format }));
  const text = convert(page, {
    wordwrap: false,
    baseElements: { selectors: [] },
    formatters: { title, heading, code },
    selectors: [
      ...formatted("skip", "nav footer script style noscript template svg img hr [hidden]"),
      ...formatted("heading", "h1 h2 h3 h4 h5 h6"),
      ...formatted("title", "title"),
      ...formatted("code", "pre"),
      { selector: "a", options: { ignoreHref: true } },
      { selector: "table", format: "dataTable", options: { uppercaseHeaderCells: false, maxColumnWidth: 1000 } },
    ],
  });
  const sections = sectionsOf(text.replace(/ {4,}/g, "   "));
  return { title: pageTitle ?? sections[0]?.headings[0], sections };
}

/** A PDF marks no headings, so its sections are its pages. */
async function fromPdf(bytes: Uint8Array): Promise<Content> {
  const { extractText, getDocumentProxy, getMeta } = await import("unpdf");
  const pdf = await getDocumentProxy(new Uint8Array(bytes), { verbosity: 0 });
  try {
    const [{ text: pages }, { info }] = [await extractText(pdf), await getMeta(pdf)];
    if (!pages.some((page) => page.trim())) throw new Error("it has no text; a scan needs OCR first");
    const title = typeof info.Title === "string" && !/^(untitled)?$/i.test(info.Title.trim()) ? info.Title : undefined;
    return { title, sections: pages.map((text) => ({ headings: [], text })) };
  } finally {
    await pdf.loadingTask.destroy();
  }
}
