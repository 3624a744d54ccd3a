const SIGNATURE = "Ann Lee\nHead of Payments, Example Ltd\n+44 20 7946 0958\nann@example.com";
const DISCLAIMER =
  "This email and any attachments are\nconfidential. If you received it in error, please delete it and tell the sender.";
const HEADERS = "From: Support <help@example.com>\nSent: Monday, May 4, 2026 9:14 AM\nTo: Ann Lee\nSubject: Your order";
const ATTRIBUTION = "On Mon, May 4, 2026 at 9:14 AM Support <help@example.com> wrote:";

const quoted = (text: string) => text.replace(/^/gm, "> ");
const html = (text: string) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll("\n", "<br>");

/** A customer's words as mail clients send them. `other` is an earlier message on another topic. */
export const WRAPPERS: Record<string, (text: string, other: string) => string> = {
  "styled HTML": (text) =>
    `<html><head><title>Mail</title><style>p { margin: 0 }</style></head><body><div style="DISPLAY: none">Preview</div><table><tr><td><p>${html(text)}&nbsp;</p></td></tr></table><img alt="logo" src="cid:1"></body></html>`,
  "a signature": (text) => `Dear Support Team,\n\nI hope you are well.\n\n${text}\n\nKind regards,\n${SIGNATURE}`,
  "a signature with no sign-off": (text) => `Hi there,\r\n\r\n${text}\r\n\r\n${SIGNATURE}`,
  "a signature after dashes": (text) => `Hello, ${text}\n-- \nAnn, who loves a good refund`,
  "a disclaimer": (text) => `${text}\n\n${DISCLAIMER}`,
  "a Gmail reply": (text, other) => `${text}\n\n${ATTRIBUTION.replace(" <", " <\n")}\n\n${quoted(other)}`,
  "a Gmail reply in HTML": (text, other) =>
    `<div dir="ltr">${html(text)}<div class="gmail_signature">Ann</div></div><br><div class="gmail_quote"><div class="gmail_attr">${html(ATTRIBUTION)}<br></div><blockquote class="gmail_quote">${html(other)}</blockquote></div>`,
  "an iPhone reply": (text, other) => `${text}\n\nSent from my iPhone\n\n${quoted(`${ATTRIBUTION}\n\n${other}`)}`,
  "an Outlook reply": (text, other) => `${text}\n\nThanks,\nAnn\n${"_".repeat(32)}\n${HEADERS}\n\n${other}`,
  "an Outlook reply in HTML": (text, other) =>
    `<div>${html(text)}</div><hr><div id="divRplyFwdMsg">${html(HEADERS).replace(/(From|Sent|To|Subject):/g, "<b>$&</b>")}</div><div>${html(other)}</div>`,
  "an original message": (text, other) => `${text}\n\n-----Original Message-----\n${other}`,
  "a reply below the quotation": (text, other) => `${ATTRIBUTION}\n${quoted(other)}\n\n${text}`,
  "a German reply": (text, other) =>
    `Guten Tag,\n${text}\n\nMit freundlichen Grüßen\nAnn\n\nAm 04.05.2026 um 09:14 schrieb Support:\n${other}`,
  "a note above a forward": (text, other) =>
    `${text}\n\n---------- Forwarded message ---------\n${HEADERS}\n\n${other}`,
};
