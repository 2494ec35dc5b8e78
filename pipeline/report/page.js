// Draws each panel at the width it has and without the hidden models.
(() => {
  const MODEL_FIELDS = ["model", "model_a", "model_b"];
  const HEAVY = 100_000;
  const boxes = [...document.querySelectorAll("#filter input")];
  const tooltip = document.querySelector("#tooltip");
  const panels = new Map();
  let hidden = [];

  async function unpack(panel) {
    const bytes = Uint8Array.from(atob(panel.querySelector("script").textContent), (c) => c.charCodeAt(0));
    return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
  }

  const isShown = (row) => !MODEL_FIELDS.some((field) => hidden.includes(row[field]));

  function dropHidden(spec) {
    if (spec.data) spec.data.values = spec.data.values.filter(isShown);
    spec.layer?.forEach(dropHidden);
  }

  function fit(spec, width) {
    if (spec.facet) {
      const blocks = new Set(spec.data.values.map((row) => row[spec.facet.row.field])).size || 1;
      const room = Math.floor((width - 36) / blocks) - spec.spacing;
      // In a narrow block the layers' numbers would take the room of the cells.
      const isNarrow = room < 100, side = Math.min(420, room - (isNarrow ? 1 : 22));
      if (isNarrow) for (const axis of "xy") spec.spec.encoding[axis].axis = null;
      Object.assign(spec.spec, { width: side, height: side });
      for (const { header } of Object.values(spec.facet)) header.labelLimit = side;
    } else {
      spec.width = Math.max(width, spec.usermeta?.least ?? 0);
      spec.autosize = { type: "fit-x", contains: "padding" };
    }
  }

  function addSlider(panel, state, spec) {
    const stops = spec.data.values;
    state.stop ??= Math.max(0, stops.findIndex((stop) => stop.layer === spec.usermeta.start));
    spec.params = [{ name: "shownLayer", value: stops[state.stop].layer }];
    spec.transform[0] = { filter: "datum.layer == shownLayer" };
    if (panel.querySelector(".slider")) return;
    const label = Object.assign(document.createElement("label"), { className: "slider" });
    const slider = Object.assign(document.createElement("input"), { type: "range", max: stops.length - 1, autocomplete: "off" });
    const said = document.createElement("span");
    const move = () => {
      const stop = stops[(state.stop = slider.valueAsNumber)];
      said.textContent = `Layer ${stop.layer}: ${stop.said}`;
      state.view?.signal("shownLayer", stop.layer).runAsync();
    };
    slider.value = state.stop;
    slider.addEventListener("input", move);
    label.append(slider, said);
    panel.append(label);
    move();
  }

  const wanted = (panel) => JSON.stringify([panel.clientWidth, hidden]);

  async function draw(panel) {
    const state = panels.get(panel), width = panel.clientWidth;
    state.drawn = wanted(panel);
    const spec = await unpack(panel);
    dropHidden(spec);
    fit(spec, width);
    if (spec.usermeta?.start !== undefined) addSlider(panel, state, spec);
    state.view?.finalize();
    const renderer = spec.usermeta?.canvas ? "canvas" : "svg";
    const options = { mode: "vega-lite", actions: false, renderer, tooltip: () => {}, defaultStyle: false };
    const { view } = await vegaEmbed(panel.querySelector(".chart"), spec, options);
    for (const type of ["pointermove", "touchstart"]) {
      view.addEventListener(type, (event, item) => {
        const place = event.changedTouches?.[0] ?? event;
        if (event.pointerType !== "touch") explain(place, entries(panel, view, spec, place, item));
      });
    }
    state.view = view;
  }

  // The nearest that is out of date. A heavy one would stall the page, so it waits to be near.
  function nextPanel() {
    const away = (panel) => Math.abs(panel.getBoundingClientRect().top - innerHeight / 3);
    const isLight = (panel) => panel.querySelector("script").firstChild.length < HEAVY;
    return [...panels.keys()]
      .filter((panel) => panel.offsetParent && !panel.closest("details:not([open])"))
      .filter((panel) => panels.get(panel).drawn !== wanted(panel))
      .filter((panel) => isLight(panel) || away(panel) < 2 * innerHeight)
      .sort((a, b) => away(a) - away(b))[0];
  }

  let isDrawing = false;
  async function redraw() {
    if (isDrawing) return;
    isDrawing = true;
    for (let panel; (panel = nextPanel()); ) {
      delete document.body.dataset.drawn;
      await draw(panel).catch(console.error);
      await new Promise((resolve) => setTimeout(resolve));
    }
    isDrawing = false;
    document.body.dataset.drawn = "true";
  }

  function entries(panel, view, spec, event, item) {
    if (!spec.usermeta?.lines) return Object.entries(item?.tooltip ?? {});
    const lines = spec.usermeta.lines.filter(isShown), scale = view.scale("x");
    const svg = panel.querySelector("svg.marks"), box = svg.getBoundingClientRect();
    const pointer = ((event.clientX - box.left) * svg.viewBox.baseVal.width) / box.width - view.origin()[0] - view.padding().left;
    const away = (x) => Math.abs(scale(x) + (scale.bandwidth?.() ?? 0) / 2 - pointer);
    const [x] = lines.map((line) => line.x).filter((own) => own !== null).sort((a, b) => away(a) - away(b));
    if (x === undefined) return [];
    const here = lines.filter((line) => line.x === null || line.x === x);
    return [[`${spec.usermeta.along} ${x}`, ""], ...here.map((line) => [line.name, line.said])];
  }

  function explain(event, rows) {
    tooltip.hidden = !rows.length;
    tooltip.replaceChildren(...rows.map((row) => {
      const line = document.createElement("div");
      line.append(...row.map((textContent) => Object.assign(document.createElement("span"), { textContent })));
      return line;
    }));
    const page = document.documentElement, { width, height } = tooltip.getBoundingClientRect();
    const below = event.clientY + 18 + height < page.clientHeight;
    tooltip.style.left = `${Math.max(4, Math.min(event.clientX + 14, page.clientWidth - width - 4))}px`;
    tooltip.style.top = `${below ? event.clientY + 18 : Math.max(4, event.clientY - 18 - height)}px`;
  }

  // The address holds the filter, so that Back, a reload and a shared link all agree with it.
  function filterFromAddress() {
    hidden = new URLSearchParams(location.search).getAll("hide").filter((name) => boxes.some((box) => box.value === name));
    for (const box of boxes) box.checked = !hidden.includes(box.value);
    for (const part of document.querySelectorAll("[data-models]")) {
      part.hidden = part.dataset.models.split(" ").some((model) => hidden.includes(model));
    }
    tooltip.hidden = true;
    redraw();
  }

  document.querySelector("#filter")?.addEventListener("change", () => {
    const address = new URL(location);
    address.search = new URLSearchParams(boxes.filter((box) => !box.checked).map((box) => ["hide", box.value]));
    history.replaceState(null, "", address);
    filterFromAddress();
  });
  const resized = new ResizeObserver(() => requestAnimationFrame(redraw));
  for (const panel of document.querySelectorAll(".panel")) {
    panels.set(panel, {});
    resized.observe(panel);
    // A finger leaves as it lifts, and what it touched should stay.
    panel.addEventListener("pointerleave", (event) => { if (event.pointerType !== "touch") tooltip.hidden = true; });
  }
  addEventListener("pointerdown", (event) => { if (event.pointerType === "touch") tooltip.hidden = true; });
  addEventListener("scroll", () => { tooltip.hidden = true; redraw(); });
  addEventListener("toggle", redraw, true);
  addEventListener("pageshow", filterFromAddress);
  addEventListener("popstate", filterFromAddress);
  filterFromAddress();
})();
