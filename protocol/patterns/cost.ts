import { createRequire } from "node:module";
import type { AST } from "@eslint-community/regexpp";

/**
 * The worst case for a part of a pattern at one position: the number of ways to match, and the steps to try them all.
 */
type WorstCase = { ways: number; steps: number };

/** An upper bound on the steps of a job, as a function of its text's length. */
export type Cost = (length: number) => number;

const require = createRequire(import.meta.url);

export function parsePattern(source: string, flags: string): AST.Pattern {
  const { RegExpParser } = require("@eslint-community/regexpp") as typeof import("@eslint-community/regexpp");
  return new RegExpParser().parsePattern(source, 0, source.length, { unicode: flags.includes("u") });
}

/** The most steps that a backtracking engine takes to try a pattern at every position of a text. */
export function costOf(source: string, flags: string): Cost {
  const pattern = parsePattern(source, flags);
  return (length) => (length + 1) * worstCaseOf(pattern, length).steps;
}

function worstCaseOf(node: AST.Node, length: number): WorstCase {
  if ("alternatives" in node) {
    const efforts = node.alternatives.map((each) => worstCaseOf(each, length));
    const sum = (key: keyof WorstCase) => efforts.reduce((total, worstCase) => total + worstCase[key], 0);
    // The engine never backtracks into a lookaround that has matched.
    return { ways: node.type === "Assertion" ? 1 : sum("ways"), steps: sum("steps") };
  }
  if (node.type === "Alternative") {
    const whole = { ways: 1, steps: 1 };
    for (const { ways, steps } of node.elements.map((each) => worstCaseOf(each, length))) {
      whole.steps += whole.ways * steps;
      whole.ways *= ways;
    }
    return whole;
  }
  if (node.type === "Quantifier") {
    const { ways, steps } = worstCaseOf(node.element, length);
    const most = Math.min(node.max, node.min + length);
    if (ways === 1) return { ways: most - node.min + 1, steps: (most + 1) * steps };
    return { ways: 2 * ways ** most, steps: 2 * ways ** most * steps };
  }
  return { ways: 1, steps: node.type === "Backreference" ? length + 1 : 1 };
}
