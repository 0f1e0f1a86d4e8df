// The example browser. A row holds places in `values`, so each distinct value is tested once.

const PAGE_ROWS = 20;

function csvField(value) {
  let text = Array.isArray(value) ? value.join(", ") : String(value);
  // A spreadsheet would run these as formulas.
  if (/^(\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n])/.test(text)) text = `'${text}`;
  return `"${text.replaceAll('"', '""')}"`;
}

function saveCsv(name, lines) {
  // The byte order mark makes Excel read UTF-8.
  const text = `\ufeff${lines.map((line) => line.map(csvField).join(",")).join("\r\n")}\r\n`;
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  element("a", { href, download: `${name}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// So that "self harm ongoing" finds "Self-harm, ongoing".
function folded(text) {
  return String(text).toLowerCase().replace(/[\s,_()-]+/g, " ").trim();
}

function startBrowser(root) {
  const find = (selector) => root.querySelector(selector);
  const { name, columns, values, rows } = JSON.parse(find("script").textContent);
  const [search, reveal] = [find("[data-search]"), find("[data-reveal]")];
  columns.forEach((column, place) => {
    Object.assign(column, { place, titles: new Map(Object.entries(column.titles)) });
  });
  const ofKind = (kind) => columns.filter((column) => column.kind === kind);
  const listed = columns.filter((column) => ["plain", "choice"].includes(column.kind));
  const texts = () => (reveal?.checked ? ofKind("text") : []);
  const allowed = () => [...columns.filter((column) => column.kind !== "text"), ...texts()];
  const distinct = (column) => [...new Set(rows.map((row) => row[column.place]))];
  const title = ({ titles, digits }, value) =>
    typeof value === "number" ? value.toFixed(digits) : (titles.get(value) ?? value);
  const titles = (column, at) => [values[at]].flat().map((value) => title(column, value));
  const pagers = [...root.querySelectorAll("[data-turn]")];
  // `sort` is a place in `listed` and a direction, or empty for the worst first.
  let [ordered, matching, page, sort] = [rows, rows, 0, []];
  const lastPage = () => Math.max(0, Math.ceil(matching.length / PAGE_ROWS) - 1);

  function rowElements(row) {
    const cells = listed.map((column) => {
      const at = row[column.place];
      const className = typeof values[at] === "number" ? "number" : "";
      return element("td", { className }, ...titles(column, at).map((title) => element("div", {}, title)));
    });
    const quoted = texts()
      .filter((column) => values[row[column.place]])
      .flatMap((column) => [
        element("h4", {}, column.title),
        element("blockquote", { dir: "auto", tabIndex: 0 }, values[row[column.place]]),
      ]);
    const below = element("tr", { className: "quoted" }, element("td", { colSpan: listed.length }, ...quoted));
    return [element("tr", {}, ...cells), ...(quoted.length ? [below] : [])];
  }

  function draw() {
    const start = page * PAGE_ROWS;
    const shown = matching.slice(start, start + PAGE_ROWS);
    find("tbody").replaceChildren(...shown.flatMap(rowElements));
    const [from, to, all] = [start + 1, start + shown.length, matching.length].map((n) => n.toLocaleString("en"));
    for (const status of root.querySelectorAll("[data-shown]")) {
      status.textContent = shown.length ? `${from}–${to} of ${all}` : "No example matches";
    }
    const filtered = matching.length < rows.length ? `Filtered from ${rows.length.toLocaleString("en")}.` : "";
    const unsearched = search.value && reveal?.checked === false ? " Posts and replies are hidden, so they are not searched." : "";
    find("[data-left-out]").textContent = filtered + unsearched;
    // Not `disabled`, which would drop the keyboard's focus.
    for (const button of pagers) button.ariaDisabled = page === (button.dataset.turn < 0 ? 0 : lastPage());
  }

  // The places of a column's values that hold `wanted`, as they are shown or as they are exported.
  function found(column, wanted) {
    const holds = (at) => [values[at], titles(column, at)].flat().some((text) => folded(text).includes(wanted));
    return new Set(distinct(column).filter(holds));
  }

  function filter(toPage = 0) {
    matching = ordered;
    for (const { select, place } of ofKind("choice").filter((column) => column.select.value)) {
      const holds = values.map((value) => [value].flat().includes(select.value));
      matching = matching.filter((row) => holds[row[place]]);
    }
    const wanted = folded(search.value);
    if (wanted) {
      const searched = allowed().map((column) => [column.place, found(column, wanted)]);
      matching = matching.filter((row) => searched.some(([place, hits]) => hits.has(row[place])));
    }
    page = Math.max(0, Math.min(toPage, lastPage()));
    draw();
  }

  // `chosen` gives a filter's value by its name. A value that this page lacks stands for all.
  function setFilters(chosen) {
    search.value = chosen("search") ?? "";
    for (const { select, name } of ofKind("choice")) {
      select.value = chosen(name) ?? "";
      if (select.selectedIndex < 0) select.value = "";
    }
  }

  function order(place, direction) {
    const column = listed[place];
    [ordered, sort] = [rows, []];
    if (!column) return;
    const key = (at) => (typeof values[at] === "number" ? values[at] : titles(column, at).join());
    const sorted = distinct(column).sort((a, b) => compareValues(key(a), key(b)));
    const rank = new Map(sorted.map((at, index) => [at, index]));
    ordered = [...rows].sort((a, b) => direction * (rank.get(a[column.place]) - rank.get(b[column.place])));
    sort = [place, direction];
  }

  function changed(toPage = 0) {
    filter(toPage);
    saveState(root.id);
  }

  for (const column of ofKind("choice")) {
    const present = new Set(distinct(column).flatMap((at) => values[at]));
    const choices = [...new Set([...column.titles.keys(), ...present])].filter((value) => present.has(value));
    const options = choices.map((value) => element("option", { value }, column.titles.get(value) ?? value));
    column.select = element("select", { name: column.name, autocomplete: "off" });
    column.select.append(element("option", { value: "" }, "All"), ...options);
    search.parentElement.before(element("label", {}, column.title, column.select));
  }
  const headings = listed.map((column) => {
    const className = typeof values[rows[0]?.[column.place]] === "number" ? "number" : "";
    return element("th", { scope: "col", className }, column.title);
  });
  find("thead tr").append(...headings);
  const markSorted = makeSortable(headings, (place, direction) => {
    order(place, direction);
    changed();
  });

  // Whether text is shown is never kept: each reader meets the content warning.
  remember(
    root.id,
    () => ({
      ...Object.fromEntries(ofKind("choice").map(({ name, select }) => [name, select.value])),
      search: search.value,
      sort: listed[sort[0]]?.name,
      descending: sort[1] < 0,
      page: page && page + 1,
    }),
    (saved) => {
      setFilters(saved);
      order(listed.findIndex((column) => column.name === saved("sort")), saved("descending") ? -1 : 1);
      markSorted(...sort);
      filter(Number.parseInt(saved("page")) - 1 || 0);
    },
  );
  root.addEventListener("input", ({ target }) => changed(target === reveal ? page : 0));
  root.addEventListener("runpicked", ({ detail }) => {
    // A list of one run's examples follows the picker. A list of all runs stays as it is.
    const run = find("[name=run]");
    if (run.value) run.value = detail;
    filter();
  });
  find("[data-clear]").addEventListener("click", () => {
    setFilters(() => "");
    changed();
  });
  find("[data-export]").addEventListener("click", () => {
    const exported = allowed();
    const lines = matching.map((row) => exported.map((column) => values[row[column.place]]));
    saveCsv(name, [exported.map((column) => column.name), ...lines]);
  });
  for (const button of pagers) {
    button.addEventListener("click", () => {
      if (button.ariaDisabled === "true") return;
      changed(page + Number(button.dataset.turn));
      if (button.closest(".below")) find(".toolbar").scrollIntoView();
    });
  }
  for (const link of document.querySelectorAll(`a[data-filter][href="#${root.id}"]`)) {
    link.addEventListener("click", (event) => {
      // Moving first leaves the old filters in the history, for Back.
      event.preventDefault();
      location.hash = root.id;
      const chosen = JSON.parse(link.dataset.filter);
      setFilters((name) => chosen[name]);
      changed();
    });
  }
  draw();
}

document.querySelectorAll("[data-browser]").forEach(startBrowser);
