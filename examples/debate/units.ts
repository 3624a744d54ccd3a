// Ignores the story and looks at the two quantities. It tells sums from products, and guesses the rest from their sizes.
import { type Input, solve } from "./solver.ts";

export default (input: Input) =>
  solve(input, ({ quantities: [first, second] }) => {
    const isAlike = first.unit === second.unit || ["", "more", "of", "are", "fewer"].includes(second.unit);
    if (isAlike) {
      const scores = first.amount > second.amount ? { "-": 1.5, "+": 1 } : { "+": 1.5, "-": 1 };
      return { scores, reason: `both numbers count ${first.unit}` };
    }
    const ratio = Math.max(first.amount, second.amount) / Math.min(first.amount, second.amount);
    return Number.isInteger(ratio)
      ? { scores: { "÷": 2, "×": 1 }, reason: `${first.unit} and ${second.unit} differ, and the numbers divide` }
      : { scores: { "×": 2 }, reason: `${first.unit} and ${second.unit} differ, and the numbers do not divide` };
  });
