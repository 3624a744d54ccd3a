/** Edit distance, where swapping two neighbours is one edit. */
function distance(a: string, b: string): number {
  let older: number[] = [];
  let previous = Array.from({ length: b.length + 1 }, (_, j) => j);
  for (let i = 1; i <= a.length; i++) {
    const row = [i];
    for (let j = 1; j <= b.length; j++) {
      const swapped = a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1] ? older[j - 2] : undefined;
      const replaced = (previous[j - 1] as number) - Number(a[i - 1] === b[j - 1]);
      row[j] = 1 + Math.min(previous[j] as number, row[j - 1] as number, replaced, swapped ?? Infinity);
    }
    older = previous;
    previous = row;
  }
  return previous[b.length] as number;
}

/** `; did you mean "x"?` for the nearest choice, or nothing when none is near. */
export function didYouMean(word: string, choices: Iterable<string>): string {
  let best: string | undefined;
  let nearest = Math.max(2, Math.floor(word.length / 3)) + 1;
  for (const choice of choices) {
    if (Math.abs(choice.length - word.length) >= nearest) continue;
    const edits = distance(word.toLowerCase(), choice.toLowerCase());
    if (edits < nearest && edits < choice.length) [best, nearest] = [choice, edits];
  }
  return best === undefined ? "" : `; did you mean "${best}"?`;
}
