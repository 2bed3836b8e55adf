// A reviewer's decisions: from a sample's id to its class's name, or to "" if it is left out.
const STORE = `nl-decisions-${data.key}`;
const storageWarning = el("p", { className: "warning", hidden: true },
  "This browser does not keep your decisions. Download them before you close the page.");
const undoable = [];
let decisions = new Map();

// Another tab may have changed them.
function reload() {
  try {
    if (storageWarning.hidden) decisions = new Map(JSON.parse(localStorage.getItem(STORE)));
  } catch {
    storageWarning.hidden = false;
  }
}

function store(changes) {
  reload();
  const before = changes.map(([id]) => [id, decisions.get(id)]).reverse();
  for (const [id, label] of changes) label === undefined ? decisions.delete(id) : decisions.set(id, label);
  try {
    localStorage.setItem(STORE, JSON.stringify([...decisions]));
  } catch {
    storageWarning.hidden = false;
  }
  return before;
}

function record(changes) {
  if (changes.length) undoable.push(store(changes));
}

// Gives the id of a sample that it concerns.
function takeBack() {
  const before = undoable.pop();
  if (before) store(before);
  return before?.at(-1)[0];
}

// The same guard as in nl's own CSV files: a spreadsheet shows such a name, and does not run it.
const FORMULA = /^[=+\-@\t\r']/;
function csvCell(text) {
  const formula = FORMULA.test(text) && !/^[+-]\d+(\.\d+)?$/.test(text);
  return text && `"${formula ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

function download() {
  reload();
  const [header, more] = data.idColumn ? ["id,label,id_column", [data.idColumn]] : ["id,label", []];
  const lines = [...decisions].map((cells) => `${[...cells, ...more].map(csvCell).join(",")}\r\n`);
  const href = URL.createObjectURL(new Blob([`${header}\r\n`, lines.join("")], { type: "text/csv" }));
  el("a", { href, download: data.reviewed ? `decisions-after-${data.reviewed}.csv` : "decisions.csv" }).click();
}

function csvRows(text, separator) {
  const rows = [[]];
  const cells = new RegExp(`(?:"((?:[^"]|"")*)"|([^${separator}\\r\\n]*))([${separator}]|\\r\\n?|\\n|$)`, "g");
  for (const [, quoted, plain, end] of text.matchAll(cells)) {
    const cell = quoted?.replaceAll('""', '"') ?? plain.trim();
    rows.at(-1).push(cell.startsWith("'") && FORMULA.test(cell.slice(1)) ? cell.slice(1) : cell);
    if (end !== separator) rows.push([]);
  }
  return rows.filter((row) => row.some(Boolean));
}

// The pairs of id and label in a file's text, which a spreadsheet may have saved again.
function parsed(text) {
  for (const separator of [",", ";", "\t"]) {
    const rows = csvRows(text, separator);
    const names = (row) => row.map((cell) => cell.trim().toLowerCase());
    const header = rows.findIndex((row) => ["id", "label"].every((name) => names(row).includes(name)));
    if (header < 0) continue;
    if (names(rows[header]).includes("suggested_label")) throw new Error("It is an audit's list, and holds no decisions.");
    const [id, label] = ["id", "label"].map((name) => names(rows[header]).indexOf(name));
    const pairs = rows.slice(header + 1).map((row) => [row[id] ?? "", row[label] ?? ""]);
    const classes = new Set(["", ...data.classes]);
    const unknown = pairs.find(([, name]) => !classes.has(name));
    if (unknown) throw new Error(`Its label “${unknown[1]}” is no class of this data.`);
    return pairs;
  }
  throw new Error("It needs the columns id and label.");
}
