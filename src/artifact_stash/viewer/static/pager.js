// Text of any size. It reads on as you scroll, and holds only a few pages at once.

import { current, note } from "./address.js";
import { getJSON, pagePath } from "./api.js";
import { button, element } from "./dom.js";
import { lineNodes } from "./lines.js";
import { MARK, UNMARK } from "./terminal.js";

const MOST_PAGES = 6;
const NEAR = 800;

// The server counts characters, where JavaScript counts the halves of some.
function withMark({ text, offset }, match) {
  const letters = [...text];
  const [start, end] = match ? [match.offset - offset, match.offset - offset + match.length] : [0, 0];
  if (end <= 0 || start >= letters.length) return text;
  return [letters.slice(0, Math.max(0, start)), MARK, letters.slice(Math.max(0, start), end), UNMARK, letters.slice(end)].flat().join("");
}

export function pager(id, isDiff, failed) {
  const view = element("div", { className: "lines", tabIndex: 0, role: "region", ariaLabel: "Lines" });
  const label = element("span", { ariaLive: "polite" });
  let pages = [];
  let total;
  let match;
  let queue = Promise.resolve();
  // One move at a time, each from where the last ended, so that no press is dropped.
  const inTurn = (move) => (queue = queue.then(move).then(describe).catch(failed));

  async function read(where) {
    const page = await getJSON(pagePath(id, "text"), where);
    total = page.total_lines ?? total;
    return { ...page, rows: lineNodes(withMark(page, match), page.line, isDiff) };
  }

  const top = (row) => row.getBoundingClientRect().top - view.getBoundingClientRect().top;
  const topPage = () => pages.findLast((page) => top(page.rows[0]) <= 1) ?? pages[0];

  function describe() {
    const last = pages.at(-1);
    const [from, to] = [pages[0].line, Number(last.rows.at(-1).dataset.line)];
    view.style.setProperty("--digits", `${`${to}`.length}ch`);
    const of = last.next_offset ? `${total ? ` of ${total.toLocaleString()}` : ""}. Scroll for more` : ", the end";
    const [start, end] = [pages[0].offset, last.next_offset ?? last.offset + [...last.text].length];
    const isPartial = from === to && (start || last.next_offset);
    const within = `Line ${from.toLocaleString()}: characters ${start.toLocaleString()} to ${end.toLocaleString()} of the text`;
    label.textContent = isPartial ? `${within}${last.next_offset ? "" : of}` : `Lines ${from.toLocaleString()} to ${to.toLocaleString()}${of}`;
  }

  async function show(where, line, marked, found) {
    match = found;
    const page = await read(where);
    pages = [page];
    view.replaceChildren(...page.rows);
    const row = page.rows[line - page.line] ?? page.rows[0];
    if (marked) row.classList.add("chosen");
    if (page.offset && (marked || where.before)) await extend(-1);
    describe();
    view.scrollTop += where.before === "end" ? view.scrollHeight : top(row.querySelector("mark") ?? row) - (marked ? view.clientHeight / 3 : 0);
    if (view.isConnected) note({ at: page.offset || null, line: line > 1 ? line : null, match: match && `${match.offset}-${match.length}` });
    return page;
  }

  async function extend(direction) {
    const edge = direction > 0 ? pages.at(-1).next_offset : pages[0].offset;
    if (!edge) return;
    const page = await read(direction > 0 ? { offset: edge } : { before: edge });
    const anchor = topPage().rows[0];
    const before = top(anchor);
    direction > 0 ? (pages.push(page), view.append(...page.rows)) : (pages.unshift(page), view.prepend(...page.rows));
    if (pages.length > MOST_PAGES) (direction > 0 ? pages.shift() : pages.pop()).rows.forEach((row) => row.remove());
    if (anchor.isConnected) view.scrollTop += top(anchor) - before;
  }

  let scrolling;
  view.onscroll = () => {
    clearTimeout(scrolling);
    scrolling = setTimeout(() => inTurn(async () => {
      if (!view.isConnected) return;
      const page = topPage();
      const line = Number((page.rows.find((row) => top(row) > -2) ?? page.rows.at(-1)).dataset.line);
      const mark = view.querySelector("mark");
      if (!mark || top(mark) < 0 || top(mark) > view.clientHeight) note({ at: page.offset || null, line: line > 1 ? line : null, match: null });
      if (view.scrollHeight - view.scrollTop - view.clientHeight < NEAR) await extend(1);
      else if (view.scrollTop < NEAR && here !== page) await extend(-1);
    }), 80);
  };
  // At the very top, no scroll event comes to ask for the page before.
  const onWheel = (event) => event.deltaY < 0 && !view.scrollTop && inTurn(() => view.scrollTop || extend(-1));
  view.addEventListener("wheel", onWheel, { passive: true });

  let here;
  const moves = {
    Start: () => ({ offset: 0 }),
    Previous: (page) => page.offset && { before: page.offset },
    Next: (page) => page.next_offset && { offset: page.next_offset },
    End: () => ({ before: "end" }),
  };
  const buttons = Object.entries(moves).map(([name, move]) =>
    button(name, () => inTurn(async () => {
      const where = move(topPage());
      if (where) here = await show(where);
    })),
  );
  async function reach(found) {
    const isMatch = "offset" in found;
    here = await show({ line: found.line }, found.line, true, isMatch ? found : null);
    // A match may lie far into a line that is longer than a page.
    if (isMatch && found.offset + found.length > (here.next_offset ?? Infinity)) here = await show({ offset: found.offset - 200 }, found.line, true, found);
  }
  const jump = (found) => inTurn(() => reach(found));
  const number = element("input", { type: "number", min: 1, placeholder: "Line", ariaLabel: "Go to line" });
  const form = element("form", { className: "goto" }, number);
  form.onsubmit = (event) => {
    event.preventDefault();
    inTurn(async () => (total ??= (await read({ line: -1 })).total_lines)).then(() => number.value && jump({ line: Math.min(Number(number.value), total) }));
  };

  function start() {
    const { at, line, match: place } = current();
    const [offset, length] = place?.split("-").map(Number) ?? [];
    return inTurn(async () => {
      if (place) await reach({ line: Number(line ?? 1), offset, length });
      else here = await show(at ? { offset: at } : line > 1 ? { line } : {}, Number(line));
      if (!here.offset && !here.next_offset) buttons.forEach((node) => node.remove());
    });
  }
  return { view, label, controls: [form, ...buttons], start, jump };
}
