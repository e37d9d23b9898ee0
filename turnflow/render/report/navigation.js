// Keeps the page and its address in step. An address is a target, a list, or both: `#line-12&q=pytest`.

const TYPING_PAUSE_MS = 150;
const TARGET = /^(?<prefix>[^/]+\/)?(?<unit>turn|line)-(?<number>\d+)(?:\.(?<nth>\w+))?$/;
let shownAddress = "";

function partsOf(address) {
  const parts = address.split("&");
  return { target: parts.find((part) => !part.includes("=")) ?? "", key: parts.find((part) => part.includes("=")) ?? "" };
}

function remember(address, replace) {
  if (address === shownAddress) return;
  shownAddress = address;
  try {
    history[replace ? "replaceState" : "pushState"](null, "", `#${address}`);
  } catch {
    // A notebook's frame has no address of its own, and Safari refuses many changes in a row.
  }
}

/** Goes to a target, and keeps the list that is open. */
function go(target, { replace = false } = {}) {
  remember(withList(target), replace);
  route(withList(target));
}

/** The item that starts at a line, or else ends there, or else is the last to start before it. */
function itemAt(prefix, line, nth) {
  const turns = TURNS.filter((turn) => turn.prefix === prefix && turn.lines[0] <= line);
  const holding = turns.filter((turn) => line <= turn.lines[1]);
  const candidates = holding.length ? holding : turns.slice(-1);
  const tests = [
    (item) => item.lines[0] === line && `${item.nth ?? ""}` === nth,
    (item) => item.kind !== "fold" && item.kind !== "subagent" && item.lines[1] === line,
    (item) => item.kind !== "fold" && item.lines[0] <= line,
  ];
  for (const test of tests) {
    for (const turn of candidates) {
      const item = [...turn.marks, ...turn.folds].findLast(test);
      if (item) return [turn, item];
    }
  }
  return [candidates[0], null];
}

function openAround(node) {
  for (let around = node.closest("details"); around; around = around.parentElement.closest("details")) around.open = true;
}

function arriveAt(node) {
  openAround(node);
  if (node.matches(".agent")) node.querySelector(".turn").open = true;
  node.scrollIntoView();
  const stop = node.matches("details") ? node.firstElementChild : Object.assign(node, { tabIndex: -1 });
  stop.focus({ preventScroll: true });
}

function visit(target) {
  const { prefix = "", unit, number, nth = "" } = TARGET.exec(target)?.groups ?? {};
  const holdsTurn = (turn) => turn.prefix === prefix && turn.numbers[0] <= number && number <= turn.numbers[1];
  const [turn, item] = unit === "line" ? itemAt(prefix, Number(number), nth) : [TURNS.find(holdsTurn)];
  const node = turn?.details ?? document.getElementById(target);
  if (!item && (isNarrow.matches || !turn)) dropChoice();
  if (!node) return;
  if (!item) arriveAt(node);
  const view = turn?.show();
  if (item) return view.reveal(item, { centred: true });
  const start = turn?.marks.find((mark) => mark.turn === Number(number));
  if (start && Number(number) > turn.numbers[0]) view.reveal(start, { centred: true });
  else if (view && !isNarrow.matches) view.reveal(start ?? view.chosen, { preventScroll: true });
}

function route(address) {
  const { target, key } = partsOf(address);
  showList(key);
  if (target) return visit(target);
  dropChoice();
  const view = TURNS.find(({ details }) => details.matches("[data-leads][open]"))?.view;
  if (!key && !isNarrow.matches) view?.choose(view.chosen);
}

function followLink(event) {
  const address = event.target.closest("a[href^='#']")?.getAttribute("href").slice(1);
  if (address === undefined || event.ctrlKey || event.metaKey || event.shiftKey) return;
  // In a notebook's frame, following the link would load the notebook's own address.
  event.preventDefault();
  remember(address);
  route(address);
  if (!partsOf(address).target) arriveAt(results);
}

function closeList() {
  remember("");
  route("");
  searchBox.focus();
}

/** All that is typed for one search is one step in the history. */
function search() {
  const key = searchBox.value ? `${new URLSearchParams({ q: searchBox.value })}` : "";
  if (key === found.key) return;
  remember(key, shownAddress.startsWith("q="));
  route(key);
}

function startSearch() {
  let pause;
  searchBox.hidden = false;
  searchBox.addEventListener("input", () => {
    clearTimeout(pause);
    pause = setTimeout(search, TYPING_PAUSE_MS);
  });
  searchBox.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== "ArrowDown") return;
    event.preventDefault();
    search();
    results.querySelector(".hits a")?.focus();
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === searchBox || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    searchBox.focus();
    searchBox.select();
  });
}

function startTheme() {
  const theme = document.getElementById("theme");
  theme.hidden = false;
  theme.addEventListener("click", () => {
    const { style } = document.documentElement;
    const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    style.colorScheme = dark ? "light" : "dark";
  });
}

function startNavigation() {
  const arrive = () => route((shownAddress = location.hash.slice(1)));
  document.addEventListener("click", followLink);
  document.addEventListener("focusin", (event) => keepInSight(event.target));
  addEventListener("popstate", arrive);
  arrive();
}

startTheme();
if (inspector) {
  startTimeline();
  startSearch();
  startNavigation();
}
