/** Lets so many lines through in each second. `onExcess` runs once in each second that has more. */
export function allowance(perSecond: number, onExcess: (notice: string) => void): () => boolean {
  let left = 0;
  let until = 0;
  return () => {
    if (Date.now() > until) [left, until] = [perSecond, Date.now() + 1000];
    if (--left === -1) onExcess(`output past ${perSecond} lines a second is dropped`);
    return left >= 0;
  };
}
