// What is shown of a sample. A row is its position in the page's lists.
const NO_LABEL = -1;
const className = (k) => data.classes[k] ?? "no label";
const option = (value, text) => el("option", { value }, text);
const findingsOf = new Map();
for (const [row, ...finding] of data.findings) findingsOf.set(row, [...(findingsOf.get(row) ?? []), finding]);

function content(row) {
  if (row < data.pictures.length) return el("img", { src: `data:image/webp;base64,${data.pictures[row]}`, alt: data.ids[row] });
  return row < data.texts.length && el("p", { className: "sample" }, data.texts[row]);
}

function verdict(row) {
  const label = decisions.get(data.ids[row]);
  if (label === undefined) return "";
  return label === "" ? "Left out" : `${label === data.classes[data.given[row]] ? "Stays" : "Now"} ${label}`;
}

function facts(row) {
  const line = (className, text, name) => el("div", { className }, text, el("b", {}, name));
  const judged = data.suggested[row] !== null;
  return [
    el("div", { className: "name faint id", title: data.ids[row] }, data.ids[row]),
    line("given", "Given: ", className(data.given[row])),
    judged && line("suggested", data.wrong[row] > 0.5 || data.given[row] === NO_LABEL ? "Suggested: " : "Next likeliest: ", className(data.suggested[row])),
    judged && data.given[row] !== NO_LABEL && el("div", { className: "faint" }, `${percent(Math.min(0.99, data.wrong[row]))} likely wrong`),
    row < data.answers.length && el("div", { className: "faint answers" },
      data.answers[row].map(([who, k]) => `${data.annotators[who][0]}: ${data.classes[k]}`).join(" · ")),
    ...(findingsOf.get(row) ?? []).map(([kind, related]) => el("div", { className: "finding" },
      kind, related !== null && ` of ${data.ids[related]} (${className(data.given[related])})`)),
    el("div", { className: "name verdict" }, verdict(row)),
  ];
}

function others(title, rows) {
  return rows.length > 0 && el("div", {}, el("h3", {}, title), el("div", { className: "others" }, rows.map((row) =>
    el("figure", { className: "box" }, content(row), el("figcaption", {},
      el("b", {}, className(data.given[row])), el("div", { className: "name faint", title: data.ids[row] }, data.ids[row]))))));
}

function reasons(row) {
  const related = (findingsOf.get(row) ?? []).map(([, other]) => other).filter((other) => other !== null);
  return [
    data.chances[row] && el("div", { className: "chances" }, el("h3", {}, "Without its label, the model says"),
      data.chances[row].map(([k, p]) => el("div", {}, el("progress", { value: p }), ` ${percent(p)} ${data.classes[k]}`))),
    others("Its twin", related),
    others("Its nearest neighbours, with their labels", data.neighbours[row] ?? []),
  ];
}

// Nothing is decided until Enter or a click, whatever is typed.
function classMenu(choose) {
  const list = el("select", { size: Math.min(8, Math.max(2, data.classes.length)), ariaLabel: "Classes", onclick: () => list.value && choose(Number(list.value)) });
  const search = el("input", { placeholder: "Type a class, then Enter", ariaLabel: "Class", oninput: narrow });

  function narrow() {
    const typed = search.value.toLowerCase();
    const rank = (k) => (data.classes[k] === search.value ? -1 : data.classes[k].toLowerCase().indexOf(typed));
    const found = [...data.classes.keys()].filter((k) => data.classes[k].toLowerCase().includes(typed));
    list.replaceChildren(...found.sort((a, b) => rank(a) - rank(b)).map((k) => option(k, data.classes[k])));
    list.selectedIndex = 0;
  }

  function key(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) list.selectedIndex = Math.min(list.length - 1, Math.max(0, list.selectedIndex + step));
    else if (event.key === "Enter" && list.value) choose(Number(list.value));
    else return;
    event.preventDefault();
  }

  narrow();
  return el("div", { className: "menu", onkeydown: key }, search, list);
}

function annotatorTable() {
  const rows = [...data.annotators].sort((a, b) => a[2] - b[2]).slice(0, 200);
  return rows.length > 0 && el("section", {}, el("h2", {}, "Annotators, least accurate first"),
    el("div", { className: "box scroll" }, el("table", { className: "results" },
      el("thead", {}, el("tr", {}, ["Annotator", "Answers", "Estimated accuracy"].map((name, i) => el("th", { className: i ? "" : "name" }, name)))),
      el("tbody", {}, rows.map(([name, labels, accuracy]) =>
        el("tr", {}, el("td", { className: "name" }, name), el("td", {}, count(labels)), el("td", {}, percent(accuracy, 1))))))));
}
