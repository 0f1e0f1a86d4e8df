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
