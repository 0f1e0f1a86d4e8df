"use strict";

const collator = new Intl.Collator("en", { numeric: true });

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  // A string becomes a text node, so nothing is ever read as markup.
  made.append(...children);
  return made;
}

function compareValues(a, b) {
  return typeof a === "number" && typeof b === "number" ? a - b : collator.compare(a, b);
}

// Turns each heading into a button that calls sortBy(column, 1 or -1). Returns a function that
// marks a column as the sorted one.
function makeSortable(headings, sortBy) {
  const mark = (column, direction) => {
    headings.forEach((heading) => heading.removeAttribute("aria-sort"));
    headings[column]?.setAttribute("aria-sort", direction < 0 ? "descending" : "ascending");
  };
  headings.forEach((heading, column) => {
    const button = element("button", { type: "button" }, ...heading.childNodes);
    heading.append(button);
    button.addEventListener("click", () => {
      const direction = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      mark(column, direction);
      sortBy(column, direction);
    });
  });
  return mark;
}

for (const table of document.querySelectorAll("table[data-sortable]")) {
  const body = table.tBodies[0];
  const valueOf = (cell) => {
    const number = Number(cell.dataset.value ?? cell.textContent.replace(/[$,%]| of .*/g, ""));
    return Number.isNaN(number) ? cell.textContent : number;
  };
  makeSortable([...table.tHead.rows[0].cells], (column, direction) => {
    // An empty cell, or a word among numbers, is unknown and not low, so it comes last either way.
    let filled = [...body.rows].filter((row) => row.cells[column].textContent);
    const numeric = filled.filter((row) => typeof valueOf(row.cells[column]) === "number");
    if (numeric.length) filled = numeric;
    filled.sort((a, b) => direction * compareValues(...[a, b].map((row) => valueOf(row.cells[column]))));
    body.prepend(...filled);
  });
}
