// Lists items: those whose texts hold a phrase, or those behind a finding, a hook or the chart.

const HITS_AT_ONCE = 100;
const SNIPPET_BEFORE = 40;
const SNIPPET_AFTER = 160;
const searchBox = document.getElementById("search");
const results = document.getElementById("found");
/** `key` is the list's part of an address, such as `q=pytest` or `list=finding-2`. */
const found = { key: "", title: "", pattern: null, hits: [] };

function matchIn(mark, pattern) {
  for (const [name, text] of [...(mark.texts ?? []), ["", mark.title], ["", mark.subject]]) {
    const at = text ? text.search(pattern) : -1;
    if (at >= 0) return { name, text, at };
  }
  return null;
}

function find(key) {
  const wanted = new URLSearchParams(key);
  const [phrase, list] = [wanted.get("q"), wanted.get("list")];
  const pattern = phrase ? new RegExp(phrase.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"), "gi") : null;
  const hits = [];
  for (const turn of key ? TURNS : []) {
    for (const mark of turn.marks) {
      const match = pattern ? matchIn(mark, pattern) : mark.lists?.includes(list) && {};
      if (match) hits.push({ turn, mark, ...match });
    }
  }
  const title = phrase ? `“${phrase}”` : Object.hasOwn(SETTINGS.lists, list) ? SETTINGS.lists[list] : "No such list";
  Object.assign(found, { key, title: title.replaceAll("`", ""), pattern, hits });
}

/** A step is best known by the call whose result it was given. */
function snippetOf({ turn, mark, text, at }) {
  if (text) {
    const [from, to] = [Math.max(0, at - SNIPPET_BEFORE), at + SNIPPET_AFTER];
    const part = `${from ? "…" : ""}${text.slice(from, to)}${to < text.length ? "…" : ""}`;
    return highlighted(part.toWellFormed(), found.pattern);
  }
  const cause = mark.kind === "step" && turn.byId.get(mark.causes?.[0][0]);
  const about = cause ? `after ${cause.title} ${cause.subject ?? ""}` : mark.subject;
  return [mark.usage && `${thousands(tokensOf(mark))} tokens`, mark.status, mark.took, about].filter(Boolean).join(" · ");
}

function hitRow(hit) {
  const { turn, mark, name } = hit;
  const place = element("small", "", `${turn.name}, line ${mark.lines[0]}`);
  const title = element("b", "", mark.title, name && name !== mark.title && element("i", "", ` ${name}`));
  return element("li", "", anchor("", withList(turn.addressOf(mark)), title, quoted("span", "", snippetOf(hit)), place));
}

function blindSpots() {
  const cuts = document.querySelector("#cuts span")?.textContent;
  const cut = cuts && element("p", "notice", element("b", "", "This cannot see what was cut: "), `${cuts}. `,
    element("code", "", "turnflow report --full"), " cuts nothing.");
  const scope = "Search covers prompts, replies, calls, results, messages and what hooks printed. " +
    "It does not cover the model's reasoning, images, or what the host adds: instructions, skills and slash commands' output.";
  return [cut, found.pattern && element("p", "scope", scope)];
}

function showList(key) {
  if (key === found.key) return;
  find(key);
  const phrase = new URLSearchParams(key).get("q") ?? "";
  if (searchBox.value !== phrase) searchBox.value = phrase;
  const rows = element("ol");
  const more = button("", () => addRows()?.querySelector("a").focus(), "Show more");
  const addRows = () => {
    const added = found.hits.slice(rows.children.length, rows.children.length + HITS_AT_ONCE).map(hitRow);
    rows.append(...added);
    more.hidden = rows.children.length === found.hits.length;
    return added[0];
  };
  addRows();
  const count = `${found.hits.length ? thousands(found.hits.length) : "No"} item${found.hits.length === 1 ? "" : "s"}`;
  const heading = element("h2", "", `${count}: `, element("bdi", "", found.title));
  heading.role = "status";
  results.replaceChildren(...[
    element("header", "", heading, button("", closeList, "Close")), element("div", "hits", rows, more), ...blindSpots(),
  ].filter(Boolean));
  results.hidden = !key;
}

const withList = (target) => [target, found.key].filter(Boolean).join("&");

/** Leads from the chosen item to its neighbours in the list, without a way back to the top of the page. */
function stepper(turn, item) {
  const { hits } = found;
  if (!hits.length) return null;
  const at = hits.findIndex((hit) => hit.mark === item);
  const isLater = (hit) => hit.turn.place > turn.place || (hit.turn === turn && hit.mark.id > item.id);
  const next = hits.findIndex(isLater);
  const previous = (at >= 0 ? at : next >= 0 ? next : hits.length) - 1;
  const step = (name, sign, hit) => {
    const node = button(name, () => {
      go(hit.turn.addressOf(hit.mark), { replace: true });
      inspector.querySelector(`.${name}:enabled`)?.focus({ preventScroll: true });
    }, sign);
    return Object.assign(node, { disabled: !hit, ariaLabel: `The ${name} item found` });
  };
  const count = `${at >= 0 ? `${thousands(at + 1)} of ` : ""}${thousands(hits.length)}: `;
  const list = anchor("", found.key, count, element("bdi", "", found.title));
  return element("nav", "stepper", step("previous", "‹", hits[previous]), step("next", "›", hits[next]), list);
}
