// The filter that hides models.
//
// An element with `data-models` is hidden with any of those models. The address holds the choice, so
// that a reload and a shared link agree with it.

const checkboxes = all("#filter input");
let hiddenModels = [];

function areShown(models) {
  return !models.some((model) => hiddenModels.includes(model));
}

function readFilterFromAddress() {
  const names = new URLSearchParams(location.search).getAll("hide");
  for (const box of checkboxes) box.checked = !names.includes(box.value);
}

function writeFilterToAddress() {
  const address = new URL(location);
  address.searchParams.delete("hide");
  for (const model of hiddenModels) address.searchParams.append("hide", model);
  history.replaceState(null, "", address);
}

function applyFilter() {
  hiddenModels = checkboxes.filter((box) => !box.checked).map((box) => box.value);
  for (const element of all("[data-models]")) {
    element.hidden = !areShown(element.dataset.models.split(" "));
  }
  all("[data-parts]").forEach(rewriteLiveText);
  hideEmptiedParts();
  for (const notice of all(".hidden-models")) {
    notice.hidden = !hiddenModels.length;
    notice.querySelector("span").textContent = hiddenModels.join(", ");
  }
}

// Works out a text's counts and ranges from the models that are shown. See live_text.py.
function rewriteLiveText(element) {
  const texts = JSON.parse(element.dataset.parts).map(liveTextPart);
  element.hidden = texts.includes(null);
  if (!element.hidden) element.textContent = texts.join("");
}

// Gives null for a count or a range of which the filter has left nothing.
function liveTextPart(part) {
  if (typeof part === "string") return part;
  const shares = part.counts ?? part.values;
  const shown = shares.filter(([models]) => areShown(models)).map(([, value]) => value);
  if (!shown.length) return null;
  if (part.values) return shown[0] === shown.at(-1) ? shown[0] : `${shown[0]} to ${shown.at(-1)}`;
  const total = shown.reduce((sum, count) => sum + count);
  return `${total}${total === 1 ? part.singular : part.plural}`;
}

// Hides each part whose contents are all hidden, from the innermost outwards.
function hideEmptiedParts() {
  const contentsByPart = {
    "p:has(> [data-parts])": "[data-parts]",
    ".findings details": "li",
    ".table": "tbody tr",
    figure: ".panel",
    ".fold": ":scope > :not(summary)",
    section: ".findings > *, .blocks > *",
  };
  for (const [partSelector, contentSelector] of Object.entries(contentsByPart)) {
    for (const part of all(partSelector)) {
      const contents = all(contentSelector, part);
      const isEmptied = contents.length > 0 && contents.every((content) => content.hidden);
      part.hidden = isEmptied || !areShown(part.dataset.models?.split(" ") ?? []);
    }
  }
  for (const link of all("nav a, #sections option[value^='#']")) {
    link.hidden = document.querySelector(link.hash ?? link.value).closest("section").hidden;
  }
}
