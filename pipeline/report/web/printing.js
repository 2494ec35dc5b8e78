// Lays the page out for paper when the browser is about to print it, and back afterwards.
//
// The class `printing` gives the page the paper's width (print.css), so that charts and tables can
// be fitted to it before the browser takes over.

// A chart that was drawn for a width this near to the paper's is only scaled, which saves time.
const PRINT_TOLERANCE = 0.25;
let foldsOpenedForPrint = [];
let placeBeforePrint = 0;

function isPrinting() {
  return document.documentElement.classList.contains("printing");
}

async function prepareToPrint() {
  if (isPrinting()) return;
  placeBeforePrint = scrollY;
  document.documentElement.classList.add("printing");
  // The findings and warnings are always printed. Other parts are as the reader has left them.
  foldsOpenedForPrint = all("section:has(.findings) details:not([open])");
  for (const fold of foldsOpenedForPrint) fold.open = true;
  fitTables();
  divideWideTables();
  await drawAllPanels(PRINT_TOLERANCE);
}

function returnToScreen() {
  if (!isPrinting()) return;
  rejoinTables();
  for (const fold of foldsOpenedForPrint) fold.open = false;
  document.documentElement.classList.remove("printing");
  fitTables();
  scrollTo(scrollX, placeBeforePrint);
  redraw();
}
