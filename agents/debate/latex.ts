/** Commands that change only how their argument looks. */
const STYLED = /\\(?:math(?:bf|rm|it|sf|tt)|text(?:bf|it|rm|normal)?|bm|boldsymbol|mbox)\s*\{([^{}]*)\}/g;
const FRACTION = /\\[dt]?frac\s*(?:\{\s*(-?[\d.]+)\s*\}|(\d))\s*(?:\{\s*([\d.]+)\s*\}|(\d))/g;
const MATH = /^(?:\\\(((?:(?!\\\)).)+)\\\)|\\\[((?:(?!\\\]).)+)\\\])$/s;

/** The text that a short piece of LaTeX shows, so that `\mathbf{B}` is `B` and `1{,}200` is `1,200`. */
export function withoutLatex(written: string): string {
  const [, inline, display] = MATH.exec(written) ?? [];
  let text = inline ?? display ?? written;
  for (let before = ""; before !== text; ) [before, text] = [text, text.replace(STYLED, "$1")];
  return text
    .replace(/\{,\}/g, ",")
    .replace(
      FRACTION,
      (_, top, digit, bottom, other) => `${/^-/.test(top) ? "" : " "}${top ?? digit}/${bottom ?? other}`,
    )
    .replace(/^\s*- (?=\d+\/)/, "-")
    .replace(/\\[dt]frac/g, "\\frac")
    .replace(/\\(?:left|right)(?=[()[\]|])|\\displaystyle\b|\\!/g, "")
    .replace(/\\[,;: ]/g, " ")
    .replace(/\^\{?\\circ\b\}?/g, "°")
    .replace(/\\([$%])/g, "$1")
    .trim();
}
