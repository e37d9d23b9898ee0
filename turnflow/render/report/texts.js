// Shows an item's texts: as they are, as a patch, or as the difference that an edit makes.

const MOST_HIGHLIGHTS = 500;
const MOST_COLOURED_LINES = 5000;

/** The text, with what `pattern` matches marked. */
function highlighted(text, pattern) {
  const nodes = document.createDocumentFragment();
  let [shown, count] = [0, 0];
  for (const match of pattern ? text.matchAll(pattern) : []) {
    if (count++ === MOST_HIGHLIGHTS) break;
    nodes.append(visible(text.slice(shown, match.index)), element("mark", "", match[0]));
    shown = match.index + match[0].length;
  }
  nodes.append(visible(text.slice(shown)));
  return nodes;
}

const linesIn = (text) => (text ? text.split(/\r?\n/) : []);

/** `lines` are pairs of a tag and a line. */
function colouredLines(className, lines, pattern) {
  const nodes = lines.map(([tag, line]) => element(tag, "", highlighted(line, pattern)));
  return filled(element("pre", `lines ${className}`), nodes);
}

function difference(before, after, pattern) {
  const [old, now] = [linesIn(before), linesIn(after)];
  const shorter = Math.min(old.length, now.length);
  let [head, tail] = [0, 0];
  while (head < shorter && old[head] === now[head]) head++;
  while (head + tail < shorter && old.at(-1 - tail) === now.at(-1 - tail)) tail++;
  const tagged = (tag, lines) => lines.map((line) => [tag, line]);
  return colouredLines("edit", [
    ...tagged("span", old.slice(0, head)),
    ...tagged("del", old.slice(head, old.length - tail)),
    ...tagged("ins", now.slice(head, now.length - tail)),
    ...tagged("span", old.slice(old.length - tail)),
  ], pattern);
}

function textBlock(text, form, pattern) {
  const lines = form === "patch" ? linesIn(text) : [];
  if (!lines.length || lines.length > MOST_COLOURED_LINES) return element("pre", form, highlighted(text, pattern));
  return colouredLines("patch", lines.map((line) => [{ "+": "ins", "-": "del" }[line[0]] ?? "span", line]), pattern);
}

const absent = () => element("span", "absent", "not in the file");

/** A heading and a block for each `[name, text, form]`. */
function textBlocks(texts, pattern) {
  return texts.flatMap(([name, text, form], at) => {
    if (form === "new" && texts[at - 1]?.[2] === "old") return [];
    if (form === "old" && texts[at + 1]?.[2] === "new") {
      return [element("h4", "", name.replace(/old_string$/, "change")), difference(text, texts[at + 1][1], pattern)];
    }
    if (text) return [element("h4", "", name), textBlock(text, form, pattern)];
    return [element("h4", "", name, text === null ? absent() : element("span", "empty", "no text"))];
  });
}
