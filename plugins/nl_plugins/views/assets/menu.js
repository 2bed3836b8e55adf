// The choice of any class. Nothing is highlighted until the reviewer types or presses an arrow, and Enter takes only that.
const MOST_CLASSES_OFFERED = 200;

function classMenu(choose) {
  const list = el("div", { className: "choices" });
  const search = el("input", { placeholder: "Type a class, then Enter", ariaLabel: "Class", oninput: narrow });
  let found = [];
  let highlighted = -1;

  function narrow() {
    const typed = search.value.trim().toLowerCase();
    const rank = (name) => (name === search.value ? -2 : name.toLowerCase() === typed ? -1 : name.toLowerCase().indexOf(typed));
    const matches = data.classes.filter((name) => name.toLowerCase().includes(typed)).sort((a, b) => rank(a) - rank(b));
    found = matches.slice(0, MOST_CLASSES_OFFERED);
    list.replaceChildren(...found.map((name) => button("name choice", name, () => choose(name), { tabIndex: -1 })));
    if (matches.length > found.length) list.append(el("p", { className: "faint" }, "Type to see the other classes."));
    highlight(typed && found.length ? 0 : -1);
  }

  function highlight(index) {
    list.children[highlighted]?.classList.remove("highlighted");
    highlighted = index;
    list.children[index]?.classList.add("highlighted");
    list.children[index]?.scrollIntoView({ block: "nearest" });
  }

  function onKey(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step && found.length) highlight(Math.min(found.length - 1, Math.max(0, highlighted + step)));
    else if (event.key === "Enter" && highlighted >= 0) choose(found[highlighted]);
    if (step || event.key === "Enter") event.preventDefault();
  }

  narrow();
  return el("div", { className: "menu", onkeydown: onKey }, search, list);
}
