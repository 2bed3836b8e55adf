// The lists that a reviewer works through, and what the decisions in each say so far.
const ALL = "all";
const RECENT = 20;
const FEW_CHANGES = 2; // of the recent decisions
const FEWEST_CHECKED = 20; // as nl itself asks of a random check
const Z = 1.959964; // 95%
const TITLES = {
  flagged: "Flagged",
  doubtful: "Doubtful, not flagged",
  test: "Flagged in the test split",
  unlabelled: "Without a label",
  "found: duplicate": "Duplicates and near duplicates",
  "found: leak": "Test samples with a twin in training",
  random: "Random check",
  "random test": "Random check of the test split",
};

const isRandom = (name) => name in data.populations;

// Those that have samples, with their titles.
function listsOnOffer() {
  const named = Object.entries(data.lists).filter(([, rows]) => rows.length).map(([name, rows]) =>
    [name, `${TITLES[name] ?? name.replace(/^f/, "F")}${isRandom(name) ? "" : ` (${count(rows.length)})`}`]);
  return [...named, [ALL, `All samples (${count(data.count)})`]];
}

function samplesOf(name) {
  if (name !== ALL) return data.lists[name].map((row) => sampleByRow.get(row));
  return [...sampleById.values()].sort((a, b) => (b.wrong ?? -1) - (a.wrong ?? -1) || a.row - b.row);
}

function recentChanges(samples) {
  const ids = new Set(samples.map(({ id }) => id));
  const recent = [...decisions.keys()].filter((id) => ids.has(id)).slice(-RECENT).map((id) => outcomeOf(sampleById.get(id)));
  const [changed, leftOut] = ["changed", "left-out"].map((kind) => recent.filter((outcome) => outcome === kind).length);
  const words = recent.length ? `Of your last ${count(recent.length)} decision${recent.length > 1 ? "s" : ""} here, ${changed} changed a label`
    + `${leftOut ? ` and ${leftOut} left a sample out` : ""}. ` : "";
  return { words, hasRunDry: recent.length === RECENT && changed + leftOut < FEW_CHANGES };
}

// Wilson's interval, with the correction for a finite population.
function wilson(wrong, checked, population) {
  const share = wrong / checked;
  if (checked >= population) return [share, share];
  const n = checked / (1 - checked / population);
  const centre = (share + Z ** 2 / (2 * n)) / (1 + Z ** 2 / n);
  const radius = Z * Math.sqrt(share * (1 - share) / n + Z ** 2 / (4 * n ** 2)) / (1 + Z ** 2 / n);
  return [Math.max(0, centre - radius), Math.min(1, centre + radius)];
}

const isChecked = (sample) => isDecided(sample) || sample.beforeReview !== null;

// Only the samples before the first gap are a random sample. One that is left out is no longer part of the data.
function randomCheck(name, samples) {
  const gap = samples.findIndex((sample) => !isChecked(sample));
  const first = gap < 0 ? samples : samples.slice(0, gap);
  const checked = first.filter((sample) => outcomeOf(sample) !== "left-out");
  const labelNow = (sample) => decisionOn(sample) ?? data.classes[sample.given];
  const wrong = checked.filter((sample) => labelNow(sample) !== data.classes[sample.beforeReview ?? sample.given]).length;
  if (!checked.length) return "Check about 100 of these, in order, to learn how many labels are wrong. The model's opinion is hidden until you decide.";
  const [low, high] = wilson(wrong, checked.length, data.populations[name] - (first.length - checked.length));
  return [
    `${count(wrong)} of the first ${count(checked.length)} were wrong, so `,
    el("b", { id: "interval" }, `${percent(low, 1)} to ${percent(high, 1)}`),
    " of all labels were, at 95% confidence. ",
    checked.length < FEWEST_CHECKED ? `Check at least ${FEWEST_CHECKED}, in order.`
      : "Stop when that is narrow enough for you. An audit with these decisions also uses the model, so its interval differs a little.",
  ];
}

function advice(name, samples) {
  const { words, hasRunDry } = recentChanges(samples);
  if (isRandom(name)) return [...[randomCheck(name, samples)].flat(), " ", words];
  if (samples.length && samples.every(isDecided)) return [words, "This list is done. Choose another, or download your decisions and audit again, which may find more."];
  return [words, hasRunDry ? el("b", {}, "You can stop here: the rest of this list is less likely still to need a change.")
    : `Stop when your last ${RECENT} decisions bring fewer than ${FEW_CHANGES} changes.`];
}
