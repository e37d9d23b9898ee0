// Shows the chosen item: beside the timeline, or on a narrow screen in a sheet that can be closed.

const KINDS = {
  start: "start of a turn", input: "typed during the turn", ending: "end of a turn", notice: "notice",
  step: "model", compaction: "model", call: "tool call", hook: "hook", subagent: "spawned",
  mail: "from another agent or a task", cut: "cut to keep the page small", fold: "folded",
};
const HOOK_OUTCOMES = { ok: "passed", changed: "rewrote or added" };
const MOST_RELATIVES = 100;
const inspector = document.getElementById("inspector");
const isNarrow = matchMedia("screen and (max-width: 1000px)");

const linkClass = (cause, inferred) => `${cause ? `by-${cause}` : "plain"} ${inferred ? "inferred" : ""}`;

function linesOf({ lines: [first, last] }) {
  return last ? `lines ${first} to ${last}` : `line ${first}`;
}

function factsOf(item, turn, pattern) {
  const facts = [];
  const status = item.status ?? "ok";
  if (item.kind === "hook") facts.push(["verdict", element("span", `tag ${status}`, HOOK_OUTCOMES[status] ?? status)]);
  for (const [name, text, form] of item.texts ?? []) {
    if (form === "fact") facts.push([name, text === null ? absent() : highlighted(text, pattern)]);
  }
  if (item.took) facts.push(["duration", item.took]);
  if (item.usage) {
    const [input, cached, output] = item.usage.map(thousands);
    facts.push(["tokens", `${input} in (${cached} cached), ${output} out`]);
  }
  facts.push(["where", anchor("", turn.addressOf(item), `${turn.name}, ${linesOf(item)}`)]);
  if (item.time) facts.push(["when", item.time.replace("T", " ")]);
  return element("dl", "facts", ...facts.flatMap(([name, value]) => [element("dt", "", name), quoted("dd", "", value)]));
}

/** A heading and a list of `[item, note, className]`, each of which leads to its item if the page has it. */
function relatives(heading, entries, turn) {
  const rows = entries.slice(0, MOST_RELATIVES).map(([item, note, className]) => {
    const name = item && element("b", "", item.title);
    const parts = [name, item?.subject && quoted("span", "", item.subject), element("small", "", note)];
    const visit = () => go(turn.addressOf(item));
    return item ? button(`link ${className}`, visit, ...parts) : element("p", `link ${className}`, ...parts);
  });
  return rows.length ? [element("h4", "", heading), ...rows] : [];
}

function inspect(item, view) {
  const { turn } = view;
  const names = item.agent || turn.isOfSubagent ? SETTINGS.subagentCauseNames : SETTINGS.causeNames;
  const causes = (item.causes ?? []).map(([id, line, kind, inferred]) => [
    turn.byId.get(id),
    [names[kind], `line ${line}`, inferred && "inferred"].filter(Boolean).join(", "),
    linkClass(kind, inferred),
  ]);
  const effects = turn.marks
    .filter((mark) => item.kind !== "fold" && mark.causes?.some(([id]) => id === item.id))
    .map((mark) => [mark, linesOf(mark), linkClass(mark.cause)]);
  const hasOutcome = !["cut", "hook", "ending"].includes(item.kind);
  const tags = [hasOutcome && item.status, item.mode, item.inferred && "inferred"].filter(Boolean);
  const ofForm = (test) => (item.texts ?? []).filter(([, , form]) => test(form));
  const texts = ofForm((form) => form !== "fact" && form !== "said");
  texts.sort(([one], [other]) => (one === "stdin") - (other === "stdin")); // It is the longest.
  const fold = turn.folds.find((each) => each.open && holds(each, item));
  const { pattern } = found;
  inspector.replaceChildren();
  filled(inspector, [
    element("div", "tools", stepper(turn, item), button("close", closeInspector, "Close")),
    element("p", "kind", item.kind === "fold" ? item.subject : KINDS[item.kind], item.agent && ` · subagent ${item.agent}`),
    element("h3", "", item.title, ...tags.map((tag) => element("span", `tag ${tag}`, tag))),
    ...(item.story ?? []).map((line) => element("p", "story", line)),
    item.inferred && element("p", "story", "The file has no record of this item. It is concluded from the lines around it."),
    ...textBlocks(ofForm((form) => form === "said"), pattern),
    factsOf(item, turn, pattern),
    item.child && anchor("link subagent", item.child, element("b", "", "Open the subagent's timeline")),
    item.kind === "fold" && button("", () => view.setOpen(item, true), "Unfold"),
    fold && button("", () => view.setOpen(fold, false), "Fold these rounds again"),
    ...relatives("Caused by", causes, turn),
    ...relatives("Led to", effects, turn),
    item.textsCut && element("p", "notice", "Its texts were cut to keep the page small."),
    ...textBlocks(texts, pattern),
  ].filter(Boolean));
  inspector.hidden = false;
  inspector.scrollTop = 0;
  const match = inspector.querySelector("mark");
  const depth = match ? match.getBoundingClientRect().bottom - inspector.getBoundingClientRect().top : 0;
  if (depth > inspector.clientHeight) inspector.scrollTop = depth - inspector.clientHeight / 2;
}

function closeInspector() {
  const hadFocus = inspector.contains(document.activeElement);
  inspector.hidden = true;
  if (hadFocus) current?.focusQuietly();
}

/** The sheet lies over the page, and must not lie over what has the focus. */
function keepInSight(node) {
  if (!isNarrow.matches || inspector.hidden || inspector.contains(node)) return;
  const { top, bottom } = node.getBoundingClientRect();
  const covered = bottom + 12 - inspector.getBoundingClientRect().top;
  if (covered > 0) scrollBy(0, Math.min(covered, top - 12));
}
