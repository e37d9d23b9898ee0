// Shows the chosen item. Text from the session enters the page only as text nodes.

const CAUSE_NAMES = JSON.parse(document.getElementById("cause-names").textContent);
const KINDS = {
  start: "start of a turn", input: "typed during the turn", ending: "end of a turn", notice: "notice",
  step: "model", compaction: "model", call: "tool call", hook: "hook", subagent: "subagent",
  mail: "from a subagent", cut: "cut to keep the page small", fold: "folded",
};
const HOOK_OUTCOMES = { ok: "passed", changed: "rewrote or added" };
const SHORT_TEXTS = new Set(["tool", "hook", "command", "exit code", "from", "subagent", "its file"]);
const TIMED = new Set(["step", "compaction", "call", "hook"]);
// Control characters and the marks that reorder text.
const UNSEEN = /[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

const thousands = (number) => number.toLocaleString("en-US");
const tokensOf = (item) => (item.usage ? item.usage[0] + item.usage[2] : 0);
const visible = (text) =>
  text.replaceAll("\r\n", "\n").replace(UNSEEN, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean).map((child) => (typeof child === "string" ? visible(child) : child)));
  return node;
}

function button(className, action, ...children) {
  const node = element("button", className, ...children);
  node.type = "button";
  node.addEventListener("click", action);
  return node;
}

const linkClass = (cause, inferred) => `${cause ? `by-${cause}` : "plain"} ${inferred ? "inferred" : ""}`;
const unknown = () => element("span", "absent", "not in the file");

function linesOf({ lines: [first, last] }) {
  return last ? `lines ${first} to ${last}` : `line ${first}`;
}

function factsOf(item) {
  const facts = [];
  const status = item.status ?? "ok";
  if (item.kind === "hook") facts.push(["verdict", element("span", `tag ${status}`, HOOK_OUTCOMES[status] ?? status)]);
  for (const [name, text] of item.texts ?? []) if (SHORT_TEXTS.has(name)) facts.push([name, text ?? unknown()]);
  if (item.took || TIMED.has(item.kind)) facts.push(["duration", item.took ?? unknown()]);
  if (item.cause && item.kind !== "fold") {
    const [input, cached, output] = (item.usage ?? []).map(thousands);
    facts.push(["tokens", item.usage ? `${input} in (${cached} cached), ${output} out` : unknown()]);
  }
  facts.push(["where", linesOf(item)]);
  if (item.time) facts.push(["when", item.time.replace("T", " ")]);
  return element("dl", "facts", ...facts.flatMap(([name, value]) => [element("dt", "", name), element("dd", "", value)]));
}

/** A heading and a list of `[item, note, className]`, each of which leads to its item if the page has it. */
function relatives(heading, entries, choose) {
  const rows = entries.map(([item, note, className]) => {
    const name = item && element("b", "", item.title);
    const parts = [name, item?.subject && element("span", "", item.subject), element("small", "", note)];
    return item ? button(`link ${className}`, () => choose(item), ...parts) : element("p", `link ${className}`, ...parts);
  });
  return rows.length ? [element("h4", "", heading), ...rows] : [];
}

function inspect(panel, item, view) {
  const causes = (item.causes ?? []).map(([id, line, kind, inferred]) => [
    view.byId.get(id),
    [CAUSE_NAMES[kind], `line ${line}`, inferred && "inferred"].filter(Boolean).join(", "),
    linkClass(kind, inferred),
  ]);
  const effects = view.marks
    .filter((mark) => item.kind !== "fold" && mark.causes?.some(([id]) => id === item.id))
    .map((mark) => [mark, linesOf(mark), linkClass(mark.cause)]);
  const tags = [!["cut", "hook"].includes(item.kind) && item.status, item.mode, item.inferred && "inferred"].filter(Boolean);
  const texts = (item.texts ?? []).filter(([name]) => !SHORT_TEXTS.has(name));
  texts.sort(([one], [other]) => (one === "stdin") - (other === "stdin")); // It is the longest.
  const choose = (other) => view.reveal(other);
  const fold = view.folds.find((each) => each.open && holds(each, item));
  panel.replaceChildren(...[
    element("p", "kind", item.kind === "fold" ? item.subject : KINDS[item.kind], item.agent && ` · subagent ${item.agent}`),
    element("h3", "", item.title, ...tags.map((tag) => element("span", `tag ${tag}`, tag))),
    ...(item.story ?? []).map((line) => element("p", "story", line)),
    item.inferred && element("p", "story", "The file has no record of this item. It is concluded from the lines around it."),
    factsOf(item),
    item.kind === "fold" && button("", () => view.setOpen(item, true), "Unfold"),
    fold && button("", () => view.setOpen(fold, false), "Fold these rounds again"),
    ...relatives("Caused by", causes, choose),
    ...relatives("Led to", effects, choose),
    item.textsCut && element("p", "notice", "Its texts were cut to keep the page small."),
    ...texts.flatMap(([name, text]) => text
      ? [element("h4", "", name), element("pre", "", text)]
      : [element("h4", "", name, text === null ? unknown() : element("span", "empty", "empty"))]),
  ].filter(Boolean));
  panel.scrollTop = 0;
}
