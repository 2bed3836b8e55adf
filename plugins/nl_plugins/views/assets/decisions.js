// A reviewer's decisions: from a sample's id to its class's name, or to "" if it is left out.
const STORE = `nl-decisions-${data.key}`;
const storageWarning = el("p", { className: "warning", hidden: true },
  "This browser does not keep your decisions. Download them before you close the page.");
const undoable = [];
let decisions = new Map();
// By id: what proves to nl that a decision is about this very sample. A loaded file brings those of other samples.
const ownChecksums = new Map((data.checksums ?? []).map((checksum, row) => [data.ids[row], checksum]));
let loadedChecksums = new Map();

// Another tab may have changed them.
function reload() {
  try {
    if (!storageWarning.hidden) return;
    decisions = new Map(JSON.parse(localStorage.getItem(STORE)));
    loadedChecksums = new Map(JSON.parse(localStorage.getItem(`${STORE}-checksums`)));
  } catch {
    storageWarning.hidden = false;
  }
}

// A change is an id, a label and, from a loaded file, perhaps a checksum.
function store(changes) {
  reload();
  for (const [id, , checksum] of changes) if (checksum && !ownChecksums.has(id)) loadedChecksums.set(id, checksum);
  const before = changes.map(([id]) => [id, decisions.get(id)]).reverse();
  for (const [id, label] of changes) label === undefined ? decisions.delete(id) : decisions.set(id, label);
  try {
    localStorage.setItem(STORE, JSON.stringify([...decisions]));
    localStorage.setItem(`${STORE}-checksums`, JSON.stringify([...loadedChecksums]));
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
  const proof = {};
  if (data.idColumn) proof.id_column = () => data.idColumn;
  if (data.checksums) proof.checksum = (id) => ownChecksums.get(id) ?? loadedChecksums.get(id) ?? "";
  const header = ["id", "label", ...Object.keys(proof)].join(",");
  const cellsOf = ([id, label]) => [id, label, ...Object.values(proof).map((cell) => cell(id))];
  const lines = [...decisions].map((decision) => `${cellsOf(decision).map(csvCell).join(",")}\r\n`);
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

// Each id, label and checksum in a file's text, which a spreadsheet may have saved again.
function parsed(text) {
  for (const separator of [",", ";", "\t"]) {
    const rows = csvRows(text, separator);
    const names = (row) => row.map((cell) => cell.trim().toLowerCase());
    const header = rows.findIndex((row) => ["id", "label"].every((name) => names(row).includes(name)));
    if (header < 0) continue;
    if (names(rows[header]).includes("suggested_label")) throw new Error("It is an audit's list, and holds no decisions.");
    const columns = ["id", "label", "checksum"].map((name) => names(rows[header]).indexOf(name));
    const loaded = rows.slice(header + 1).map((row) => columns.map((column) => row[column] ?? ""));
    const classes = new Set(["", ...data.classes]);
    const unknown = loaded.find(([, name]) => !classes.has(name));
    if (unknown) throw new Error(`Its label “${unknown[1]}” is no class of this data.`);
    const stray = loaded.find(([id, , checksum]) => checksum && (ownChecksums.get(id) ?? checksum) !== checksum);
    if (stray) throw new Error(`Its “${stray[0]}” was another sample, so the data has changed. Audit with it as --labels.`);
    return loaded;
  }
  throw new Error("It needs the columns id and label.");
}
