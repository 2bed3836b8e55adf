const CURVES = [
  ["loss", "Training loss", (value) => value.toPrecision(3)],
  ["validation_accuracy", "Agreement with noisy validation labels", (value) => percent(value, 1)],
  ["test_accuracy", "Test accuracy", (value) => percent(value, 1)],
  ["transition_error", "T error", (value) => value.toFixed(3)],
];
const COLOURS = ["#3b7de9", "#e8742f", "#2ea266", "#a463d6", "#d4a017", "#d95179"];
const stages = [...new Set(data.metrics.map((line) => line.stage))];
const colourOf = (stage) => COLOURS[stages.indexOf(stage) % COLOURS.length];

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat());
  return element;
}

function curve([key, title, format]) {
  const points = data.metrics.map((line, index) => ({ ...line, index })).filter((line) => line[key] != null);
  if (!points.length) return null;
  const [width, height, left, bottom] = [408, 210, 52, 34];
  const low = points.reduce((least, line) => Math.min(least, line[key]), Infinity);
  const span = points.reduce((most, line) => Math.max(most, line[key]), -Infinity) - low || 0.01;
  const x = (index) => left + (width - left - 12) * index / Math.max(1, data.metrics.length - 1);
  const y = (value) => height - bottom - (height - bottom - 12) * (value - low) / span;
  const levels = [0, 1, 2, 3].map((step) => low + span * step / 3).flatMap((value) => [
    svg("line", { x1: left, x2: width - 12, y1: y(value), y2: y(value), stroke: "var(--line)" }),
    svg("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, format(value)),
  ]);
  const ticks = [...new Set([0, 1, 2, 3, 4].map((step) => Math.round((data.metrics.length - 1) * step / 4)))]
    .map((index) => svg("text", { x: x(index), y: height - 18, "text-anchor": "middle" }, String(index + 1)));
  const lines = stages.map((stage) => svg("polyline", {
    points: points.filter((line) => line.stage === stage).map((line) => `${x(line.index)},${y(line[key])}`).join(" "),
    fill: "none", stroke: colourOf(stage), "stroke-width": 2,
  }));
  const dots = points.slice(0, 1000).map((line) =>
    svg("circle", { cx: x(line.index), cy: y(line[key]), r: 2.5, fill: colourOf(line.stage) },
      svg("title", {}, `${line.stage} ${line.epoch}: ${format(line[key])}`)));
  const mark = data.keptEpoch === null ? [] : [
    svg("line", { class: "kept", x1: x(data.keptEpoch), x2: x(data.keptEpoch), y1: 12, y2: height - bottom, stroke: "var(--ink)", "stroke-dasharray": "4 3" }),
    svg("text", { x: x(data.keptEpoch), y: 9, "text-anchor": 2 * data.keptEpoch < data.metrics.length ? "start" : "end" }, `kept: ${data.keptEpoch + 1}`),
  ];
  const axis = svg("text", { x: (left + width) / 2, y: height - 2, "text-anchor": "middle" }, "epochs, over all stages");
  return el("div", { className: "box" }, el("h3", {}, title),
    svg("svg", { width, viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title }, levels, ticks, axis, mark, lines, dots));
}

function range(low, high) {
  return el("div", {}, `${percent(low)} to ${percent(high)}`,
    el("div", { className: "range" }, el("div", { style: `left: ${percent(low)}; width: ${percent(high - low)}` })));
}

function classResults() {
  const { train, test, predicted, right, variation } = data.counts;
  const share = (value) => (Number.isNaN(value) ? "–" : percent(value, 1));
  const columns = [
    ["Class", (k) => k, (k) => data.classes[k]],
    ["Training labels", (k) => train[k], count],
    data.kept && ["Labelled right, by T", (k) => data.kept[k], share],
    variation && ["T(x) varies by", (k) => variation[k], (value) => value.toFixed(3)],
    data.keptRange && ["Labelled right, by T(x)", (k) => data.keptRange[k][1] - data.keptRange[k][0], (_, k) => range(...data.keptRange[k])],
    test && ["Test samples", (k) => test[k], count],
    test && ["Recall", (k) => right[k] / test[k], share],
    test && ["Precision", (k) => right[k] / predicted[k], share],
  ].filter(Boolean);
  const body = el("tbody", {});
  const sortBy = (valueOf) => body.replaceChildren(...[...data.classes.keys()]
    .sort((a, b) => (valueOf(a) || 0) - (valueOf(b) || 0))
    .map((k) => el("tr", {}, columns.map(([, value, format], index) =>
      el("td", { className: index ? "" : "name" }, format(value(k), k))))));
  sortBy((k) => k);
  const head = columns.map(([name, value], index) =>
    el("th", { className: index ? "" : "name" }, el("button", { onclick: () => sortBy(value) }, name)));
  return el("section", {},
    el("h2", {}, "Classes"),
    el("p", { className: "faint" }, "Click a heading to sort by it.",
      variation && " T(x) varies by the mean L1 gap between a sample's row and its class's mean row. The bar spans the middle 80% of"
        + " the class's samples, by their chance of a right label."),
    el("div", { className: "box scroll" }, el("table", { className: "results" }, el("thead", {}, el("tr", {}, head)), body)));
}

function nextSteps() {
  const code = (text) => el("code", {}, text);
  return el("section", { id: "steps" },
    data.suspects && el("h2", {}, "Wrong labels"),
    data.suspects && el("p", {}, el("b", {}, data.suspects), " ", el("a", { href: "issues.csv" }, "issues.csv"),
      " lists all, most suspect first.",
      data.auditCommand && [" For a page on which to review them, run ", code(data.auditCommand), ", with the same path, flags for the data and --labels as this run."]),
    el("h2", {}, "To repeat it"),
    el("p", {}, data.usesObjects ? "It was given Python objects. Pass those again, and for the rest " : "In this folder, run ",
      code(data.usesObjects ? 'config="config.toml"' : "nl run --config config.toml --out again"), "."),
    el("p", { id: "options" }, data.options.length ? "Set in place of the defaults: " : "",
      data.options.flatMap((option, index) => [index ? ", " : "", code(option)])));
}

function matrices() {
  const [estimate, truth] = [data.transition, data.trueTransition];
  return [
    estimate && heatMap(estimate, { title: "Estimated transition matrix", sameScale: [truth].filter(Boolean) }),
    truth && heatMap(truth, { title: "True transition matrix", sameScale: [estimate] }),
    data.confusion && heatMap(data.confusion, { title: "Confusions on the test split", verb: "predicted" }),
  ];
}

document.body.append(
  opening("Training run",
    data.bench && el("p", {}, el("a", { id: "bench", href: data.bench }, "← The bench that it is part of")),
    el("div", { id: "delivered", className: "box lead" }, el("p", {}, el("b", {}, data.delivered)), data.why.map((text) => el("p", {}, text)))),
  nextSteps(),
  el("h2", {}, "Curves"),
  el("p", { className: "faint" }, data.aboutCurves, stages.slice(0, 24).map((stage) =>
    el("span", {}, el("span", { style: `color: ${colourOf(stage)}` }, " ● "), stage))),
  el("div", { className: "row" }, CURVES.map(curve)),
  el("div", { className: "row", style: "gap: 0 32px" }, matrices()),
  el("p", { id: "about-t", className: "faint" }, data.aboutT),
  classResults());
