// What all the scripts share. Text from the session enters the page only as text nodes.

const SETTINGS = JSON.parse(document.getElementById("settings").textContent);
// Control characters, and the marks that reorder text against its own direction.
const UNSEEN = /[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

const thousands = (number) => number.toLocaleString("en-US");
const tokensOf = (item) => (item.usage ? item.usage[0] + item.usage[2] : 0);
const visible = (text) =>
  text.replaceAll("\r\n", "\n").replace(UNSEEN, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  for (const child of children) if (child) node.append(typeof child === "string" ? visible(child) : child);
  return node;
}

/** For more children than a call can take as arguments. */
function filled(node, children) {
  for (const child of children) node.append(child);
  return node;
}

/** The session's own words, which run in the direction of their script. */
function quoted(tag, className, ...children) {
  return Object.assign(element(tag, className, ...children), { dir: "auto" });
}

function button(className, action, ...children) {
  const node = element("button", className, ...children);
  node.type = "button";
  node.addEventListener("click", action);
  return node;
}

function anchor(className, address, ...children) {
  const node = element("a", className, ...children);
  node.setAttribute("href", `#${address}`);
  return node;
}

function drawing(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
