// Places marks in rows of lanes, like bars in a score. It knows nothing of the DOM.

const LANES = ["turn", "model", "tools", "hooks", "subagents"];
const LANE_OF = {
  step: "model", compaction: "model", call: "tools", hook: "hooks", subagent: "subagents", mail: "subagents",
};
const FULL = { gap: 10, height: 36, pad: 4 };
const COMPACT = { gap: 3, height: 14, pad: 3 };
const FOLD_WIDTH = 196;
const FOLD_HEIGHT = 84;

const isBlock = (item) => item.kind === "fold" || item.kind === "cut";
const laneKey = (item) => (item.agent ?? 0) * LANES.length + LANES.indexOf(LANE_OF[item.kind] ?? "turn");
const agentOf = (key) => Math.floor(key / LANES.length);
const holds = (fold, item) =>
  fold.id <= item.id && item.id <= fold.last && (!fold.agent || fold.agent === item.agent);

/** The marks in order, with each closed fold in place of those that it holds. */
function visibleItems({ marks, folds }) {
  const closed = folds.filter((fold) => !fold.open);
  const outer = closed.filter((fold) => !closed.some((other) => other !== fold && holds(other, fold)));
  const shown = marks.filter((mark) => !outer.some((fold) => holds(fold, mark)));
  return [...shown, ...outer].sort((a, b) => a.id - b.id);
}

/** On one endless line: whatever ended before another began lies to the left of it. */
function spread(items, widthOf, { gap }) {
  const boxes = items.map((item) => ({ item, width: widthOf(item) }));
  const lastTick = items.at(-1).id;
  const ticks = boxes.flatMap((box) => {
    const end = isBlock(box.item) ? box.item.id : (box.item.end ?? lastTick + 1);
    return [{ tick: box.item.id, box, starts: true }, { tick: end + 0.5, box }];
  });
  let free = 0;
  let lastEnd = 0;
  for (const { box, starts } of ticks.sort((a, b) => a.tick - b.tick)) {
    if (starts) {
      box.left = free;
    } else {
      box.right = lastEnd = Math.max(box.left + box.width, lastEnd + gap);
      free = box.right + gap;
    }
  }
  return boxes;
}

/** Breaks the line before a mark that would not fit. A mark that outlasts its row goes on in the next. */
function wrap(boxes, width) {
  const starts = [0];
  for (const box of boxes) {
    if (box.left + box.width > starts.at(-1) + width && box.left > starts.at(-1)) starts.push(box.left);
  }
  const rows = starts.map(() => []);
  let first = 0;
  for (const box of boxes) {
    while (starts[first + 1] <= box.left) first++;
    for (let row = first; starts[row] < box.right; row++) {
      const right = Math.min(box.right, starts[row] + width);
      const left = Math.max(box.left, starts[row]);
      const goesOn = starts[row + 1] < box.right;
      rows[row].push({ item: box.item, x: left - starts[row], width: right - left, resumed: row > first, goesOn });
    }
  }
  return rows;
}

/** Gives each piece its lane, and a track of its own where it overlaps another. */
function stack(pieces, always, size) {
  const tracks = new Map(always.map((key) => [key, []]));
  for (const piece of pieces) {
    if (isBlock(piece.item) && !piece.item.agent) continue;
    const key = laneKey(piece.item);
    if (!tracks.has(key)) tracks.set(key, []);
    if (isBlock(piece.item)) continue;
    const ends = tracks.get(key);
    const free = ends.findIndex((end) => end < piece.x);
    piece.track = free < 0 ? ends.length : free;
    ends[piece.track] = piece.x + piece.width;
  }
  const blocks = pieces.filter((piece) => isBlock(piece.item));
  const keys = [...tracks.keys()].sort((a, b) => a - b);
  const under = (block) => keys.filter((key) => !block.item.agent || agentOf(key) === block.item.agent);
  let height = 0;
  const lanes = new Map(keys.map((key) => {
    const needs = blocks.map(under).filter((some) => some.includes(key)).map((some) => FOLD_HEIGHT / some.length);
    const own = Math.max(tracks.get(key).length * (size.height + size.pad) + size.pad, 20, ...needs);
    const lane = { name: LANES[key % LANES.length], agent: agentOf(key), y: height, height: Math.ceil(own) };
    height += lane.height;
    return [key, lane];
  }));
  for (const piece of pieces) {
    if (isBlock(piece.item)) {
      const spanned = under(piece).map((key) => lanes.get(key));
      piece.y = spanned[0].y + size.pad;
      piece.height = spanned.at(-1).y + spanned.at(-1).height - size.pad - piece.y;
    } else {
      piece.y = lanes.get(laneKey(piece.item)).y + size.pad + piece.track * (size.height + size.pad);
      piece.height = size.height;
    }
  }
  return { pieces, lanes: [...lanes.values()], height };
}

function layOut(items, width, widthOf, size) {
  const own = items.filter((item) => !item.agent && !isBlock(item));
  const always = [...new Set([0, ...own.map(laneKey)])];
  const boxes = spread(items, (item) => Math.min(width, isBlock(item) ? FOLD_WIDTH : widthOf(item)), size);
  const rows = wrap(boxes, width);
  // In a turn of many rows, only the model's lane is drawn where it is empty.
  return rows.map((pieces) => stack(pieces, rows.length > 2 ? [laneKey({ kind: "step" })] : always, size));
}
