// Saves a table as the reader sees it.
//
// The page holds each table's files as passages, with the models that each is about. So a download
// leaves out the hidden rows, and needs no file beside the page.

const MEDIA_TYPES = { csv: "text/csv", tex: "application/x-tex" };

async function downloadTable(link) {
  const { name, files } = JSON.parse(await unpack(link.closest(".table").dataset.files));
  const { format } = link.dataset;
  const passages = files[format].filter(([models]) => areShown(models));
  const isWhole = passages.length === files[format].length;
  const texts = passages.map(([, text]) => text);
  const href = URL.createObjectURL(new Blob(texts, { type: MEDIA_TYPES[format] }));
  createElement("a", { href, download: `${name}${isWhole ? "" : "_filtered"}.${format}` }).click();
  // The browser may still be asking where to save it.
  setTimeout(() => URL.revokeObjectURL(href), 600_000);
}
