// Looks for the words that schoolbooks tie to an operation. "More" and "each" often mislead it.
import { type Input, type Operation, type Opinion, solve } from "./solver.ts";

const CUES: Record<Operation, string[]> = {
  "+": ["altogether", "total", "together", "more", "another", "both", "join", "adds"],
  "-": ["left", "remain", "fewer", "less", "still", "change", "longer", "taller", "older", "away"],
  "×": ["each", "every", "per", "times", "area"],
  "÷": ["equally", "equal", "evenly", "share", "shared", "split", "average", "fill"],
};

export default (input: Input) =>
  solve(input, ({ words }) => {
    const scores: Opinion["scores"] = {};
    const seen: string[] = [];
    for (const [operation, cues] of Object.entries(CUES)) {
      const found = cues.filter((cue) => words.includes(cue));
      scores[operation as Operation] = found.length;
      seen.push(...found);
    }
    return { scores, reason: seen.length ? `it says "${seen.join('", "')}"` : "a guess, as there is no keyword" };
  });
