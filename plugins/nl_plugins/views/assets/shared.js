"use strict";
const data = JSON.parse(document.getElementById("data").textContent);

// Strings become text nodes, so a name is never read as markup.
function el(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter((child) => child !== null && child !== false && child !== undefined));
  return element;
}

const count = (number) => number.toLocaleString("en");
const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;

const button = (className, text, onclick, more) => el("button", { className, onclick, ...more }, text);

// `lead` comes before all else.
function opening(title, ...lead) {
  return el("header", {},
    el("h1", {}, title),
    lead,
    data.warnings.map((warning) => el("p", { className: "warning" }, warning)),
    el("p", { className: "faint" }, data.settings.map(([name, value]) => `${name}: ${value}`).join(" · ")),
    el("div", { className: "row" }, data.figures.map(([name, value]) =>
      el("div", { className: "box figure" }, el("b", {}, value), el("span", { className: "faint" }, name)))),
    data.notes.length > 0 && el("details", { className: "faint" }, el("summary", {}, `Notes on the data and the method (${data.notes.length})`),
      data.notes.map((note) => el("p", { className: "note" }, note))),
    el("p", { className: "faint files" }, "Files: ", data.files.flatMap((name) => [el("a", { href: name }, name), " "])));
}
