// Connects the page's events to the other scripts, and draws the page for the first time.

function refit() {
  if (isPrinting()) return;
  document.documentElement.style.setProperty("--bar", `${bar.offsetHeight}px`);
  keepingPlace(fitTables);
  redraw();
}

function changeFilter() {
  keepingPlace(() => {
    applyFilter();
    fitTables();
  });
  writeFilterToAddress();
  hideTooltip();
  redraw();
}

// Opens every folded part, and the next time closes those again.
let foldsOpenedByButton = [];
function toggleFolds({ target: button }) {
  const opens = !foldsOpenedByButton.length;
  keepingPlace(() => {
    const folds = opens ? all("details:not([open])") : foldsOpenedByButton;
    for (const fold of folds) fold.open = opens;
    foldsOpenedByButton = opens ? folds : [];
    fitTables();
  });
  button.textContent = foldsOpenedByButton.length ? "Fold again" : "Unfold all";
}

readFilterFromAddress();
applyFilter();
fitTables();

document.querySelector("#filter")?.addEventListener("change", changeFilter);
// Back and Forward move between sections. Each step has the filter of its time, which is replaced.
addEventListener("popstate", writeFilterToAddress);
document.querySelector("#sections").addEventListener("change", ({ target: menu }) => {
  const hash = menu.value;
  menu.value = "";
  createElement("a", { href: hash }).click();
});
document.querySelector("#unfold").addEventListener("click", toggleFolds);
for (const link of all(".table a[data-format]")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    downloadTable(link);
  });
}
addEventListener("beforeprint", prepareToPrint);
addEventListener("afterprint", returnToScreen);

for (const panel of all(".panel")) {
  // Lifting a finger counts as leaving the panel, but its tooltip should stay until the next touch.
  panel.addEventListener("pointerleave", (event) => {
    if (event.pointerType !== "touch") hideTooltip();
  });
}
addEventListener("pointerdown", (event) => {
  if (event.pointerType === "touch") hideTooltip();
});

await delayingLoad(unpackPanels);
// The bar is as wide as the page, and its height does not change with each chart that is drawn.
new ResizeObserver(() => requestAnimationFrame(refit)).observe(bar);
addEventListener("toggle", refit, true);
addEventListener("scroll", () => {
  hideTooltip();
  redraw();
});
refit();
