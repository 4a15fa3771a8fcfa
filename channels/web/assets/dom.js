// Building the page. A string always becomes a text node, so nothing from outside can become markup.

export const byId = (id) => document.getElementById(id);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

/** An element. A function among the attributes listens to the event of that name. */
export const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const muted = (text) => html("div", { class: "muted" }, text);

export const empty = (text) => html("p", { class: "empty" }, text);

export const tiles = (figures) =>
  html("dl", { class: "tiles" }, figures.map(([label, figure]) =>
    html("div", { class: "panel" }, html("dt", { class: "muted" }, label), html("dd", {}, figure))));

/** On a phone each row is stacked, and each cell shows its heading from `data-label`. */
export function table(headings, rows) {
  const cell = (content, column) => html("td", { "data-label": headings[column] }, html("div", {}, content));
  return html("table", { class: "panel" },
    html("thead", {}, html("tr", {}, headings.map((heading) => html("th", { scope: "col" }, heading)))),
    html("tbody", {}, rows.map((row) => html("tr", {}, row.map(cell)))));
}

/** Makes `nodes` the children of `parent`. Those already in place keep their focus and selection. */
export function arrange(parent, nodes) {
  const wanted = new Set(nodes);
  [...parent.children].filter((child) => !wanted.has(child)).forEach((child) => child.remove());
  nodes.forEach((node, index) => {
    if (parent.children[index] !== node) parent.insertBefore(node, parent.children[index] ?? null);
  });
}

let toastTimer;

export function toast(text) {
  byId("toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => byId("toast").replaceChildren(), 6000);
}
