// The summary's filter, order and pages. Only one page of rows is ever laid out.
"use strict";
const byId = (id) => document.getElementById(id);
const table = byId("rows");
const headings = [...table.tHead.rows[0].cells];
const pageLength = table.tBodies[0].rows.length;
const rows = [...table.tBodies[0].rows, ...byId("more-rows").content.children];
let ordered = rows;
let first = 0;

function show(start) {
  const wanted = byId("filter").value.replace(/\s/g, "").toLowerCase();
  const onlyFlagged = byId("only-flagged").checked;
  const kept = ordered.filter(
    (row) =>
      (!onlyFlagged || row.querySelector(".flagged")) &&
      (!wanted || row.cells[0].textContent.replace(/\s/g, "").toLowerCase().includes(wanted)),
  );
  first = start;
  const page = kept.slice(first, first + pageLength);
  table.tBodies[0].replaceChildren(...page);
  const [from, to, all] = [first + 1, first + page.length, kept.length].map((n) =>
    n.toLocaleString("en"),
  );
  byId("count").textContent = kept.length ? `${from}–${to} of ${all}` : "No rows match";
  byId("previous").disabled = first === 0;
  byId("next").disabled = first + pageLength >= kept.length;
}

// A number's first click puts the worst on top: a small effective size, or else a large value.
function sortBy(heading, column) {
  const was = heading.ariaSort;
  const rises = was ? was === "descending" : column === 0 || "rises" in heading.dataset;
  const number = (row) => parseFloat(row.cells[column].textContent.replaceAll(",", ""));
  ordered = rows
    .map((row, place) => [column ? number(row) : place, row])
    .sort(([a], [b]) => isNaN(a) - isNaN(b) || (rises ? a - b : b - a) || 0)
    .map(([, row]) => row);
  for (const other of headings) other.ariaSort = null;
  heading.ariaSort = rises ? "ascending" : "descending";
  show(0);
}

headings.forEach((heading, column) =>
  heading.addEventListener("click", () => sortBy(heading, column)),
);
byId("filter").addEventListener("input", () => show(0));
byId("only-flagged").addEventListener("change", () => show(0));
byId("previous").addEventListener("click", () => show(first - pageLength));
byId("next").addEventListener("click", () => show(first + pageLength));
byId("controls").hidden = false;
show(0);
