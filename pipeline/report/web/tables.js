// Fits tables to the width that they have. tables.css has the styles of each step.
//
// A table that is too wide first wraps its cells, and then takes smaller type. If that is not enough,
// it goes on in further parts below. On a phone it scrolls instead, with its rows' names in sight.

const TIGHTENING_STEPS = ["wrapped", "small", "smallest"];
// With less room than this, in pixels, a table's parts would be too many.
const LEAST_WIDTH_TO_DIVIDE = 700;
// Rows' names may take this share of a table's width.
const NAMES_SHARE = 0.58;
// For each table's box: the width and the hidden models that it was fitted for.
const fittedFor = new WeakMap();

function fitTables() {
  for (const box of all(".scroll").filter(isDisplayed)) {
    const conditions = JSON.stringify([box.clientWidth, hiddenModels]);
    if (fittedFor.get(box) !== conditions) fitTable(box);
    fittedFor.set(box, conditions);
  }
}

function fitTable(box) {
  const table = box.querySelector("table");
  unpinNames(table);
  for (const part of all(".part", box)) part.remove();
  box.className = "scroll";
  for (const step of TIGHTENING_STEPS) {
    if (!overflows(table, box)) break;
    markLineBreaks(table);
    box.classList.add(step);
  }
  if (!overflows(table, box)) {
    box.classList.add("fits");
  } else if (box.clientWidth >= LEAST_WIDTH_TO_DIVIDE) {
    divideTable(table, box);
  } else {
    // The smallest type has not spared the scrolling, so it stays only to leave room for many names.
    box.classList.toggle("smallest", nameColumns(table).length > 2);
    box.classList.add("scrolls");
    pinNames(table, box);
  }
}

function overflows(table, box) {
  return table.offsetWidth > box.clientWidth;
}

// Lets a line break after an underscore, and keeps each interval or "< 0.001" on one line.
function markLineBreaks(table) {
  if (table.dataset.hasBreaks) return;
  table.dataset.hasBreaks = "true";
  for (const cell of all("th, td", table)) {
    for (const node of [...cell.childNodes].filter((node) => node instanceof Text)) {
      const pieces = node.data.split(/(\(\S+ to \S+\)|^< [\d.]+$|(?<=[^\s_]{3}_)(?=\S{3}))/);
      if (pieces.length > 1) node.replaceWith(...pieces.map(pieceOfCell));
    }
  }
}

// Every second piece is a separator, which is such a number or else the empty place of a break.
function pieceOfCell(text, index) {
  if (index % 2 === 0) return text;
  return text ? createElement("span", { className: "interval", textContent: text }) : createElement("wbr");
}

// Gives a row's cell at each column. A heading that spans several is given at each of them.
function cellsByColumn(row) {
  return [...row.cells].flatMap((cell) => Array(cell.colSpan).fill(cell));
}

function nameColumns(table) {
  return table.dataset.names.split(" ").map(Number);
}

function columnWidths(table) {
  return [...table.tHead.lastElementChild.cells].map((cell) => cell.getBoundingClientRect().width);
}

// Keeping the rows' names in sight

function pinNames(table, box) {
  const columns = nameColumns(table);
  const naturalWidths = columnWidths(table);
  const widths = shareRoom(columns.map((column) => naturalWidths[column]), NAMES_SHARE * box.clientWidth);
  for (const row of table.rows) {
    const cells = cellsByColumn(row);
    let left = 0;
    for (const [index, column] of columns.entries()) {
      if (cells[column].colSpan === 1) {
        cells[column].classList.add("pinned");
        cells[column].style.cssText = `left: ${left}px; --width: ${widths[index]}px`;
      }
      left += widths[index];
    }
  }
}

function unpinNames(table) {
  for (const cell of all(".pinned", table)) {
    cell.classList.remove("pinned");
    cell.removeAttribute("style");
  }
}

// Narrows the widest of some widths alike, until all fit the room.
function shareRoom(widths, room) {
  let widest = Math.ceil(Math.max(...widths));
  const narrowed = () => widths.map((width) => Math.min(Math.ceil(width), widest));
  while (widest > 1 && narrowed().reduce((sum, width) => sum + width) > room) widest -= 1;
  return narrowed();
}

// Dividing the columns into parts

function divideTable(table, box) {
  const room = box.clientWidth;
  const parts = columnsOfParts(table, room).map((columns) => copyColumns(table, columns));
  box.append(...parts);
  box.classList.add("fits", "divided");
  for (const part of parts) {
    // Very long names may leave too little room even for one more column.
    if (overflows(part, box)) part.style.zoom = room / part.offsetWidth;
  }
}

// Lists the columns of each part. Every part has the rows' names.
function columnsOfParts(table, room) {
  const widths = columnWidths(table);
  const widthOf = (columns) => columns.reduce((sum, column) => sum + widths[column], 0);
  const names = nameColumns(table);
  const roomBesideNames = room - Math.min(widthOf(names), NAMES_SHARE * room);
  const others = [...widths.keys()].filter((column) => !names.includes(column));
  // Parts of like width are easier to read than full ones and a nearly empty one.
  const partWidth = widthOf(others) / Math.ceil(widthOf(others) / roomBesideNames);
  const parts = [[]];
  for (const column of others) {
    const part = parts.at(-1);
    const isFull = widthOf(part) >= partWidth || widthOf([...part, column]) > roomBesideNames;
    if (part.length && isFull) parts.push([]);
    parts.at(-1).push(column);
  }
  return parts.map((part) => [...names, ...part]);
}

function copyColumns(table, columns) {
  const copy = table.cloneNode(true);
  copy.className = "part";
  for (const row of copy.rows) {
    const cells = cellsByColumn(row);
    const keptCells = columns.map((column) => cells[column]);
    for (const cell of keptCells) cell.colSpan = keptCells.filter((kept) => kept === cell).length;
    row.replaceChildren(...new Set(keptCells));
  }
  return copy;
}
