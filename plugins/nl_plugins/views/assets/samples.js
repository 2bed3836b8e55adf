// The samples. The page holds those of its lists, and the folder beside it holds all, in parts that load when needed.
const NO_LABEL = -1;
const sampleByRow = new Map();
const sampleById = new Map();
const parts = new Map();
const folder = { isMissing: data.count > data.folder.most, onChange: () => {} };

function addSamples(columns) {
  const named = Object.entries(columns);
  columns.row.forEach((row, index) => {
    if (!sampleByRow.has(row)) sampleByRow.set(row, { row, findings: [] });
    const sample = sampleByRow.get(row);
    // The folder's picture of a sample may be smaller than the page's own.
    const keepsContent = "small" in sample && !sample.small;
    for (const [name, cells] of named) {
      if (!(keepsContent && ["text", "picture", "small"].includes(name))) sample[name] = cells[index];
    }
    if (sample.id !== undefined) sampleById.set(sample.id, sample);
  });
}

// The folder's scripts call it. One with another key is left from another audit.
function receive(key, { samples = { row: [] }, lists = {} }) {
  if (key !== data.key) return;
  addSamples(samples);
  Object.assign(data.lists, lists);
  document.currentScript.dataset.received = true;
}

// Resolves to whether the part has arrived.
function loadPart(name) {
  if (folder.isMissing) return Promise.resolve(false);
  if (!parts.has(name)) {
    parts.set(name, new Promise((resolve) => {
      const script = el("script", { src: `${data.folder.name}/${name}.js` });
      script.onload = script.onerror = () => {
        folder.isMissing ||= !script.dataset.received;
        script.remove();
        resolve(!folder.isMissing);
      };
      document.head.append(script);
    }));
  }
  return parts.get(name);
}

const partOf = (row) => `from-${row - row % data.folder.chunk}`;

// With `andTexts`, all that a search reads.
async function loadAllSamples(andTexts) {
  await loadPart("index");
  const starts = Array.from({ length: Math.ceil(data.count / data.folder.chunk) }, (_, index) => index * data.folder.chunk);
  if (andTexts && data.hasTexts) await Promise.all(starts.map((row) => loadPart(partOf(row))));
}

// Fetches what these samples lack or, `inFull`, hold only in part. The page is drawn again once that has come.
function complete(samples, inFull = false) {
  const lacks = (sample) => !sample.isOnPage || (inFull && (sample.small || !sample.neighbours));
  const names = [...new Set(samples.filter(lacks).map(({ row }) => partOf(row)))].filter((name) => !parts.has(name));
  if (names.length && !folder.isMissing) Promise.all(["index", ...names].map(loadPart)).then(folder.onChange);
}

function whatIsMissing() {
  if (!folder.isMissing) return "";
  const held = data.samples.row.length;
  const reason = data.count > data.folder.most
    ? `An audit of over ${count(data.folder.most)} samples writes no copy of the others.`
    : `The others, and whole pictures and texts, are in the folder ${data.folder.name}, which is not beside it.`;
  return held < data.count || data.samples.small?.some(Boolean) || data.folder.large.length
    ? `This page holds ${count(held)} of the ${count(data.count)} samples, the suspects first. ${reason} issues.csv lists all.` : "";
}

addSamples(data.samples);
for (const sample of sampleByRow.values()) sample.isOnPage = true;
for (const row of data.folder.large) sampleByRow.get(row).hasLargePicture = true;
for (const [row, kind, twin, isSame] of data.findings) {
  sampleByRow.get(row).findings.push({ kind, twin: sampleByRow.get(twin), isSame });
}
