import { expect, test } from "vitest";
import { desk } from "./desk.js";

const between = (billing: string[], shipping: string[]) =>
  desk({ routes: { billing: { examples: billing }, shipping: { examples: shipping } } });

test.each([
  ["Arabic vowel marks", "أريد استرداد المال", "أين الطرد", "أَيْنَ الطَّرْدُ"],
  ["stretched Arabic", "أريد استرداد المال", "أين الطرد", "اين الطـــرد"],
  ["Arabic letters in Persian", "بازگشت وجه", "پیک کی می\u200cآید", "پيك كي ميآيد"],
  ["Hebrew vowel marks", "החזר כספי", "איפה החבילה", "אֵיפֹה הַחֲבִילָה"],
])("%s change nothing", async (_, billing, plain, marked) => {
  const app = await between([billing], [plain]);
  const { details } = await app.run(marked);
  expect(details).toMatchObject({ agent: "shipping" });
  expect(details).toEqual((await app.run(plain)).details);
});

test("Hindi small talk falls back", async () => {
  const app = await between(
    ["मुझे रिफंड चाहिए", "मेरे कार्ड से दो बार पैसे कट गए हैं", "मेरा बिल कहाँ मिलेगा", "मैं अपनी सदस्यता कैसे रद्द करूँ"],
    ["मेरा पार्सल कहाँ है", "मेरा ऑर्डर अभी तक नहीं आया", "डिलीवरी में कितना समय लगता है", "क्या मैं पता बदल सकता हूँ"],
  );
  for (const text of ["आप कैसे हैं", "आज मौसम कैसा है", "आपका नाम क्या है", "मुझे एक चुटकुला सुनाओ"]) {
    expect((await app.run(text)).output, text).toBe("human");
  }
  expect((await app.run("रिफंड कब मिलेगा")).output).toBe("billing");
  expect((await app.run("पार्सल नहीं आया")).output).toBe("shipping");
});
