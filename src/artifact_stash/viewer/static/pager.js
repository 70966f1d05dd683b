// Text of any size. It reads on as you scroll, and holds only a few pages at once.

import { current, note } from "./address.js";
import { getJSON, pagePath } from "./api.js";
import { button, element } from "./dom.js";
import { count } from "./format.js";
import { lineNodes } from "./lines.js";

const MOST_PAGES = 6;
const MOST_PAGES_TO_FILL = 40; // a page of a progress bar takes up one row
const NEAR = 800;

// Returns where a match lies in a page's text. The server counts characters, and JavaScript the halves of some.
function spanOf(match, { text, offset }) {
  if (!match) return undefined;
  const letters = [...text];
  const index = (place) => letters.slice(0, Math.max(0, place - offset)).join("").length;
  return [index(match.offset), index(match.offset + match.length)];
}

// `options` are those of `lineNodes`. `showAll` leads to the view that hides no character.
export function pager(id, options, failed, showAll) {
  const view = element("div", { className: "lines", tabIndex: 0, role: "region", ariaLabel: "Lines" });
  const label = element("span", { ariaLive: "polite" });
  const hiddenLabel = element("span");
  const showAllButton = button("Show every character", showAll);
  const hidden = element("div", { className: "bar left-out", hidden: true }, hiddenLabel, showAllButton);
  let pages = [];
  let here; // the page that was last asked for
  let total;
  let match;
  let queue = Promise.resolve();

  // Makes one move at a time, each from where the last ended, so that no press is dropped.
  function inTurn(move) {
    queue = queue.then(move).then(describe).catch(failed);
    return queue;
  }

  async function read(where) {
    const page = await getJSON(pagePath(id, "text"), where);
    total = page.total_lines ?? total;
    return { ...page, rows: lineNodes(page.text, page.line, { ...options, mark: spanOf(match, page) }) };
  }

  const top = (row) => row.getBoundingClientRect().top - view.getBoundingClientRect().top;
  const topPage = () => pages.findLast((page) => top(page.rows[0]) <= 1) ?? pages[0];
  const roomBelow = () => view.scrollHeight - view.scrollTop - view.clientHeight;

  function describePlace() {
    const last = pages.at(-1);
    const [from, to] = [pages[0].line, Number(last.rows.at(-1).dataset.line)];
    view.style.setProperty("--digits", `${`${to}`.length}ch`);
    const [start, end] = [pages[0].offset, last.next_offset ?? last.offset + [...last.text].length];
    const ending = last.next_offset ? ". Scroll for more" : ", the end";
    if (from === to && (start || last.next_offset)) {
      const characters = `characters ${start.toLocaleString()} to ${end.toLocaleString()} of the text`;
      return `Line ${from.toLocaleString()}: ${characters}${ending}`;
    }
    const ofTotal = last.next_offset && total ? ` of ${total.toLocaleString()}` : "";
    return `Lines ${from.toLocaleString()} to ${to.toLocaleString()}${ofTotal}${ending}`;
  }

  // Says which lines are held, and what of them is not shown as it is stored.
  function describe() {
    label.textContent = describePlace();
    const hiding = new Set([...view.querySelectorAll("[data-hides]")].map((row) => row.dataset.line));
    const notes = [];
    if (hiding.size) notes.push(`Carriage returns or control codes hide something in ${count(hiding.size, "line")} here.`);
    if (pages.some((page) => page.text.includes("\ufffd"))) {
      notes.push("Each \ufffd may stand for bytes that are not text in this encoding. The download has them.");
    }
    hiddenLabel.textContent = notes.join(" ");
    hidden.hidden = !notes.length;
    showAllButton.hidden = !hiding.size;
  }

  // Shows the page at `where`, from a line of it. A chosen line is marked, and has some text above it.
  async function show(where, line, isChosen, found) {
    match = found;
    here = await read(where);
    pages = [here];
    view.replaceChildren(...here.rows);
    const row = here.rows[line - here.line] ?? here.rows[0];
    if (isChosen) row.classList.add("chosen");
    if (isChosen || where.before) await extend(-1);
    describe();
    const scrollToRow = () => {
      view.scrollTop += top(row.querySelector("mark") ?? row) - (isChosen ? view.clientHeight / 3 : 0);
    };
    if (where.before === "end") {
      view.scrollTop = view.scrollHeight;
    } else {
      scrollToRow();
      await fill();
      scrollToRow();
    }
    if (view.isConnected) {
      note({ at: here.offset || null, line: line > 1 ? line : null, match: match && `${match.offset}-${match.length}` });
    }
  }

  // Reads on until there is text to scroll to. A page can be a few short lines, if a very long one follows them.
  async function fill() {
    for (let added = 0; added < MOST_PAGES_TO_FILL; added++) {
      if (!view.isConnected || !pages.at(-1).next_offset || roomBelow() >= NEAR) return;
      await extend(1);
    }
  }

  // Adds the next page or the previous one, and drops one at the other end if that is far out of sight.
  async function extend(direction) {
    const edge = direction > 0 ? pages.at(-1).next_offset : pages[0].offset;
    if (!edge) return;
    const page = await read(direction > 0 ? { offset: edge } : { before: edge });
    const anchor = topPage().rows[0];
    const before = top(anchor);
    const drop = (dropped) => dropped.rows.forEach((row) => row.remove());
    if (direction > 0) {
      pages.push(page);
      view.append(...page.rows);
      if (pages.length > MOST_PAGES && top(pages[1].rows[0]) < -NEAR) drop(pages.shift());
    } else {
      pages.unshift(page);
      view.prepend(...page.rows);
      if (pages.length > MOST_PAGES && top(pages.at(-1).rows[0]) > view.clientHeight + NEAR) drop(pages.pop());
    }
    if (anchor.isConnected) view.scrollTop += top(anchor) - before;
  }

  // Keeps the place in the address, and reads on if an end is near.
  async function afterScrolling() {
    if (!view.isConnected) return;
    const page = topPage();
    const line = Number((page.rows.find((row) => top(row) > -2) ?? page.rows.at(-1)).dataset.line);
    const mark = view.querySelector("mark");
    const isMarkInSight = mark && top(mark) >= 0 && top(mark) <= view.clientHeight;
    if (!isMarkInSight) note({ at: page.offset || null, line: line > 1 ? line : null, match: null });
    if (roomBelow() < NEAR && pages.at(-1).next_offset) await fill();
    else if (view.scrollTop < NEAR && here !== page) await extend(-1);
  }

  let scrolling;
  view.onscroll = () => {
    clearTimeout(scrolling);
    scrolling = setTimeout(() => inTurn(afterScrolling), 80);
  };

  // At the very top or bottom, no scroll event comes to ask for more.
  function pushAgainstEdge(direction) {
    if (direction < 0 && !view.scrollTop) inTurn(() => view.scrollTop || extend(-1));
    if (direction > 0 && roomBelow() < 1) inTurn(fill);
  }
  view.addEventListener("wheel", (event) => pushAgainstEdge(event.deltaY), { passive: true });
  view.onkeydown = (event) => pushAgainstEdge({ ArrowUp: -1, PageUp: -1, ArrowDown: 1, PageDown: 1 }[event.key]);

  const moves = {
    Start: () => ({ offset: 0 }),
    Previous: (page) => page.offset && { before: page.offset },
    Next: (page) => page.next_offset && { offset: page.next_offset },
    End: () => ({ before: "end" }),
  };
  async function take(move) {
    const where = move(topPage());
    if (where) await show(where);
  }
  const buttons = Object.entries(moves).map(([name, move]) => button(name, () => inTurn(() => take(move))));

  async function reach(found) {
    const isMatch = "offset" in found;
    await show({ line: found.line }, found.line, true, isMatch ? found : null);
    // A match may lie far into a line that is longer than a page.
    if (isMatch && found.offset + found.length > (here.next_offset ?? Infinity)) {
      await show({ offset: Math.max(0, found.offset - 200) }, found.line, true, found);
    }
  }

  const number = element("input", { type: "number", min: 1, placeholder: "Line", ariaLabel: "Go to line" });
  const form = element("form", { className: "goto" }, number);
  form.onsubmit = (event) => {
    event.preventDefault();
    const line = Number(number.value);
    if (!line) return;
    inTurn(async () => {
      total ??= (await read({ line: -1 })).total_lines;
      await reach({ line: Math.min(line, total) });
    });
  };

  // Shows the place that the address names.
  function start() {
    const { at, line, match: place } = current();
    const [offset, length] = place?.split("-").map(Number) ?? [];
    return inTurn(async () => {
      if (place) await reach({ line: Number(line ?? 1), offset, length });
      else if (at) await show({ offset: at }, Number(line));
      else await show(line > 1 ? { line } : {}, Number(line));
      if (!here.offset && !here.next_offset) buttons.forEach((node) => node.remove());
    });
  }

  const bar = element("div", { className: "bar" }, label, form, ...buttons);
  return { view, bar, hidden, start, jump: (found) => inTurn(() => reach(found)) };
}
