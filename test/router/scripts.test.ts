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

test("Hindi small talk falls back, also when it is phrased like the examples", async () => {
  const billing = [
    "मुझे रिफंड चाहिए",
    "मेरे कार्ड से दो बार पैसे कट गए हैं",
    "मेरा बिल कहाँ मिलेगा",
    "क्या आप मेरा भुगतान वापस कर सकते हैं",
    "मैं अपनी सदस्यता कैसे रद्द करूँ",
  ];
  const tech = [
    "ऐप खुलते ही बंद हो जाता है",
    "मैं लॉगिन नहीं कर पा रहा हूँ",
    "पासवर्ड कैसे बदलें",
    "वेबसाइट पर एरर आ रहा है",
    "पेज बहुत धीमा है",
  ];
  const shipping = [
    "मेरा पार्सल कहाँ है",
    "मेरा ऑर्डर अभी तक नहीं आया",
    "डिलीवरी में कितना समय लगता है",
    "क्या मैं पता बदल सकता हूँ",
    "ट्रैकिंग नंबर काम नहीं कर रहा है",
  ];
  const app = await desk({
    routes: { billing: { examples: billing }, tech: { examples: tech }, shipping: { examples: shipping } },
  });
  const shared = ["आप कैसे हैं", "ताजमहल कहाँ है", "क्या आप गाना गा सकते हैं"];
  for (const text of [...shared, "आज मौसम कैसा है", "आपका नाम क्या है", "मुझे एक चुटकुला सुनाओ"]) {
    expect((await app.run(text)).output, text).toBe("human");
  }
  expect((await app.run("रिफंड कब मिलेगा")).output).toBe("billing");
  expect((await app.run("पार्सल नहीं आया")).output).toBe("shipping");
});
