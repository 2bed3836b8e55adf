// What is said of a sample. `blind` is for the random check, where the model's opinion would sway the reviewer.
const className = (k) => data.classes[k] ?? "no label";
const isJudged = (sample) => sample.suggested !== null;
const twinOf = (sample) => sample.findings.find(({ twin }) => twin)?.twin;

// Only these have a label that nl would change. For the others, `suggested` is merely the runner-up.
const hasSuggestion = (sample) => isJudged(sample) && (Boolean(sample.flagged) || sample.given === NO_LABEL);

function verdict(sample) {
  const words = { kept: "Stays", changed: "Now", "left-out": "Left out", "": "" }[outcomeOf(sample)];
  return el("div", { className: "name verdict" }, `${words} ${decisionOn(sample) ?? ""}`.trim());
}

function findingInWords({ kind, twin, isSame }) {
  if (!twin) return kind;
  const relation = isSame ? "the same as" : "similar to, but not the same as";
  return `${kind === "duplicate" ? "" : `${kind}: `}${relation} ${twin.id} (${className(twin.given)})`;
}

function facts(sample, blind) {
  const line = (className, text, name) => el("div", { className }, text, el("b", {}, name));
  const opinion = () => [
    isJudged(sample) && line(hasSuggestion(sample) ? "suggested" : "runner-up faint",
      hasSuggestion(sample) ? "Suggested: " : "Next likeliest: ", className(sample.suggested)),
    isJudged(sample) && sample.given !== NO_LABEL && sample.beforeReview === null
      && el("div", { className: "faint chance" }, `${percent(Math.min(0.99, sample.wrong))} likely wrong`),
    sample.answers && el("div", { className: "faint answers" },
      sample.answers.map(([who, k]) => `${data.annotators[who][0]}: ${data.classes[k]}`).join(" · ")),
    ...sample.findings.map((finding) => el("div", { className: "finding" }, findingInWords(finding))),
  ];
  return [
    el("div", { className: "name faint id", title: sample.id }, sample.id),
    line(sample.flagged && !blind ? "given doubted" : "given", "Given: ", className(sample.given)),
    sample.beforeReview !== null && el("div", { className: "faint reviewed" },
      sample.beforeReview === sample.given ? "Confirmed in an earlier review" : `Was ${className(sample.beforeReview)} before a review`),
    ...(blind ? [] : opinion()),
    verdict(sample),
  ];
}

function reasons(sample) {
  const neighbours = (sample.neighbours ?? []).map((row) => sampleByRow.get(row)).filter((other) => other?.id !== undefined);
  complete(neighbours);
  return [
    sample.chances && el("div", { className: "chances" }, el("h3", {}, "Without its label, the model says"),
      sample.chances.map(([k, p]) => el("div", {}, el("progress", { value: p }), ` ${percent(p)} ${data.classes[k]}`))),
    neighbours.length > 0 && el("div", {}, el("h3", {}, "Its nearest neighbours, with their labels"),
      el("div", { className: "others" }, neighbours.map((other) => el("figure", { className: "box" }, content(other),
        el("figcaption", {}, el("b", {}, className(other.given)), el("div", { className: "name faint", title: other.id }, other.id)))))),
  ];
}

function annotatorTable() {
  const rows = [...data.annotators].sort((a, b) => a[2] - b[2]).slice(0, 200);
  return rows.length > 0 && el("section", {}, el("h2", {}, "Annotators, least accurate first"),
    el("div", { className: "box scroll" }, el("table", { className: "results" },
      el("thead", {}, el("tr", {}, ["Annotator", "Answers", "Estimated accuracy"].map((name, i) => el("th", { className: i ? "" : "name" }, name)))),
      el("tbody", {}, rows.map(([name, labels, accuracy]) =>
        el("tr", {}, el("td", { className: "name" }, name), el("td", {}, count(labels)), el("td", {}, percent(accuracy, 1))))))));
}
