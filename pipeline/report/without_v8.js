// Lets Vega's browser bundle draw in QuickJS. Python provides measureText, and loads the bundle next.
globalThis.window = globalThis;

// Vega-Lite clones only plain data, in which JSON would lose `undefined` and NaN.
globalThis.structuredClone = function clone(value) {
  if (Array.isArray(value)) return value.map(clone);
  if (value === null || typeof value !== "object") return value;
  return Object.fromEntries(Object.entries(value).map(([key, entry]) => [key, clone(entry)]));
};

// The bundle names the timers as it loads. A chart that nobody interacts with sets none.
globalThis.setTimeout = globalThis.setInterval = () => {};
globalThis.console = { log() {}, info() {}, warn() {}, error() {} };

// The bundle exports neither library, so these are their names within it, under the vl-convert that
// pyproject.toml builds with. Vega has the key `textMetrics`, and Vega-Lite `accessPathDepth`.
const libraries = () => ({ vega: mod12, vegaLite: mod13 });

// Python cannot read a string that QuickJS still holds in pieces, nor half of an emoji that Vega cut.
const forPython = (text) => JSON.stringify(text.toWellFormed());

function textWidth(item, text) {
  const { vega } = libraries();
  const font = {
    "font-family": item.font || "sans-serif",
    "font-size": vega.fontSize(item),
    "font-style": item.fontStyle ?? undefined,
    "font-variant": item.fontVariant ?? undefined,
    "font-weight": item.fontWeight ?? undefined,
  };
  const width = measureText(forPython(String(text ?? "")), JSON.stringify(font));
  return item.limit > 0 ? Math.min(width, item.limit) : width;
}

async function toSvg(spec) {
  const { vega, vegaLite } = libraries();
  vega.textMetrics.width = textWidth;
  const view = new vega.View(vega.parse(vegaLite.compile(spec).spec), { renderer: "none" });
  try {
    // vl-convert runs the view twice before it draws, and each run can refine the layout.
    await view.runAsync();
    await view.runAsync();
    return await view.toSVG();
  } finally {
    view.finalize();
  }
}

// Returns a function that gives the SVG, or throws, once the engine has run its pending jobs.
function startDrawing(specJson) {
  let svg;
  let failure = new Error("Vega did not finish drawing.");
  toSvg(JSON.parse(specJson)).then((drawn) => { svg = drawn; }, (error) => { failure = error; });
  return () => {
    if (svg === undefined) throw failure;
    return forPython(svg);
  };
}
