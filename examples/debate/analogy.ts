// Does what was done in the worked problems that read most like this one. A likeness in topic often misleads it.
import { type Input, type Operation, type Opinion, solve, wordsOf } from "./solver.ts";

const WORKED: [Operation, string][] = [
  ["+", "A jar holds 14 red beads and 9 blue beads. How many beads are in the jar?"],
  ["+", "There were 21 people on a tram and 6 more got on. How many people are on the tram now?"],
  ["+", "After spending 8 euros, a boy has 15 euros left. How much did he have at first?"],
  ["+", "A van drove 40 km in the morning and 25 km in the afternoon. How far did it drive in all?"],
  ["+", "A girl is 9 years old. Her brother is 4 years older. How old is her brother?"],
  ["-", "A shop had 50 lamps and sold 18 of them. How many lamps are left?"],
  ["-", "One team scored 31 points and the other 24 points. How many more points did the first team score?"],
  ["-", "A coat costs 90 euros and I have saved 55 euros. How much more do I need?"],
  ["-", "Of 28 pupils in a class, 12 are boys. How many are girls?"],
  ["-", "A tower is 60 metres tall and a tree is 22 metres tall. How much taller is the tower?"],
  ["×", "There are 6 shelves with 15 books on each shelf. How many books are there in all?"],
  ["×", "One ticket costs 7 euros. How much do 9 tickets cost?"],
  ["×", "A train travels at 80 km per hour for 3 hours. How far does it travel?"],
  ["×", "A baker makes 45 loaves a day. How many loaves does she make in 6 days?"],
  ["×", "A room is 5 metres long and 4 metres wide. What is its area?"],
  ["÷", "If 36 sweets are shared equally among 4 children, how many does each child get?"],
  ["÷", "A box holds 6 eggs. How many boxes are needed for 54 eggs?"],
  ["÷", "I paid 48 euros for 8 mugs. How much does one mug cost?"],
  ["÷", "A walker covers 5 km per hour. How many hours does it take to walk 20 km?"],
  ["÷", "A rope of 30 metres is cut into 5 equal pieces. How long is each piece?"],
];

/** Words, and pairs of neighbouring words. */
function phrases(words: string[]): Set<string> {
  return new Set(words.flatMap((word, i) => [word, `${word} ${words[i + 1]}`]));
}

const known = WORKED.map(([operation, text]) => ({ operation, text, phrases: phrases(wordsOf(text)) }));

export default (input: Input) =>
  solve(input, ({ words }) => {
    const own = phrases(words);
    const nearest = known
      .map((worked) => {
        const common = [...worked.phrases].filter((phrase) => own.has(phrase)).length;
        return { ...worked, likeness: common / Math.sqrt(own.size * worked.phrases.size) };
      })
      .sort((a, b) => b.likeness - a.likeness)
      .slice(0, 3);
    const scores: Opinion["scores"] = {};
    nearest.forEach(({ operation, likeness }, rank) => {
      scores[operation] = (scores[operation] ?? 0) + (5 * likeness) / (rank + 1);
    });
    return { scores, reason: `it reads like "${nearest[0]?.text}"` };
  });
