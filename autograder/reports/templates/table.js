"use strict";
// Sorts and filters the table of students on the class page.
// Only some rows are in the page at a time: a browser takes seconds to lay out ten thousand.
const table = document.getElementById("table");
const filter = document.getElementById("filter");
const more = document.getElementById("more");
const headings = [...table.tHead.rows[0].cells];
const isNumeric = headings.map((heading) => heading.matches(".number"));
const rowsAtOnce = Number(table.dataset.rowsAtOnce);
const collator = new Intl.Collator(undefined, { numeric: true });
// The filter ignores accents. Unicode cannot split these letters into a plain one and an accent.
const plainLetters = { æ: "ae", ð: "d", đ: "d", ħ: "h", ı: "i", ł: "l", ø: "o", œ: "oe", ß: "ss", þ: "th" };
const searchable = (text) => text.toLowerCase().normalize("NFD").replace(/\p{M}/gu, "")
  .replace(/[^ -~]/g, (letter) => plainLetters[letter] ?? letter).replaceAll("’", "'");
const statusWords = new Set();
const rows = [...table.tBodies[0].rows].map((element) => {
  const cells = [];
  for (let cell = element.firstElementChild; cell; cell = cell.nextElementSibling) {
    cells.push(cell.textContent.trim());
  }
  const text = searchable(cells.filter((_, column) => !isNumeric[column]).join(" "));
  const status = searchable(element.querySelector(".status").textContent);
  for (const word of status.split(/\W+/)) statusWords.add(word);
  return { element, cells, text: `${text} ${text.replaceAll("'", "")}` };
});
let limit = rowsAtOnce;
let sorts = [];

// A typed word matches the start of a word. A status such as "late" matches only that whole word,
// so it finds neither Slater nor Latella.
function patternFor(word) {
  const start = /^[a-z]/.test(word) ? "(?<![a-z])" : "";
  const end = statusWords.has(word) ? "(?![a-z])" : "";
  return new RegExp(start + word.replace(/[^\w\s]/g, "\\$&") + end);
}

function showRows(count = limit) {
  const patterns = searchable(filter.value).split(/\s+/).map(patternFor);
  const matches = rows.filter((row) => patterns.every((word) => word.test(row.text)));
  const body = document.createElement("tbody");
  for (const { element } of matches.slice(0, count)) {
    element.classList.remove("later");
    body.append(element);
  }
  table.tBodies[0].replaceWith(body);
  more.hidden = matches.length <= count;
  document.getElementById("showing").textContent =
    (matches.length < rows.length ? `${matches.length} of ${rows.length}` : `All ${rows.length}`) +
    (more.hidden ? "" : `, showing the first ${count}`);
}

function sortBy([column, direction]) {
  const compare = isNumeric[column] ? (a, b) => a - b : collator.compare;
  // An empty cell means that there is no mark, so it goes last in both directions.
  rows.sort((one, other) => {
    const [a, b] = [one.cells[column], other.cells[column]];
    if (a && b) return direction * compare(a, b);
    if (a === b) return 0;
    return a ? -1 : 1;
  });
  headings.forEach((heading) => heading.removeAttribute("aria-sort"));
  headings[column]?.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
  // Earlier sorts decide ties, so Back has to repeat them all to get the same order.
  sorts = [...sorts.filter(([earlier]) => earlier !== column), [column, direction]];
}

// A page opened from disk is loaded afresh on Back, so its state is kept in the history.
const frame = table.parentElement;
const disclosures = [...document.querySelectorAll("details")];
function saveState() {
  const open = disclosures.map((disclosure) => disclosure.open);
  const place = [scrollY, frame.scrollLeft, frame.scrollTop];
  history.replaceState({ words: filter.value, sorts, limit, open, place }, "");
}

function restoreState(state) {
  filter.value = state.words;
  limit = state.limit;
  state.sorts.forEach(sortBy);
  disclosures.forEach((disclosure, index) => (disclosure.open = state.open[index]));
  showRows();
  const [top, ...inFrame] = state.place;
  frame.scrollTo(...inFrame);
  scrollTo(0, top);
}

headings.forEach((heading, column) => heading.addEventListener("click", () => {
  sortBy([column, heading.getAttribute("aria-sort") === "ascending" ? -1 : 1]);
  showRows();
}));
filter.addEventListener("input", () => {
  limit = rowsAtOnce;
  showRows();
});
more.addEventListener("click", () => {
  limit += rowsAtOnce;
  showRows();
});
addEventListener("click", saveState);
addEventListener("input", saveState);
// The table's own scrolling does not bubble up to the window.
addEventListener("scrollend", saveState, { capture: true });
addEventListener("beforeprint", () => showRows(rows.length));
addEventListener("afterprint", () => showRows());
document.querySelector(".controls").hidden = false;
if (history.state) restoreState(history.state);
else showRows();
