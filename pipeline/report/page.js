// Draws the page's charts, shows their tooltips, and applies the filter that hides models.
//
// Each panel holds a compressed Vega-Lite spec. It is drawn at the width that it has and without the
// hidden models, and again when either changes. charts.py describes the keys of `spec.usermeta`.
(() => {
  const MODEL_FIELDS = ["model", "model_a", "model_b"];
  // A panel whose compressed spec has this many characters takes long to draw.
  const HEAVY_SPEC_LENGTH = 100_000;
  const checkboxes = [...document.querySelectorAll("#filter input")];
  const tooltip = document.querySelector("#tooltip");
  // For each panel: its Vega `view`, what it was `drawnFor`, and its slider's `position`.
  const panelStates = new Map();
  let hiddenModels = [];
  let isDrawing = false;

  function createElement(tag, properties = {}) {
    return Object.assign(document.createElement(tag), properties);
  }

  // Preparing a panel's spec

  async function unpackSpec(panel) {
    const binary = atob(panel.querySelector("script").textContent);
    const bytes = Uint8Array.from(binary, (character) => character.charCodeAt(0));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
    return new Response(stream).json();
  }

  function isRowShown(row) {
    return !MODEL_FIELDS.some((field) => hiddenModels.includes(row[field]));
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
    panel.append(label);
    showLayer();
  }

  // Drawing

  // A panel is out of date when this differs from what it was drawn for.
  function drawingConditions(panel) {
    return JSON.stringify([panel.clientWidth, hiddenModels]);
  }

  async function drawPanel(panel) {
    const state = panelStates.get(panel);
    const width = panel.clientWidth;
    state.drawnFor = drawingConditions(panel);
    const spec = await unpackSpec(panel);
    dropHiddenRows(spec);
    fitToWidth(spec, width);
    if (spec.usermeta?.start !== undefined) addLayerSlider(panel, state, spec);
    state.view?.finalize();
    const renderer = spec.usermeta?.canvas ? "canvas" : "svg";
    const options = { mode: "vega-lite", actions: false, renderer, tooltip: () => {}, defaultStyle: false };
    const { view } = await vegaEmbed(panel.querySelector(".chart"), spec, options);
    for (const type of ["pointermove", "touchstart"]) {
      view.addEventListener(type, (event, item) => {
        // A finger that moves is scrolling. Only its first touch, which has no pointerType, counts.
        if (event.pointerType === "touch") return;
        const pointer = event.changedTouches?.[0] ?? event;
        showTooltip(pointer, tooltipRows(panel, view, spec, pointer, item));
      });
    }
    state.view = view;
  }

  function distanceFromReader(panel) {
    return Math.abs(panel.getBoundingClientRect().top - innerHeight / 3);
  }

  function needsDrawing(panel) {
    const isVisible = panel.offsetParent && !panel.closest("details:not([open])");
    if (!isVisible || panelStates.get(panel).drawnFor === drawingConditions(panel)) return false;
    // A heavy panel would stall the page, so it waits until the reader scrolls near it.
    const isLight = panel.querySelector("script").firstChild.length < HEAVY_SPEC_LENGTH;
    return isLight || distanceFromReader(panel) < 2 * innerHeight;
  }

  function nearestPanelToDraw() {
    const panels = [...panelStates.keys()].filter(needsDrawing);
    return panels.sort((a, b) => distanceFromReader(a) - distanceFromReader(b))[0];
  }

  // Draws panels one at a time until none is out of date. Tests wait for `data-drawn` on the body.
  async function redraw() {
    if (isDrawing) return;
    isDrawing = true;
    for (let panel = nearestPanelToDraw(); panel; panel = nearestPanelToDraw()) {
      delete document.body.dataset.drawn;
      await drawPanel(panel).catch(console.error);
      // This lets the browser paint and handle input between two panels.
      await new Promise((resolve) => setTimeout(resolve));
    }
    isDrawing = false;
    document.body.dataset.drawn = "true";
  }

  // Tooltips

  // Gives [name, text] pairs: every line's score at the nearest x, or else the mark's own tooltip.
  function tooltipRows(panel, view, spec, pointer, item) {
    if (!spec.usermeta?.lines) return Object.entries(item?.tooltip ?? {});
    const lines = spec.usermeta.lines.filter(isRowShown);
    const x = nearestX(panel, view, pointer, lines);
    if (x === undefined) return [];
    // A line without an x, such as a baseline, is listed at every x.
    const linesAtX = lines.filter((line) => line.x === null || line.x === x);
    return [[`${spec.usermeta.along} ${x}`, ""], ...linesAtX.map((line) => [line.name, line.said])];
  }

  function nearestX(panel, view, pointer, lines) {
    const svg = panel.querySelector("svg.marks");
    const box = svg.getBoundingClientRect();
    // The SVG may be scaled down, and its plot begins after the y axis.
    const pointerInSvg = ((pointer.clientX - box.left) * svg.viewBox.baseVal.width) / box.width;
    const pointerInPlot = pointerInSvg - view.origin()[0] - view.padding().left;
    const scale = view.scale("x");
    const distance = (x) => Math.abs(scale(x) + (scale.bandwidth?.() ?? 0) / 2 - pointerInPlot);
    const xs = lines.map((line) => line.x).filter((x) => x !== null);
    return xs.sort((a, b) => distance(a) - distance(b))[0];
  }

  // Shows the rows beside the pointer, and keeps them inside the window.
  function showTooltip(pointer, rows) {
    tooltip.hidden = !rows.length;
    tooltip.replaceChildren();
    for (const texts of rows) {
      const line = createElement("div");
      line.append(...texts.map((text) => createElement("span", { textContent: text })));
      tooltip.append(line);
    }
    const page = document.documentElement;
    const { width, height } = tooltip.getBoundingClientRect();
    const left = Math.min(pointer.clientX + 14, page.clientWidth - width - 4);
    const fitsBelow = pointer.clientY + 18 + height < page.clientHeight;
    const top = fitsBelow ? pointer.clientY + 18 : Math.max(4, pointer.clientY - 18 - height);
    tooltip.style.left = `${Math.max(4, left)}px`;
    tooltip.style.top = `${top}px`;
  }

  function hideTooltip() {
    tooltip.hidden = true;
  }

  // The filter. It lives in the address, so that Back, a reload and a shared link all agree with it.

  function applyFilterFromAddress() {
    const names = new URLSearchParams(location.search).getAll("hide");
    hiddenModels = names.filter((name) => checkboxes.some((box) => box.value === name));
    for (const box of checkboxes) box.checked = !hiddenModels.includes(box.value);
    for (const element of document.querySelectorAll("[data-models]")) {
      element.hidden = element.dataset.models.split(" ").some((model) => hiddenModels.includes(model));
    }
    hideTooltip();
    redraw();
  }

  function writeFilterToAddress() {
    const unchecked = checkboxes.filter((box) => !box.checked);
    const address = new URL(location);
    address.search = new URLSearchParams(unchecked.map((box) => ["hide", box.value]));
    history.replaceState(null, "", address);
  }

  // Events

  document.querySelector("#filter")?.addEventListener("change", () => {
    writeFilterToAddress();
    applyFilterFromAddress();
  });
  const resizeObserver = new ResizeObserver(() => requestAnimationFrame(redraw));
  for (const panel of document.querySelectorAll(".panel")) {
    panelStates.set(panel, {});
    resizeObserver.observe(panel);
    // Lifting a finger counts as leaving the panel, but its tooltip should stay until the next touch.
    panel.addEventListener("pointerleave", (event) => {
      if (event.pointerType !== "touch") hideTooltip();
    });
  }
  addEventListener("pointerdown", (event) => {
    if (event.pointerType === "touch") hideTooltip();
  });
  addEventListener("scroll", () => {
    hideTooltip();
    redraw();
  });
  addEventListener("toggle", redraw, true);
  addEventListener("pageshow", applyFilterFromAddress);
  addEventListener("popstate", applyFilterFromAddress);
  applyFilterFromAddress();
})();
