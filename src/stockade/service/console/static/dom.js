// Builds the page's elements. A string among the children only ever becomes text.

export const find = (selector) => document.querySelector(selector);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export const element = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

export const shape = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const badge = (text, tone = text) => element("span", { class: "badge", "data-tone": tone }, text);

export function showSheet(title, body) {
  find("#sheet-title").textContent = title;
  find("#sheet-body").replaceChildren(body);
  find("#sheet").showModal();
}

export function showProblem(text, place = find("#problem")) {
  place.textContent = text;
  place.hidden = !text;
}
