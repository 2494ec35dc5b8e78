// Shows the scores under the pointer or a finger, in one box that all the charts share.

const tooltip = document.querySelector("#tooltip");

function addTooltips(panel, view, spec) {
  for (const type of ["pointermove", "touchstart"]) {
    view.addEventListener(type, (event, item) => {
      // A finger that moves is scrolling. Only its first touch, which has no pointerType, counts.
      if (event.pointerType === "touch") return;
      const pointer = event.changedTouches?.[0] ?? event;
      showTooltip(pointer, tooltipRows(panel, view, spec, pointer, item));
    });
  }
}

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
