"use strict";
// Only some rows are in the page at a time: a browser takes seconds to lay out ten thousand.
const table = document.getElementById("table");
const filter = document.getElementById("filter");
const more = document.getElementById("more");
const headings = [...table.tHead.rows[0].cells];
const numeric = headings.map((heading) => heading.matches(".number"));
const rowsAtOnce = Number(table.dataset.rowsAtOnce);
const collator = new Intl.Collator(undefined, { numeric: true });
const folded = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
const rows = [...table.tBodies[0].rows].map((element) => {
  const cells = [];
  for (let cell = element.firstElementChild; cell; cell = cell.nextElementSibling) {
    cells.push(cell.textContent.trim());
  }
  const words = cells.filter((_, column) => !numeric[column]);
  return { element, cells, text: folded(words.join(" ")) };
});
let limit = rowsAtOnce;

function show(count = limit) {
  const words = folded(filter.value).split(/\s+/);
  const matches = rows.filter((row) => words.every((word) => row.text.includes(word)));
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

function sortBy(heading, column) {
  const direction = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const compare = numeric[column] ? (a, b) => a - b : collator.compare;
  // An empty cell is no mark, not a low one, so it goes last either way.
  rows.sort(({ cells: { [column]: a } }, { cells: { [column]: b } }) =>
    a && b ? direction * compare(a, b) : !a - !b);
  headings.forEach((other) => other.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
  show();
}

headings.forEach((heading, column) => heading.addEventListener("click", () => sortBy(heading, column)));
filter.addEventListener("input", () => show((limit = rowsAtOnce)));
more.addEventListener("click", () => show((limit += rowsAtOnce)));
addEventListener("beforeprint", () => show(rows.length));
addEventListener("afterprint", () => show());
document.querySelector(".controls").hidden = false;
show();
