/** Runs in the report's page. It sets only `textContent`, so users' text stays text. */
export const explorerScript = `
const PAGE = 100;
const $ = (id) => document.getElementById(id);
const rows = JSON.parse($("data").textContent);
const filters = ["agent", "outcome", "expected", "got"].filter($);
let [matching, shown] = [[], 0];

function passes(row, name) {
  const { value } = $(name);
  if (value === "") return true;
  return name === "outcome" && value === "=mistakes" ? row.outcome !== "right" : "=" + row[name] === value;
}

function showMore(count) {
  for (const row of matching.slice(shown, shown + count)) {
    const line = $("rows").insertRow();
    for (const [label, text, note] of [
      ["Line", row.line, row.place],
      ["Outcome", row.outcome, row.confidence],
      ["Input", row.input],
      ["Expected", row.expected],
      ["Got", row.got, row.reason],
    ]) {
      const cell = line.insertCell();
      cell.dataset.label = label;
      cell.dir = "auto";
      cell.textContent = text;
      if (note) cell.appendChild(document.createElement("small")).textContent = note;
    }
  }
  shown = Math.min(matching.length, shown + count);
  $("count").textContent = shown.toLocaleString("en") + " of " + matching.length.toLocaleString("en") + " matching rows";
  $("more").hidden = shown === matching.length;
}

function filter() {
  const words = $("search").value.toLowerCase();
  const has = (row) => [row.input, row.expected, row.got, row.reason].join("\\n").toLowerCase().includes(words);
  matching = rows.filter((row) => filters.every((name) => passes(row, name)) && (!words || has(row)));
  shown = 0;
  $("rows").replaceChildren();
  showMore(PAGE);
}

for (const name of [...filters, "search"]) $(name).addEventListener("input", filter);
$("more").addEventListener("click", () => showMore(10 * PAGE));
addEventListener("beforeprint", () => showMore(10 * PAGE - Math.min(shown, 10 * PAGE)));
for (const button of document.querySelectorAll("[data-got]")) {
  button.addEventListener("click", () => {
    for (const name of filters) $(name).value = "=" + (button.dataset[name] ?? "mistakes");
    $("search").value = "";
    filter();
    $("count").scrollIntoView();
  });
}
filter();
`;
