// A wrong reading may pay a refund, so a word is left out if it means the opposite in another language. Such words are
// "tak" (Polish, Malay), "ne" and "nai" (Czech, Hindi, Greek), "jo" (Czech, Albanian) and "iya" (Indonesian, Japanese).
const YES = `y, yes, yeah, yea, yep, yup, ok, okay, sure, true, absolutely, definitely, certainly, of course, go ahead,
  do it, please do, sí, si, claro, claro que sí, claro que si, de acuerdo, adelante, sim, claro que sim, oui, ouais,
  d'accord, bien sûr, sì, certo, va bene, ja, jawohl, gerne, kyllä, igen, ano, áno, tak proszę, tak poproszę, da, evet,
  tamam, ya, vâng, có, đồng ý, ndiyo, haan, ναι, да, так, конечно, ок, כן, نعم, ايوه, أيوه, ايوا, موافق, بله, آره, ہاں, جی ہاں,
  हाँ, हां, जी हाँ, जी हां, হ্যাঁ, ஆம், అవును, ใช่, ตกลง, 是, 是的, 对, 對, 对的, 對的, 好, 好的, 可以, 要, 确认, 確認, 同意, はい,
  うん, 네, 예, 응, 👍, ✅, ✔`;
const NO = `n, no, nope, nah, false, absolutely not, definitely not, certainly not, of course not, claro que no, não, nao,
  non, nein, nee, nej, nei, ei, nem, nie, nu, hayır, hayir, tidak, không, hapana, nahi, nahin, όχι, οχι, нет, не, ні, לא, لا, نه,
  نہیں, नहीं, जी नहीं, না, இல்லை, కాదు, ไม่, ไม่ใช่, 不, 不是, 不是的, 不对, 不對, 不要, 不用, 不用了, 不了, 不行, 不可以, 不同意, 否,
  いいえ, 아니요, 아니오, 아뇨, 아니, 👎, ❌`;
/** Words that may go with either answer. Alone they are neither, as "merci" declines and "bitte" accepts. */
const POLITE = `please, pls, thanks, thank you, por favor, gracias, obrigado, obrigada, merci, s'il vous plaît,
  s'il vous plait, s'il te plaît, svp, grazie, per favore, bitte, danke, graag, bedankt, tack, takk, kiitos, dziękuję,
  lütfen, teşekkürler, terima kasih, ạ, cảm ơn, ευχαριστώ, пожалуйста, спасибо, дякую, תודה, בבקשה, شكرا, من فضلك, ممنون,
  धन्यवाद, ครับ, ค่ะ, 谢谢, 謝謝, お願いします, 감사합니다, 🙏, 🙂, 😊`;

/** Longer text is no plain yes or no, and is not worth reading. */
const MAX_LENGTH = 80;
/** Emoji's variants and skin tones, marks of direction, and the optional vowels of Arabic and Hebrew. */
const DECORATION = /[\p{Emoji_Modifier}\p{Cf}]|\ufe0f|[\u064b-\u0652]|[\u05b0-\u05bc]/gu;
/** These are written without spaces, so each counts as a word. */
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Thai}\p{Extended_Pictographic}]/gu;
/** A question mark is not among these, so text that has one is not understood. */
const PUNCTUATION = /[,.!¡。、،।۔]/;
/** Dots that trail off are a hedge, and "ja ja" is a laugh in Spanish. */
const UNSURE = /\.\.|。。|\bja\s+ja\b/;

const normalise = (text: string): string =>
  text.normalize("NFKC").toLowerCase().replace(DECORATION, "").replaceAll("’", "'");

/** A last letter that is drawn out, as in "yesss", counts once. */
const wordsIn = (text: string): string[] =>
  (text.replace(UNSPACED, " $& ").match(/\S+/g) ?? []).map((word) => word.replace(/(\p{L})\1{2,}$/u, "$1"));

type Meaning = "yes" | "no" | "polite";

const phrases = (list: string, meaning: Meaning): [string, Meaning][] =>
  list.split(",").map((phrase) => [wordsIn(normalise(phrase)).join(" "), meaning]);

let known: Map<string, Meaning> | undefined;

/** Reads a plain yes or no. Gives undefined if the text has both, or has any other word. */
export function yesOrNo(text: string): boolean | undefined {
  if (text.length > MAX_LENGTH) return undefined;
  const plain = normalise(text);
  if (UNSURE.test(plain)) return undefined;
  const meanings = new Set(plain.split(PUNCTUATION).flatMap((clause) => meaningsOf(wordsIn(clause))));
  return meanings.has(undefined) || meanings.has("yes") === meanings.has("no") ? undefined : meanings.has("yes");
}

/** The longest phrase is taken first, so that "of course not" is one. `negation` is an earlier no of this clause. */
function meaningsOf(words: string[], negation?: string): (Meaning | undefined)[] {
  known ??= new Map([...phrases(YES, "yes"), ...phrases(NO, "no"), ...phrases(POLITE, "polite")]);
  for (let length = words.length; length > 0; length--) {
    const phrase = words.slice(0, length).join(" ");
    const meaning = known.get(phrase);
    // Two different negations may make a yes, as in "不是不可以".
    if (meaning === "no" && phrase !== (negation ?? phrase)) break;
    if (meaning) return [meaning, ...meaningsOf(words.slice(length), meaning === "no" ? phrase : negation)];
  }
  return words.length ? [undefined] : [];
}
