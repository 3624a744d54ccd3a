/** Gives a function that splits a text into pieces of at most `length` characters, at a space or sentence end if possible. */
export function splitter(length: number): (text: string) => string[] {
  const piece = new RegExp(String.raw`.{1,${length}}(?:$|(?<=[\s。！？]))|.{1,${length}}`, "gsu");
  return (text) => (text.match(piece) ?? []).map((each) => each.trim()).filter(Boolean);
}
