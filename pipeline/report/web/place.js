// Keeps what the reader is looking at where it is, while parts of the page change their height.

const LANDMARKS = "h2, p, li, summary, figcaption, .panel, tbody tr, .transcript";
const bar = document.querySelector("#bar");

// Makes a change to the page, and scrolls by as much as that has moved what the reader looks at.
function keepingPlace(change) {
  const returnToPlace = rememberPlace();
  change();
  returnToPlace();
}

// Gives a function that scrolls back to what the reader is looking at now.
function rememberPlace() {
  // Near the top, the bar is not yet stuck, and scrolling would move it from under the pointer.
  const landmarks = isPrinting() || bar.getBoundingClientRect().top > 0 ? [] : landmarksInView();
  return () => {
    const survivor = landmarks.find(({ element }) => isDisplayed(element));
    if (survivor) {
      scrollToShow(survivor.element, survivor.top);
    } else if (landmarks.length) {
      const next = nextLandmark(landmarks[0].element);
      if (next) scrollToShow(next, bar.offsetHeight + 16);
    }
  };
}

// Lists the elements in view with their places, from the likeliest one to be read.
function landmarksInView() {
  const viewTop = bar.offsetHeight;
  const isInView = ({ top, bottom }) => bottom > viewTop && top < innerHeight;
  const sections = all("section").filter((section) => isInView(section.getBoundingClientRect()));
  const landmarks = [];
  for (const element of sections.flatMap((section) => all(LANDMARKS, section))) {
    if (!isDisplayed(element)) continue;
    const box = element.getBoundingClientRect();
    if (!isInView(box)) continue;
    // A title in the upper part of the window comes first, and then whatever else begins there.
    let rank = 2;
    if (box.top >= viewTop - 1 && box.top < 0.6 * innerHeight) rank = element.matches("h2") ? 0 : 1;
    landmarks.push({ element, top: box.top, rank });
  }
  return landmarks.sort((a, b) => a.rank - b.rank);
}

function nextLandmark(element) {
  const landmarks = all(LANDMARKS);
  return landmarks.slice(landmarks.indexOf(element)).find(isDisplayed);
}

function scrollToShow(element, top) {
  const shift = element.getBoundingClientRect().top - top;
  if (Math.abs(shift) < 1) return;
  const target = scrollY + shift;
  // The page may have become too short to scroll that far.
  const page = document.documentElement;
  page.style.minHeight = `${target + innerHeight}px`;
  scrollTo(scrollX, target);
}
