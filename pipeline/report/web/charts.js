// Draws the page's charts.
//
// Each panel holds a compressed Vega-Lite spec. It is drawn at the width that it has and without the
// hidden models, and again when either changes. charts.py describes the keys of `spec.usermeta`.

const MODEL_FIELDS = ["model", "model_a", "model_b"];
// A panel whose spec has this many characters when compressed takes long to draw.
const HEAVY_SPEC_LENGTH = 100_000;
// For each panel: its spec as `json`, the `models` named in that, whether it `isHeavy`, its Vega `view`,
// the `width` and the `filter` that it was drawn for, and its slider's `position`.
const panelStates = new Map();
let isDrawing = false;

// Preparing a panel's spec

// All specs are unpacked at once, because a browser that is about to print does not wait for that.
async function unpackPanels() {
  async function unpackPanel(panel) {
    const script = panel.querySelector("script");
    const isHeavy = script.textContent.length >= HEAVY_SPEC_LENGTH;
    const json = await unpack(script.textContent);
    const models = checkboxes.map((box) => box.value).filter((model) => json.includes(`"${model}"`));
    panelStates.set(panel, { json, models, isHeavy });
  }
  await Promise.all(all(".panel").map(unpackPanel));
}

function isRowShown(row) {
  return areShown(MODEL_FIELDS.map((field) => row[field]));
}

function dropHiddenRows(spec) {
  if (spec.data) spec.data.values = spec.data.values.filter(isRowShown);
  spec.layer?.forEach(dropHiddenRows);
}

function fitToWidth(spec, width) {
  if (spec.facet) {
    fitSquareBlocks(spec, width);
  } else {
    spec.width = Math.max(width, spec.usermeta?.least ?? 0);
    spec.autosize = { type: "fit-x", contains: "padding" };
  }
}

// Vega cannot fit a faceted chart to a width, so the side of its blocks is worked out here.
function fitSquareBlocks(spec, width) {
  const rowNames = spec.data.values.map((row) => row[spec.facet.row.field]);
  const blockCount = new Set(rowNames).size || 1;
  const blockWidth = Math.floor((width - 36) / blockCount) - spec.spacing;
  // A narrow block gets no axes, since their labels would leave no room for the cells.
  const isNarrow = blockWidth < 100;
  if (isNarrow) {
    spec.spec.encoding.x.axis = null;
    spec.spec.encoding.y.axis = null;
  }
  const side = Math.min(420, blockWidth - (isNarrow ? 1 : 22));
  spec.spec.width = side;
  spec.spec.height = side;
  for (const facet of Object.values(spec.facet)) facet.header.labelLimit = side;
}

// Makes the spec show one layer at a time, and adds the slider that picks it.
function addLayerSlider(panel, state, spec) {
  const layerRows = spec.data.values;
  state.position ??= Math.max(0, layerRows.findIndex((row) => row.layer === spec.usermeta.start));
  spec.params = [{ name: "shownLayer", value: layerRows[state.position].layer }];
  spec.transform[0] = { filter: "datum.layer == shownLayer" };
  if (panel.querySelector(".slider")) return;

  const slider = createElement("input", { type: "range", max: layerRows.length - 1, autocomplete: "off" });
  const caption = createElement("span");
  function showLayer() {
    state.position = slider.valueAsNumber;
    const row = layerRows[state.position];
    caption.textContent = `Layer ${row.layer}: ${row.said}`;
    state.view?.signal("shownLayer", row.layer).runAsync();
  }
  slider.value = state.position;
  slider.addEventListener("input", showLayer);
  const label = createElement("label", { className: "slider" });
  label.append(slider, caption);
  showLayer();
  keepingPlace(() => panel.append(label));
}

// Drawing

async function drawPanel(panel) {
  const state = panelStates.get(panel);
  state.width = panel.clientWidth;
  state.filter = filterOf(state);
  const spec = JSON.parse(state.json);
  dropHiddenRows(spec);
  fitToWidth(spec, state.width);
  if (spec.usermeta?.start !== undefined) addLayerSlider(panel, state, spec);
  const renderer = spec.usermeta?.canvas ? "canvas" : "svg";
  const options = { mode: "vega-lite", actions: false, renderer, tooltip: () => {}, defaultStyle: false };
  // The old chart stays until the new one is ready, so that the page's height changes only once.
  const chart = createElement("div", { className: "chart" });
  const { view } = await vegaEmbed(chart, spec, options);
  keepingPlace(() => panel.querySelector(".chart").replaceWith(chart));
  state.view?.finalize();
  state.view = view;
  addTooltips(panel, view, spec);
}

// Names the hidden models among a panel's own. Hiding any other does not change the panel.
function filterOf(state) {
  return state.models.filter((model) => hiddenModels.includes(model)).join(" ");
}

// `tolerance` is the share by which the panel's width may differ from what it was drawn for.
function isOutOfDate(panel, tolerance = 0) {
  if (!isDisplayed(panel)) return false;
  const state = panelStates.get(panel);
  const hasOtherWidth = Math.abs(panel.clientWidth - state.width) > tolerance * state.width;
  return hasOtherWidth || state.filter !== filterOf(state);
}

function distanceFromReader(panel) {
  return Math.abs(panel.getBoundingClientRect().top - innerHeight / 3);
}

function needsDrawing(panel) {
  if (!isOutOfDate(panel)) return false;
  // A heavy panel would stall the page, so it waits until the reader scrolls near it.
  return !panelStates.get(panel).isHeavy || distanceFromReader(panel) < 2 * innerHeight;
}

function nearestPanelToDraw() {
  const panels = [...panelStates.keys()].filter(needsDrawing);
  return panels.sort((a, b) => distanceFromReader(a) - distanceFromReader(b))[0];
}

// Draws panels one at a time until none is out of date. Tests wait for `data-drawn` on the body.
async function redraw() {
  if (isDrawing || isPrinting()) return;
  isDrawing = true;
  for (let panel = nearestPanelToDraw(); panel && !isPrinting(); panel = nearestPanelToDraw()) {
    delete document.body.dataset.drawn;
    await drawPanel(panel).catch(console.error);
    // This lets the browser paint and handle input between two panels.
    await new Promise((resolve) => setTimeout(resolve));
  }
  isDrawing = false;
  document.body.dataset.drawn = "true";
}

// Draws every panel that is displayed, near or far. Vega waits for promises alone and for no timer,
// so this ends before the browser goes on to anything else, such as printing.
async function drawAllPanels(tolerance) {
  const panels = [...panelStates.keys()].filter((panel) => isOutOfDate(panel, tolerance));
  for (const panel of panels) await drawPanel(panel).catch(console.error);
}
