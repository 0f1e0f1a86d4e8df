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

// What the reader chose is kept after the # of the address, so that Back, a reload and a shared
// link all bring it back. That part of an address is never sent to a server.

const remembered = [];

// `read` gives a part's state as an object. `restore` is given a function from a key to its value.
function remember(id, read, restore) {
  remembered.push({ id, read, restore });
}

// `at` is the id of the element that a link should open at.
function saveState(at) {
  const state = new URLSearchParams({ at });
  for (const { id, read } of remembered) {
    for (const [key, value] of Object.entries(read())) {
      if (value) state.set(`${id}.${key}`, value);
    }
  }
  history.replaceState({ visited: true }, "", `#${state}`);
}

function followAddress() {
  const fragment = location.hash.slice(1);
  if (fragment && !fragment.includes("=")) {
    // A plain link to a section, which keeps the reader's choices.
    saveState(fragment);
    return;
  }
  const state = new URLSearchParams(fragment);
  for (const { id, restore } of remembered) restore((key) => state.get(`${id}.${key}`) ?? "");
  // On Back or a reload, the browser restores the scroll position itself.
  if (!history.state?.visited) document.getElementById(state.get("at"))?.scrollIntoView();
}

// Not at once: before `pageshow`, a browser may still put old values back into the controls.
addEventListener("pageshow", followAddress);
addEventListener("hashchange", followAddress);

// The run picker and the Copy buttons.

const COPIED_MILLISECONDS = 2000;

for (const picker of document.querySelectorAll("[data-picker]")) {
  const { id } = picker.closest(".picker");
  const show = () => {
    for (const part of picker.closest("article").querySelectorAll("[data-run]")) {
      part.hidden = part.dataset.run !== picker.value;
    }
  };
  remember(
    id,
    () => ({ run: picker.selectedIndex ? picker.value : "" }),
    (saved) => {
      picker.selectedIndex = Math.max(0, [...picker.options].findIndex(({ value }) => value === saved("run")));
      show();
    },
  );
  picker.addEventListener("change", () => {
    show();
    const browser = picker.closest("article").querySelector("[data-browser]");
    browser.dispatchEvent(new CustomEvent("runpicked", { detail: picker.value }));
    saveState(id);
  });
  show();
}

for (const button of document.querySelectorAll("[data-copy]")) {
  const label = button.textContent;
  let timer;
  button.addEventListener("click", async () => {
    const text = button.previousElementSibling;
    try {
      await navigator.clipboard.writeText(text.textContent);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(text);
      button.textContent = "Selected: now copy it";
    }
    clearTimeout(timer);
    timer = setTimeout(() => (button.textContent = label), COPIED_MILLISECONDS);
  });
}
