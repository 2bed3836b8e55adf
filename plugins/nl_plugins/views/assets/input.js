// Clicks and keys. The functions that they call are those of audit.js.
const REPEAT_MILLISECONDS = 500;
const REPEAT_PIXELS = 30;
const KEYS = [["←↑↓→", "move"], ["A", "take the suggestion"], ["R", "keep the label"], ["L", "other label"], ["X", "leave out"],
  ["Enter", "enlarge"], ["S", "select"], ["U", "undo"]];
let lastClick = null;
let byPointer = false;

// A decision may put another sample under the pointer, which the second half of a double click or tap would then hit.
document.addEventListener("click", (event) => {
  if (!event.detail) return; // by a key
  const isRepeat = lastClick && event.timeStamp - lastClick.timeStamp < REPEAT_MILLISECONDS
    && Math.hypot(event.screenX - lastClick.screenX, event.screenY - lastClick.screenY) < REPEAT_PIXELS;
  if (isRepeat) {
    event.stopImmediatePropagation();
    event.preventDefault();
  }
  lastClick = isRepeat || event.target.closest(".actions button, .choice, .bar .bulk, .opens") ? event : null;
}, true);
document.addEventListener("pointerdown", () => (byPointer = true), true);
document.addEventListener("keydown", () => (byPointer = false), true);

function currentIsInView() {
  const box = gallery.querySelector(".current")?.getBoundingClientRect();
  if (!box) return false;
  const top = Math.max(0, bar.getBoundingClientRect().bottom);
  const seen = Math.min(box.bottom, innerHeight) - Math.max(box.top, top);
  return detail.open || seen >= Math.min(box.height, innerHeight - top) / 2;
}

function arrow(step) {
  if (view.awaitsScroll && !currentIsInView()) return go(view.position);
  const cards = [...gallery.children];
  const firstInView = cards.findIndex((card) => card.getBoundingClientRect().top >= bar.getBoundingClientRect().bottom);
  go(currentIsInView() ? view.position + step : view.page * PAGE_SIZE + (firstInView < 0 ? cards.length - 1 : firstInView));
}

// What a key does, if anything. A selection takes the place of the current card.
function actionFor(key, event) {
  if (key === "u") return undo;
  const labelOf = { a: accept, r: keep, x: leaveOut }[key];
  if (view.selected.size && !detail.open) {
    if (labelOf) return () => settleSelected(key === "a" ? acceptIfSuggested : labelOf);
    if (key === "l") return relabelSelected;
  }
  if (!currentIsInView()) return view.awaitsScroll && (labelOf || key === "l") ? () => go(view.position) : null;
  if (labelOf) return () => settle(view.position, labelOf);
  if (key === "l") return () => inspect(view.position, true);
  if (key === "s") return () => select(view.position, event);
  return key === "enter" && !event.target.matches("button, a, summary, select") ? () => inspect(view.position, false) : null;
}

document.addEventListener("keydown", (event) => {
  // In the menus of classes, letters find a class. The other two menus leave them to the cards.
  const isTyping = event.target.matches("#given, #suggested, input:not([type=checkbox])");
  if (event.ctrlKey || event.metaKey || event.altKey || isTyping) return;
  if (detail.open && view.asksForClass) {
    if (event.key.length === 1) detail.querySelector(".menu input").focus();
    return;
  }
  const key = event.key.toLowerCase();
  const inMenu = event.target.matches("select");
  const across = detail.open ? 1 : getComputedStyle(gallery).gridTemplateColumns.split(" ").length;
  const step = !inMenu && { arrowright: 1, arrowleft: -1, arrowdown: across, arrowup: -across }[key];
  const action = step ? () => arrow(step) : !event.repeat && actionFor(key, event);
  if (action || (inMenu && /^[a-z]$/.test(key))) event.preventDefault();
  if (action) action();
});
