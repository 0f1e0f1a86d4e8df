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
