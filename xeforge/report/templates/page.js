"use strict";

const table = document.getElementById("table");
const rows = [...table.tBodies[0].rows];
const byName = new Intl.Collator(undefined, { numeric: true }).compare;

function sortBy(heading) {
  const isFigure = heading.classList.contains("figure");
  const last = heading.getAttribute("aria-sort");
  const descending = last ? last === "ascending" : isFigure;
  const key = (row) => {
    const cell = row.cells[heading.cellIndex];
    return isFigure ? cell.dataset.value : cell.textContent.trim();
  };
  const compare = isFigure ? (one, other) => one - other : byName;
  const filled = rows.filter(key).sort((one, other) => compare(key(one), key(other)) * (descending ? -1 : 1));
  table.tBodies[0].append(...filled, ...rows.filter((row) => !key(row)));
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
}

function filterBy(text) {
  for (const row of rows) {
    row.hidden = !row.textContent.toLowerCase().includes(text.trim().toLowerCase());
    const account = document.getElementById(row.dataset.account);
    if (account) account.hidden = row.hidden;
  }
}

function openLinked() {
  const account = document.getElementById(location.hash.slice(1));
  if (account?.matches("details")) {
    account.hidden = false;
    account.open = true;
    account.scrollIntoView();
  }
}

for (const heading of table.tHead.rows[0].cells) heading.addEventListener("click", () => sortBy(heading));
document.getElementById("filter").addEventListener("input", (event) => filterBy(event.target.value));
addEventListener("hashchange", openLinked);
openLinked();
