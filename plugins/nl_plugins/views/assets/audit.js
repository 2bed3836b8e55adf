const PAGE_SIZE = 60;
// `position` is the current card's, or null once the list is done. `page` outlives it.
const view = { rows: [], position: 0, page: 0, selected: new Set(), anchor: 0 };
const rowOf = new Map(data.ids.map((id, row) => [id, row]));
const isDecided = (row) => decisions.has(data.ids[row]);
const currentRow = () => view.rows[view.position];

const TITLES = { flagged: "Flagged", doubtful: "Doubtful, not flagged", test: "Flagged in the test split", unlabelled: "Without a label" };
const queues = Object.entries(data.queues).filter(([name, rows]) => rows.length || name === "flagged");
const chooser = (id, ariaLabel, options) => el("select", { id, ariaLabel, onchange: filter }, options);
const classOptions = (all) => [option("", all), ...data.classes.map((name, k) => option(k, name))];
const kindFilter = chooser("kind", "Which samples", [
  ...queues.map(([name, rows]) => option(name, `${TITLES[name] ?? name.replace(/^f/, "F")} (${count(rows.length)})`)),
  option("all", "All on this page")]);
const stateFilter = chooser("state", "Decided or not", [option("", "Decided or not"), option("open", "Undecided"), option("decided", "Decided")]);
const givenFilter = chooser("given", "Given label", classOptions("Any given label"));
const suggestedFilter = chooser("suggested", "Suggested label", classOptions("Any suggested label"));
const search = el("input", { id: "search", type: "search", placeholder: "Search ids and text", ariaLabel: "Search", oninput: filter });
const queue = () => data.queues[kindFilter.value] ?? [...data.suggested.keys()];

function filter() {
  const typed = search.value.trim().toLowerCase();
  const fits = (select, k) => select.value === "" || Number(select.value) === k;
  view.rows = queue().filter((row) => fits(givenFilter, data.given[row]) && fits(suggestedFilter, data.suggested[row])
    && (!stateFilter.value || isDecided(row) === (stateFilter.value === "decided"))
    && (!typed || `${data.ids[row]}\n${data.texts[row] ?? ""}`.toLowerCase().includes(typed)));
  Object.assign(view, { position: view.rows.length ? 0 : null, page: 0, selected: new Set(), anchor: 0 });
  document.querySelector(".picked")?.classList.remove("picked");
  draw();
}

// Each gives a sample's new label, or undefined if it does not apply to it.
const accept = (row) => data.classes[data.suggested[row]];
const keep = (row) => data.classes[data.given[row]];
const leaveOut = () => "";
const changesOf = (rows, labelOf) => rows.map((row) => [data.ids[row], labelOf(row)]).filter(([, label]) => label !== undefined);

function settle(position, labelOf) {
  const changes = changesOf([view.rows[position]], labelOf);
  if (!changes.length) return;
  record(changes);
  const next = view.rows.findIndex((row, other) => other > position && !isDecided(row));
  if (next < 0) view.page = Math.floor(position / PAGE_SIZE);
  if (next < 0 || detail.menu) detail.close();
  go(next < 0 ? null : next);
}

function settleSelected(labelOf) {
  record(changesOf([...view.selected], labelOf));
  view.selected.clear();
  detail.close();
  draw();
}

function undo() {
  const id = takeBack();
  const position = view.rows.indexOf(rowOf.get(id));
  if (id !== undefined) message.textContent = `Took back the last decision, on ${id}.`;
  position < 0 ? draw() : go(position);
}

function go(position) {
  view.position = position === null || !view.rows.length ? null : Math.max(0, Math.min(view.rows.length - 1, position));
  if (view.position !== null) view.page = Math.floor(view.position / PAGE_SIZE);
  draw();
  const current = gallery.querySelector(".current");
  if (!detail.open) current?.focus({ preventScroll: true });
  current?.scrollIntoView({ block: "nearest" });
}

function actions(position) {
  const row = view.rows[position];
  const button = (className, text, key, action) => el("button", {
    className: `name ${className}`, title: `${text} (${key})`, onclick: (event) => { event.stopPropagation(); action(); },
  }, text);
  const clear = () => { record([[data.ids[row], undefined]]); go(position); };
  return el("div", { className: "actions" },
    accept(row) !== undefined && button("accept wide", `Change to ${accept(row)}`, "A", () => settle(position, accept)),
    keep(row) !== undefined && button("keep wide", `Keep ${keep(row)}`, "R", () => settle(position, keep)),
    button("relabel", "Other…", "L", () => inspect(position, true)),
    isDecided(row) ? button("clear", "Undecide", "U takes back the last", clear) : button("leave-out", "Leave out", "X", () => settle(position, leaveOut)));
}

function select(position, event) {
  event.stopPropagation();
  const from = event.shiftKey ? view.anchor : position;
  const chosen = !view.selected.has(view.rows[position]);
  for (const row of view.rows.slice(Math.min(from, position), Math.max(from, position) + 1)) {
    chosen ? view.selected.add(row) : view.selected.delete(row);
  }
  view.anchor = position;
  go(position);
}

function card(row, position) {
  const shown = content(row);
  if (shown) shown.onclick = (event) => { event.stopPropagation(); inspect(position, false); };
  return el("article", {
    className: `box card${position === view.position ? " current" : ""}${isDecided(row) ? " decided" : ""}`,
    tabIndex: -1,
    onclick: () => go(position),
  },
  el("div", { className: "top" },
    el("input", { type: "checkbox", ariaLabel: "Select", checked: view.selected.has(row), onclick: (event) => select(position, event) }),
    el("button", { className: "why", onclick: (event) => { event.stopPropagation(); inspect(position, false); } }, "Why?")),
  shown, facts(row), actions(position));
}

const detail = el("dialog", { id: "detail", tabIndex: -1, onclose: () => gallery.querySelector(".current")?.focus({ preventScroll: true }) });
const closer = () => el("button", { className: "close", onclick: () => detail.close() }, "Close");

function drawDetail() {
  const row = currentRow();
  const menu = detail.menu && classMenu((k) => settle(view.position, () => data.classes[k]));
  detail.replaceChildren(closer(), el("div", { className: "halves" },
    el("div", { className: "large" }, content(row)), el("div", { className: "card" }, facts(row), menu || actions(view.position))),
  ...reasons(row).filter(Boolean));
}

function show(withMenu, drawn) {
  detail.menu = withMenu;
  drawn();
  if (!detail.open) detail.showModal();
  (detail.querySelector(".menu input") ?? detail).focus({ preventScroll: true });
}

function inspect(position, withMenu) {
  detail.close();
  go(position);
  show(withMenu, drawDetail);
}

const relabelSelected = () => show(true, () => detail.replaceChildren(closer(),
  el("h3", {}, `The label of ${count(view.selected.size)} samples`), classMenu((k) => settleSelected(() => data.classes[k]))));

async function load({ target }) {
  const [file] = target.files;
  try {
    const loaded = parsed(await file.text());
    record(loaded);
    message.textContent = `Loaded ${count(loaded.length)} decisions, of which ${count(loaded.filter(([id]) => rowOf.has(id)).length)} are on this page.`;
  } catch (error) {
    message.textContent = `${file.name} was not loaded. ${error.message}`;
  }
  target.value = "";
  draw();
}

const button = (id, text, onclick, more) => el("button", { id, onclick, ...more }, text);
const gallery = el("div", { className: "gallery" });
const summary = el("span", { id: "summary" });
const message = el("p", { id: "message", className: "faint", role: "status" });
const pager = el("div", { className: "row" });
const bar = el("div", { className: "row bar" });
const picker = el("input", { id: "load", type: "file", accept: ".csv,.tsv,.txt", hidden: true, onchange: load });

function drawBar() {
  const [all, chosen] = [queue(), view.selected.size];
  const done = all.filter(isDecided).length;
  bar.replaceChildren(...(chosen ? [
    el("b", {}, `${count(chosen)} selected:`),
    button("accept-selected", "Take suggested labels", () => settleSelected(accept)),
    button("keep-selected", "Keep given labels", () => settleSelected(keep)),
    button("relabel-selected", "Other…", relabelSelected),
    button("leave-out-selected", "Leave out", () => settleSelected(leaveOut)),
    button("unselect", "Cancel", () => { view.selected.clear(); draw(); }),
  ] : [
    el("label", { id: "progress" }, el("progress", { value: done, max: all.length || 1 }), ` ${count(done)} of ${count(all.length)} decided`),
    button("undo", `Undo${undoable.length ? ` (${count(undoable.length)})` : ""}`, undo, { disabled: !undoable.length }),
    button("download", `Download ${count(decisions.size)} decision${decisions.size === 1 ? "" : "s"}`, download, { className: "main", disabled: !decisions.size }),
  ]));
}

function draw() {
  const start = view.page * PAGE_SIZE;
  const end = Math.min(start + PAGE_SIZE, view.rows.length);
  gallery.replaceChildren(...view.rows.slice(start, end).map((row, index) => card(row, start + index)));
  summary.textContent = view.rows.length ? `${count(start + 1)} to ${count(end)} of ${count(view.rows.length)} samples` : "No samples";
  pager.replaceChildren(
    button("previous", "Previous page", () => go(start - PAGE_SIZE), { disabled: !start }),
    button("next", "Next page", () => go(end), { disabled: end === view.rows.length }));
  drawBar();
  if (detail.open && !detail.menu) show(false, drawDetail);
}

function currentIsInView() {
  const box = gallery.querySelector(".current")?.getBoundingClientRect();
  if (!box) return false;
  const top = Math.max(0, bar.getBoundingClientRect().bottom);
  const seen = Math.min(box.bottom, innerHeight) - Math.max(box.top, top);
  return detail.open || seen >= Math.min(box.height, innerHeight - top) / 2;
}

function arrow(step) {
  const cards = [...gallery.children];
  const firstInView = cards.findIndex((card) => card.getBoundingClientRect().top >= bar.getBoundingClientRect().bottom);
  go(currentIsInView() ? view.position + step : view.page * PAGE_SIZE + (firstInView < 0 ? cards.length - 1 : firstInView));
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select, input:not([type=checkbox])")) return;
  if (detail.open && detail.menu) return event.key.length === 1 && detail.querySelector(".menu input").focus();
  const key = event.key.toLowerCase();
  const across = detail.open ? 1 : getComputedStyle(gallery).gridTemplateColumns.split(" ").length;
  const step = { arrowright: 1, arrowleft: -1, arrowdown: across, arrowup: -across }[key];
  const onCard = !event.target.matches("button, a, summary");
  const action = {
    a: () => settle(view.position, accept),
    r: () => settle(view.position, keep),
    x: () => settle(view.position, leaveOut),
    l: () => inspect(view.position, true),
    s: () => select(view.position, event),
    enter: onCard && (() => inspect(view.position, false)),
  }[key];
  if (step) arrow(step);
  else if (event.repeat) return;
  else if (key === "u") undo();
  else if (action && currentIsInView()) action();
  else return;
  event.preventDefault();
});
addEventListener("storage", () => { reload(); draw(); });

function pickPair(clean, noisy) {
  givenFilter.value = noisy;
  suggestedFilter.value = clean === noisy ? "" : clean;
  filter();
  go(0);
}

const KEYS = [["←↑↓→", "move"], ["A", "take the suggestion"], ["R", "keep the label"], ["L", "other label"], ["X", "leave out"],
  ["Enter", "enlarge"], ["S", "select"], ["U", "undo"]];
const selectAll = () => { view.selected = new Set(view.rows.filter((row) => !isDecided(row))); draw(); };
document.body.append(opening("Label audit"), storageWarning, el("div", { className: "review" },
  el("main", {},
    el("div", { className: "row filters" }, kindFilter, stateFilter, givenFilter, suggestedFilter, search),
    el("p", { className: "faint keys" }, KEYS.flatMap(([key, meaning]) => [el("kbd", {}, key), ` ${meaning}  `])),
    bar,
    el("div", { className: "row filters" }, summary, button("select-all", "Select all undecided", selectAll),
      button("pick", "Load decisions…", () => picker.click()), picker),
    message,
    data.flagged > data.queues.flagged.length && el("p", { className: "faint" },
      `This page holds the first ${count(data.queues.flagged.length)} suspects. issues.csv has all.`),
    gallery, pager,
    el("p", { className: "faint" }, "Give the download to ", el("code", {}, "nl audit"), ", ", el("code", {}, "nl apply"), " or ",
      el("code", {}, "nl run"), " as ", el("code", {}, "--labels FILE"), data.reviewed > 0 && ", after those of earlier rounds",
      ". Labels that you keep teach the next audit as much as those that you change.")),
  el("aside", {}, heatMap(pickPair), annotatorTable())), detail);
reload();
filter();
