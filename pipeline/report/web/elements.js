// What the other scripts share. page.py joins them all into one module, which ends with start.js.

function all(selector, root = document) {
  return [...root.querySelectorAll(selector)];
}

function createElement(tag, properties = {}) {
  return Object.assign(document.createElement(tag), properties);
}

// Whether an element is neither hidden nor folded away.
function isDisplayed(element) {
  const foldable = (element.closest("summary")?.parentElement ?? element).parentElement;
  return !foldable.closest("details:not([open])") && element.getClientRects().length > 0;
}

// Reads a text that page.py has compressed.
function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).text();
}
