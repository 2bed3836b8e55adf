// A matrix of classes, in thousandths, as a coloured table.
const CLASSES_AT_FIRST = 24;

function largestConfusions({ classes, rows }) {
  return rows
    .flatMap((row, i) => row.map((value, j) => [classes[i], classes[j], value]).filter((cell, j) => i !== j && cell[2]))
    .sort((a, b) => b[2] - a[2]);
}

// `onPick(clean, noisy)` makes the cells and the list clickable. The matrices of `sameScale` share its colours.
function heatMap(matrix, { title = "Transition matrix", verb = "labelled", onPick = null, sameScale = [] } = {}) {
  const { classes, rows } = matrix;
  const confusions = largestConfusions(matrix);
  const sentence = (clean, noisy, thousandths) =>
    `${percent(thousandths / 1000, 1)} of “${data.classes[clean]}” is ${verb} “${data.classes[noisy]}”`;
  const strongest = Math.max(50, ...[matrix, ...sameScale].map((each) => largestConfusions(each)[0]?.[2] ?? 0));
  const holder = el("div", { className: "box scroll" });

  function cell(i, j) {
    const value = rows[i][j];
    const td = el("td", {}, value >= 5 ? String(Math.round(value / 10)) : "");
    const strength = i === j ? 0.3 * value / 1000 : 0.8 * Math.sqrt(value / strongest);
    if (value) td.style.background = `rgb(${i === j ? "110 125 150" : "240 110 60"} / ${strength})`;
    return td;
  }

  function draw(most) {
    const shown = [...classes.keys()].slice(0, most).sort((a, b) => classes[a] - classes[b]);
    const name = (tag, i) => el(tag, { className: "name", title: data.classes[classes[i]] }, data.classes[classes[i]]);
    const table = el("table", { className: `heat${onPick ? " pickable" : ""}${shown.length <= 4 ? " few" : ""}` },
      el("thead", {}, el("tr", {}, el("th", {}), shown.map((j) => el("th", {}, name("div", j))))),
      el("tbody", {}, shown.map((i) => el("tr", {}, name("th", i), shown.map((j) => cell(i, j))))));
    const onCell = (action) => ({ target }) =>
      target.tagName === "TD" && action(target, shown[target.parentNode.sectionRowIndex], shown[target.cellIndex - 1]);
    table.addEventListener("mouseover", onCell((td, i, j) => (td.title = sentence(classes[i], classes[j], rows[i][j]))));
    table.addEventListener("click", onCell((td, i, j) => {
      if (!onPick) return;
      onPick(classes[i], classes[j]);
      td.classList.add("picked");
    }));
    holder.replaceChildren(table);
  }

  draw(CLASSES_AT_FIRST);
  const widen = el("input", { type: "checkbox", className: "widen", onchange: () => draw(widen.checked ? Infinity : CLASSES_AT_FIRST) });
  return el("section", {},
    el("h2", {}, title),
    el("p", { className: "faint" }, `Each row is a true class, and shows the percentage that is ${verb} as each column.`,
      onPick ? " Click a cell to see its samples." : ""),
    classes.length > CLASSES_AT_FIRST && el("p", { className: "faint" },
      `These are the ${CLASSES_AT_FIRST} most confused classes of ${count(data.classes.length)}. `,
      el("label", {}, widen, ` Show ${count(classes.length)}`)),
    holder,
    el("ul", { className: "confusions" }, confusions.slice(0, 8).map((confusion) => el("li", {}, onPick
      ? el("button", { onclick: () => onPick(...confusion) }, sentence(...confusion))
      : sentence(...confusion)))));
}
