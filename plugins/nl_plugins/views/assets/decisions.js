// A reviewer's decisions: from a sample's id to its class's name, or to "" if it is left out.
const STORE = `nl-decisions-${data.key}`;
const storageWarning = el("p", { className: "warning", hidden: true },
  "This browser does not keep your decisions. Download them before you close the page.");
const undoable = [];
let decisions = new Map();
// By id: what proves to nl that a decision is about this very sample. It outlasts the loading of the sample.
let checksums = new Map();

// Another tab may have changed them.
function reload() {
  try {
    if (!storageWarning.hidden) return;
    decisions = new Map(JSON.parse(localStorage.getItem(STORE)));
    checksums = new Map(JSON.parse(localStorage.getItem(`${STORE}-checksums`)));
  } catch {
    storageWarning.hidden = false;
  }
}

// A change is an id, a label or undefined, and perhaps a checksum. It gives what an undo needs.
function store(changes) {
  reload();
  const steps = changes.map(([id, label, checksum]) => {
    const before = decisions.get(id);
    decisions.delete(id); // so that they stay in the order in which they were made
    if (label !== undefined) decisions.set(id, label);
    if (checksum) checksums.set(id, checksum);
    return { id, before, after: label };
  });
  try {
    localStorage.setItem(STORE, JSON.stringify([...decisions]));
    localStorage.setItem(`${STORE}-checksums`, JSON.stringify([...checksums]));
  } catch {
    storageWarning.hidden = false;
  }
  return steps;
}

function record(changes) {
  if (changes.length) undoable.push(store(changes));
}

// It spares a sample that another tab has changed since. Gives the ids that it took back, and those that it spared.
function takeBack() {
  const steps = (undoable.pop() ?? []).reverse();
  reload();
  const now = new Map(decisions);
  const [own, spared] = [[], []];
  for (const { id, before, after } of steps) {
    if (now.get(id) === after) {
      own.push([id, before]);
      now.set(id, before);
    } else spared.push(id);
  }
  store(own);
  return { ids: own.map(([id]) => id), spared };
}

const decisionOn = (sample) => decisions.get(sample.id);
const isDecided = (sample) => decisions.has(sample.id);

// One of "kept", "changed" and "left-out", or "" while it is undecided.
function outcomeOf(sample) {
  const label = decisionOn(sample);
  if (label === undefined) return "";
  return label === "" ? "left-out" : label === data.classes[sample.given] ? "kept" : "changed";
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
  if (data.samples.checksum) proof.checksum = (id) => checksums.get(id) ?? "";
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
    const stray = loaded.find(([id, , checksum]) => checksum && (sampleById.get(id)?.checksum ?? checksum) !== checksum);
    if (stray) throw new Error(`Its “${stray[0]}” was another sample, so the data has changed. Audit with it as --labels.`);
    return loaded.map(([id, label, checksum]) => [id, label, checksum || sampleById.get(id)?.checksum]);
  }
  throw new Error("It needs the columns id and label.");
}
