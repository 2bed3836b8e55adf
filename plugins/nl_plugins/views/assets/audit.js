const PAGE_SIZE = 60;
const LEFT_OUT = -1;
const NO_LABEL = -1;
const STORE = `nl-audit-${data.key}`;
const view = { rows: [], position: 0, pair: null };

// Decisions map a suspect's row to a class, or to LEFT_OUT.
const storageWarning = el("p", { className: "warning", hidden: true },
  "This browser does not keep your decisions. Download them before you close the page.");
let decisions = storedDecisions() ?? new Map();

function storedDecisions() {
  try {
    return storageWarning.hidden ? new Map(JSON.parse(localStorage.getItem(STORE))) : null;
  } catch {
    storageWarning.hidden = false;
    return null;
  }
}

function decide(rows, classOf) {
  decisions = storedDecisions() ?? decisions; // another tab may have added some
  for (const row of rows) classOf ? decisions.set(row, classOf(row)) : decisions.delete(row);
  try {
    localStorage.setItem(STORE, JSON.stringify([...decisions]));
  } catch {
    storageWarning.hidden = false;
  }
}

// The same guard as in nl's own CSV files: a spreadsheet shows such a name, and does not run it.
function csvCell(text) {
  const formula = /^[=+\-@\t\r']/.test(text) && !/^[+-]\d+(\.\d+)?$/.test(text);
  return `"${formula ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

function download() {
  const lines = [...decisions].sort((a, b) => a[0] - b[0])
    .map(([row, k]) => `${csvCell(data.ids[row])},${k === LEFT_OUT ? "" : csvCell(data.classes[k])}\r\n`);
  const href = URL.createObjectURL(new Blob(["id,label\r\n", lines.join("")], { type: "text/csv" }));
  el("a", { href, download: "decisions.csv" }).click();
}

const option = (value, text) => el("option", { value }, text);
const classFilter = el("select", { id: "class", ariaLabel: "Class", onchange: () => filter(null) },
  option("", "All classes"), data.classes.map((name, k) => option(k, name)));
const kindFilter = el("select", { id: "kind", ariaLabel: "Which samples", onchange: () => filter(view.pair) },
  option("flagged", "Flagged"), option("open", "Flagged, undecided"), option("decided", "Decided"),
  option("doubtful", "Doubtful, not flagged"), data.given.includes(NO_LABEL) && option("unlabelled", "Without a label"));
const KINDS = {
  flagged: (row) => row < data.flagged,
  open: (row) => row < data.flagged && !decisions.has(row),
  decided: (row) => decisions.has(row),
  doubtful: (row) => row >= data.flagged && data.given[row] !== NO_LABEL,
  unlabelled: (row) => data.given[row] === NO_LABEL,
};

function filter(pair) {
  if (pair) classFilter.value = "";
  if (pair !== view.pair) document.querySelector(".picked")?.classList.remove("picked");
  const chosen = classFilter.value === "" ? null : Number(classFilter.value);
  const matches = (row) => pair
    ? data.given[row] === pair[1] && (pair[0] === pair[1] || data.suggested[row] === pair[0])
    : chosen === null || data.given[row] === chosen || data.suggested[row] === chosen;
  Object.assign(view, { pair, position: 0, rows: [...data.ids.keys()].filter(KINDS[kindFilter.value]).filter(matches) });
  draw();
}

function act(action, position = view.position) {
  if (!view.rows.length) return;
  view.position = position;
  action(view.rows[position]);
}

function settle(row, classOf) {
  decide([row], classOf);
  move(classOf ? 1 : 0);
}

const accept = (row) => settle(row, () => data.suggested[row]);
const reject = (row) => settle(row, () => data.given[row]);
const leaveOut = (row) => settle(row, () => LEFT_OUT);
const undo = (row) => settle(row, null);

function relabel(row) {
  const list = el("select", { size: 10, ariaLabel: "Classes", onclick: () => list.value && choose() });
  const search = el("input", { placeholder: "Type a class, then Enter", ariaLabel: "Search", oninput: narrow });
  const dialog = el("dialog", { onclose: () => dialog.remove(), onkeydown: key },
    el("h3", { className: "name" }, `Label of ${data.ids[row]}`), search, list,
    el("p", {}, el("button", { onclick: () => dialog.close() }, "Cancel")));

  function narrow() {
    const typed = search.value.toLowerCase();
    const rank = (k) => (data.classes[k] === search.value ? -1 : data.classes[k].toLowerCase().indexOf(typed));
    const found = [...data.classes.keys()].filter((k) => data.classes[k].toLowerCase().includes(typed));
    list.replaceChildren(...found.sort((a, b) => rank(a) - rank(b)).map((k) => option(k, data.classes[k])));
    list.selectedIndex = 0;
  }

  function choose() {
    dialog.close();
    settle(row, () => Number(list.value));
  }

  function key(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    event.stopPropagation();
    if (step) list.selectedIndex = Math.min(list.length - 1, Math.max(0, list.selectedIndex + step));
    else if (event.key === "Enter" && event.target.tagName !== "BUTTON" && list.value) choose();
    else return;
    event.preventDefault();
  }

  narrow();
  document.body.append(dialog);
  dialog.showModal();
}

function acceptAll() {
  const open = view.rows.filter((row) => !decisions.has(row));
  if (confirm(`Accept the suggested label of ${count(open.length)} undecided samples?`)) {
    decide(open, (row) => data.suggested[row]);
    draw();
  }
}

function verdict(row) {
  const k = decisions.get(row);
  if (k === undefined) return "";
  return k === LEFT_OUT ? "Left out" : `${k === data.given[row] ? "Stays" : "Now"} ${data.classes[k]}`;
}

function card(row, position) {
  const line = (className, text, k) =>
    el("div", { className }, text, el("b", {}, data.classes[k] ?? "none"));
  const button = (action, text, title) => el("button", {
    title, className: action.name, onclick: (event) => { event.stopPropagation(); act(action, position); },
  }, text);
  return el("article", {
    className: `box card${position === view.position ? " current" : ""}${decisions.has(row) ? " decided" : ""}`,
    tabIndex: -1,
    onclick: () => move(position - view.position),
  },
  row < data.pictures.length && el("img", { src: `data:image/webp;base64,${data.pictures[row]}`, alt: data.ids[row] }),
  row < data.texts.length && el("p", { className: "sample" }, data.texts[row]),
  el("div", { className: "name faint id", title: data.ids[row] }, data.ids[row]),
  line("given", "Given: ", data.given[row]),
  line("suggested", "Suggested: ", data.suggested[row]),
  el("div", { className: "faint" }, data.given[row] === NO_LABEL
    ? `${percent(Math.min(0.99, data.sure[row]))} sure` : `${percent(Math.min(0.99, data.wrong[row]))} likely wrong`),
  row < data.answers.length && el("div", { className: "faint answers" },
    data.answers[row].map(([who, k]) => `${data.annotators[who][0]}: ${data.classes[k]}`).join(" · ")),
  el("div", { className: "name verdict" }, verdict(row)),
  el("div", { className: "actions" },
    button(accept, "Accept", "Take the suggested label (A)"), button(reject, "Reject", "Keep the given label (R)"),
    button(relabel, "Relabel", "Choose another class (L)"),
    decisions.has(row) ? button(undo, "Undo", "Take the decision back (U)") : button(leaveOut, "Leave out", "Do not train on it (X)")));
}

const gallery = el("div", { className: "gallery" });
const summary = el("p", { id: "summary" });
const pager = el("div", { className: "row" });
const save = el("button", { id: "download", className: "main", onclick: download });

function draw() {
  const { rows, pair } = view;
  const start = view.position - (view.position % PAGE_SIZE);
  const end = Math.min(start + PAGE_SIZE, rows.length);
  gallery.replaceChildren(...rows.slice(start, end).map((row, index) => card(row, start + index)));
  summary.replaceChildren(el("span", {},
    rows.length ? `${count(start + 1)} to ${count(end)} of ${count(rows.length)} samples` : "No samples",
    pair && ` labelled “${data.classes[pair[1]]}”`,
    pair && pair[0] !== pair[1] && ` that look like “${data.classes[pair[0]]}”`, " ",
    pair && el("button", { id: "clear", onclick: () => filter(null) }, "Show all")));
  pager.replaceChildren(
    el("button", { disabled: !start, onclick: () => move(start - PAGE_SIZE - view.position) }, "Previous page"),
    el("button", { id: "next", disabled: end === rows.length, onclick: () => move(end - view.position) }, "Next page"));
  save.textContent = `Download ${count(decisions.size)} decision${decisions.size === 1 ? "" : "s"}`;
  save.disabled = !decisions.size;
}

function move(step) {
  view.position = Math.max(0, Math.min(view.rows.length - 1, view.position + step));
  draw();
  const current = gallery.querySelector(".current");
  current?.focus({ preventScroll: true });
  current?.scrollIntoView({ block: "nearest" });
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select, input")) return;
  const across = getComputedStyle(gallery).gridTemplateColumns.split(" ").length;
  const step = { ArrowRight: 1, ArrowLeft: -1, ArrowDown: across, ArrowUp: -across }[event.key];
  const action = { a: accept, r: reject, l: relabel, x: leaveOut, u: undo }[event.key.toLowerCase()];
  if (step) move(step);
  else if (action) act(action);
  else return;
  event.preventDefault();
});
for (const select of [classFilter, kindFilter]) select.addEventListener("change", () => select.blur());

const KEYS = [["←↑↓→", "move"], ["A", "accept"], ["R", "reject"], ["L", "relabel"], ["X", "leave out"], ["U", "undo"]];
document.body.append(opening("Label audit"), storageWarning, el("div", { className: "review" },
  el("main", {},
    el("div", { className: "row bar" }, kindFilter, classFilter,
      el("button", { id: "accept-all", onclick: acceptAll }, "Accept all suggestions in this list"), save),
    el("p", { className: "faint" }, KEYS.flatMap(([key, meaning]) => [el("kbd", {}, key), ` ${meaning}  `])),
    el("p", { className: "faint" }, "Train on the download: ", el("code", {}, `nl run --data ORIGINAL --labels decisions.csv${data.frozen ? " --freeze" : ""}`), ", with the audited path for ORIGINAL."),
    data.flagged > data.ids.length && el("p", { className: "faint" },
      `This page holds the first ${count(data.ids.length)} suspects. issues.csv has all.`),
    summary, gallery, pager),
  heatMap((clean, noisy) => filter([clean, noisy]))));
filter(null);
