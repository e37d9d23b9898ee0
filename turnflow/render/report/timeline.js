// Draws each turn when it is opened, and moves the choice by mouse and keyboard.

const GUTTER = 84;
const COMPACT_FROM = 60;
const SIGNS = { blocked: "⊘", failed: "✕", changed: "✎", unknown: "?" };
const SPARK_BARS = 60;
const FONT = getComputedStyle(document.body).fontFamily;
const ruler = document.createElement("canvas").getContext("2d");
const PRINTED_WIDTH = 680;
let current = null;
let isPrinting = false;

function captionOf(item) {
  const title = [SIGNS[item.status], item.title].filter(Boolean).join(" ");
  const told = item.status === "overruled" ? "rewrite not used" : item.subject;
  const note = item.kind === "step" && item.usage ? `${thousands(tokensOf(item))} tok` : told;
  const mode = item.mode !== "inner" && item.mode;
  return [mode ? `${title} · ${mode}` : title, note || (item.kind === "ending" ? "" : (item.status ?? ""))];
}

function textWidth(text, style) {
  ruler.font = `${style} ${FONT}`;
  return ruler.measureText(text).width;
}

/** Room for the title, and for as much of the note as `longestNote` pixels hold. */
function fullWidth(item, longestNote) {
  const [title, note] = captionOf(item);
  const noteWidth = Math.min(textWidth(note, "11px"), item.kind === "step" ? Infinity : longestNote);
  return Math.ceil(Math.min(210, Math.max(textWidth(title, "600 12px"), noteWidth)) + (item.mode ? 30 : 23));
}

/** Notes are shortened where that saves a short turn a row. */
function labelledRows(items, room) {
  const [roomy, tight] = [130, 44].map((note) => layOut(items, room, (item) => fullWidth(item, note), FULL));
  return tight.length < roomy.length && tight.length <= 2 ? tight : roomy;
}

const isTrouble = (item) => isBlock(item) || ["blocked", "failed", "overruled", "unknown"].includes(item.status);
const mostTelling = (items) =>
  items.find((item) => item.kind === "hook" && isTrouble(item)) ?? items.find(isTrouble) ??
  items.find((item) => item.kind === "hook" && item.status) ?? items[0];
const compactWidth = (item) => (item.kind === "compaction" || isTrouble(item) ? 16 : 7);

/** The tokens of the steps in a fold, to show how the context grew. */
function sparkline(steps) {
  const count = Math.min(steps.length, SPARK_BARS);
  const sizes = Array.from({ length: count }, (_, n) => tokensOf(steps[Math.floor((n * steps.length) / count)]));
  const most = Math.max(1, ...sizes);
  const bars = sizes.map((size, n) => {
    const height = Math.max(0.06, size / most);
    return drawing("rect", { x: n, y: 1 - height, width: 0.65, height });
  });
  return drawing("svg", { viewBox: `0 0 ${count} 1`, preserveAspectRatio: "none", "aria-hidden": true }, ...bars);
}

function connectors(row) {
  const pieces = new Map(row.pieces.filter(({ item }) => !isBlock(item)).map((piece) => [piece.item.id, piece]));
  const paths = row.pieces.flatMap((to) => (to.resumed ? [] : (to.item.causes ?? [])).flatMap(([id, , kind, inferred]) => {
    const from = pieces.get(id);
    if (!from || from.x + from.width > to.x) return [];
    const [x, y] = [from.x + from.width, from.y + from.height / 2];
    const d = `M${x} ${y}H${Math.max(x, to.x - 5)}V${to.y + to.height / 2}H${to.x}`;
    return [drawing("path", { d, class: linkClass(kind, inferred) })];
  }));
  return drawing("svg", { class: "connectors", "aria-hidden": true }, ...paths);
}

class View {
  constructor(turn) {
    Object.assign(this, { turn, marks: turn.marks, folds: turn.folds, byId: turn.byId, compact: null });
    this.root = element("div", "score");
    turn.script.after(this.root);
    this.root.addEventListener("keydown", (event) => this.press(event));
    this.draw();
    const hasNewWidth = () => !isPrinting && this.root.clientWidth && this.root.clientWidth !== this.width;
    new ResizeObserver(() => hasNewWidth() && requestAnimationFrame(() => this.draw())).observe(this.root);
  }

  draw() {
    const focused = this.root.contains(document.activeElement) && document.activeElement;
    this.width = isPrinting ? PRINTED_WIDTH : this.root.clientWidth;
    this.items = visibleItems(this);
    this.nodes = new Map();
    const compact = this.compact ?? this.items.length > COMPACT_FROM;
    const room = Math.max(120, this.width - GUTTER - 12);
    const rows = compact ? layOut(this.items, room, compactWidth, COMPACT) : labelledRows(this.items, room);
    this.root.classList.toggle("compact", compact);
    this.root.replaceChildren(...rows.map((row) => this.drawRow(row, compact)));
    if (this.items.length > COMPACT_FROM / 3) {
      const toggle = () => {
        this.compact = !compact;
        this.draw();
      };
      this.root.prepend(button("density", toggle, compact ? "Show labels" : "Hide labels"));
    }
    if (!this.nodes.has(this.chosen)) this.chosen = mostTelling(this.items);
    this.highlight();
    if (focused && focused.matches(".density")) this.root.querySelector(".density")?.focus({ preventScroll: true });
    else if (focused) this.focusQuietly({ preventScroll: true });
  }

  /** Moves the focus to the chosen item, and opens no sheet that the reader has closed. */
  focusQuietly(options) {
    this.isQuiet = true;
    this.nodes.get(this.chosen).focus(options);
    this.isQuiet = false;
  }

  drawRow(row, compact) {
    const lanes = row.lanes.map((lane, n) => {
      const heads = lane.agent && row.lanes[n - 1]?.agent !== lane.agent;
      const name = heads && lane.name === "turn" ? "" : lane.name;
      const node = element("div", `lane ${lane.agent ? "sub" : ""}`, heads && element("b", "", `subagent ${lane.agent}`), name);
      node.style.height = `${lane.height}px`;
      return node;
    });
    const pieces = row.pieces.map((piece) => this.drawPiece(piece, compact));
    const field = element("div", "field", !compact && connectors(row), ...pieces);
    return element("div", "row", ...lanes, field);
  }

  drawPiece({ item, x, y, width, height, resumed, goesOn }, compact) {
    const [title, note] = captionOf(item);
    const traits = [item.kind, item.cause && `by-${item.cause}`, item.status, item.mode, item.inferred && "inferred"];
    const edges = [resumed && "resumed", (goesOn || (!item.end && !isBlock(item))) && "goes-on"];
    const node = button(["mark", ...traits, ...edges].filter(Boolean).join(" "), () => this.pick(item));
    if (isBlock(item)) {
      node.append(element("b", "", item.kind === "fold" ? `↻ ${item.title}` : item.title));
      node.append(...item.story.map((line) => element("span", "", line)));
    } else if (!compact) {
      node.append(element("b", "", title), quoted("span", "", note));
    }
    if (item.kind === "fold") {
      node.append(sparkline(this.marks.filter((mark) => mark.kind === "step" && holds(item, mark))));
      node.addEventListener("dblclick", () => this.setOpen(item, true));
    }
    const said = [KINDS[item.kind], item.title, item.subject, item.status, item.mode, item.inferred && "inferred"];
    node.title = node.ariaLabel = visible(said.filter(Boolean).join(", "));
    node.tabIndex = -1;
    Object.assign(node.style, { left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${height}px` });
    if (!resumed) {
      this.nodes.set(item, node);
      // A press of the mouse gives the focus too, but nothing may move under it before its click.
      node.addEventListener("focus", () => this.isQuiet || node.matches(":active") || this.pick(item, { replace: true }));
    }
    return node;
  }

  /** Tab stops once in each turn, at the item last chosen there. */
  highlight() {
    for (const node of this.root.querySelectorAll("[tabindex='0'], .reason")) {
      node.classList.remove("reason");
      node.tabIndex = -1;
      node.ariaCurrent = null;
    }
    const node = this.nodes.get(this.chosen);
    node.tabIndex = 0;
    if (current !== this) return;
    node.ariaCurrent = "true";
    for (const [id] of this.chosen.causes ?? []) this.nodes.get(this.byId.get(id))?.classList.add("reason");
  }

  choose(item) {
    const before = current;
    [current, this.chosen] = [this, item];
    before?.highlight();
    this.highlight();
    inspect(item, this);
  }

  /** Chooses an item at the reader's wish, and gives the page its address. */
  pick(item, { replace = false } = {}) {
    const isOnAnItem = TARGET.exec(partsOf(shownAddress).target)?.groups.unit === "line";
    remember(withList(this.turn.addressOf(item)), replace && isOnAnItem);
    this.reveal(item);
  }

  reveal(item, { centred = false, preventScroll = false } = {}) {
    if (!this.nodes.has(item)) {
      for (const fold of this.folds) fold.open = fold !== item && (fold.open || holds(fold, item));
      this.draw();
    }
    this.choose(item);
    const node = this.nodes.get(item);
    const { top, bottom } = node.getBoundingClientRect();
    if (centred && (top < 0 || bottom > innerHeight)) node.scrollIntoView({ block: "center" });
    this.focusQuietly({ preventScroll });
    keepInSight(node);
  }

  setOpen(fold, open) {
    fold.open = open;
    this.draw();
    this.pick(open ? this.byId.get(fold.id) : fold);
  }

  enterDetails() {
    this.choose(this.chosen);
    inspector.focus();
  }

  /** The nearest item above or below. */
  across(direction) {
    const here = this.nodes.get(this.chosen).getBoundingClientRect();
    let [best, least] = [null, Infinity];
    for (const [item, node] of this.nodes) {
      const there = node.getBoundingClientRect();
      const down = direction > 0 ? there.top - here.bottom : here.top - there.bottom;
      const distance = down * 4 + Math.max(0, there.left - here.right, here.left - there.right);
      if (down >= 0 && distance < least) [best, least] = [item, distance];
    }
    return best;
  }

  press(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || !event.target.matches(".mark")) return;
    const { items, chosen } = this;
    const at = items.indexOf(chosen);
    const move = (item) => item && this.pick(item, { replace: true });
    const action = {
      ArrowRight: () => move(items[at + 1]),
      ArrowLeft: () => move(items[at - 1]),
      ArrowDown: () => move(this.across(1)),
      ArrowUp: () => move(this.across(-1)),
      Home: () => move(items[0]),
      End: () => move(items.at(-1)),
      c: () => move(this.byId.get(chosen.causes?.[0][0])),
      n: () => move(items.slice(at + 1).find(isTrouble)),
      p: () => move(items.slice(0, at).findLast(isTrouble)),
      Enter: () => (chosen.kind === "fold" ? this.setOpen(chosen, true) : this.enterDetails()),
      Escape: () => {
        const fold = this.folds.findLast((each) => each.open && holds(each, chosen));
        if (isNarrow.matches && !inspector.hidden) closeInspector();
        else if (fold) this.setOpen(fold, false);
      },
    }[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }
}

/** A turn's card. Its data is parsed when it is first needed, and drawn when the card is first opened. */
class Turn {
  #data = null;

  constructor(details, place) {
    const { prefix, turns, lines } = details.dataset;
    Object.assign(this, { details, place, prefix, view: null, isOfSubagent: "ofSubagent" in details.dataset });
    [this.numbers, this.lines] = [turns, lines].map((pair) => pair.split(" ").map(Number));
    this.script = details.querySelector(":scope > script");
    const [agent, title] = [details.closest(".agent")?.dataset.name, details.querySelector("b").textContent];
    this.name = agent ? `Subagent ${agent}, ${title.toLowerCase()}` : title;
  }

  get data() {
    this.#data ??= this.script ? JSON.parse(this.script.textContent) : { marks: [], folds: [] };
    return this.#data;
  }

  get marks() { return this.data.marks; }

  get folds() { return this.data.folds; }

  get byId() { return (this.data.byId ??= new Map(this.marks.map((mark) => [mark.id, mark]))); }

  addressOf(item) {
    return `${this.prefix}line-${item.lines[0]}${item.nth ? `.${item.nth}` : ""}`;
  }

  show() {
    openAround(this.details);
    if (this.script) this.view ??= new View(this);
    return this.view;
  }
}

const TURNS = Array.from(document.querySelectorAll(".turn"), (details, place) => new Turn(details, place));

function dropChoice() {
  const before = current;
  current = null;
  before?.highlight();
  inspector.hidden = true;
}

/** The lanes are placed in pixels, so they are drawn again for the paper. */
function setPrinting(state) {
  isPrinting = state;
  for (const { view } of TURNS) if (view?.root.clientWidth) view.draw();
}

function startTimeline() {
  document.getElementById("legend").hidden = false;
  inspector.addEventListener("keydown", (event) => {
    if (event.key !== "Escape") return;
    if (isNarrow.matches) closeInspector();
    else current?.focusQuietly();
  });
  for (const turn of TURNS) {
    turn.details.addEventListener("toggle", () => turn.details.open && !turn.view && turn.show());
    if (turn.details.open) turn.show();
  }
  addEventListener("beforeprint", () => setPrinting(true));
  addEventListener("afterprint", () => setPrinting(false));
}
