// Lays the page out for paper when the browser is about to print it, and back afterwards.
//
// The class `printing` gives the page the paper's width (print.css), so that charts and tables can
// be fitted to it before the browser takes over.

// A chart that was drawn for a width this near to the paper's is only scaled, which saves time.
const PRINT_TOLERANCE = 0.25;
let foldsOpenedForPrint = [];
let returnToPlaceBeforePrint;

function isPrinting() {
  return document.documentElement.classList.contains("printing");
}

async function prepareToPrint() {
  if (isPrinting()) return;
  returnToPlaceBeforePrint = rememberPlace();
  document.documentElement.classList.add("printing");
  // The findings and warnings are always printed. Other parts are as the reader has left them.
  foldsOpenedForPrint = all("section:has(.findings) details:not([open])");
  for (const fold of foldsOpenedForPrint) fold.open = true;
  fitTables();
  await drawAllPanels(PRINT_TOLERANCE);
}

function returnToScreen() {
  if (!isPrinting()) return;
  for (const fold of foldsOpenedForPrint) fold.open = false;
  document.documentElement.classList.remove("printing");
  fitTables();
  returnToPlaceBeforePrint();
  redraw();
}

// A browser that prints from the command line does so as soon as the page has loaded. A page has not
// loaded while a frame in it is still being written, so one is kept open until `work` is done.
async function delayingLoad(work) {
  const frame = document.body.appendChild(createElement("iframe", { hidden: true }));
  // In a viewer's sandbox, the frame's document is out of reach.
  frame.contentDocument?.open();
  try {
    await work();
  } finally {
    frame.contentDocument?.close();
    frame.remove();
  }
}
