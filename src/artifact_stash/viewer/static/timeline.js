// A conversation in a pane that scrolls. It opens at the latest message, and draws more as either end comes near.

import { note } from "./address.js";
import { element, failure, waiting } from "./dom.js";
import { messageIn } from "./messages.js";
import { refIn } from "./refs.js";
import { later, newConversation, valueNode } from "./state.js";

const BATCH = 30;

// Returns the node of one of a history's entries. `options` are those of `conversation`.
export function entryNode(entry, options) {
  const { value, refs, problem, title } = entry;
  const draw = newConversation(options);
  if (problem) return element("div", {}, failure("Messages are missing here", problem), draw.links(refs));
  if (refIn(value) && !options.isUnfolded) {
    return later(refIn(value), (loaded) => entryNode({ value: loaded, refs: [refIn(value)], title }, options));
  }
  const heading = title && element("h3", { className: "pending" }, title);
  const message = messageIn(value);
  if (message) return element("div", {}, heading, draw.message(message, refs));
  const shown = options.isUnfolded ? draw.value(value) : valueNode(value, 0);
  return element("div", {}, heading, element("article", {}, shown, draw.links(refs)));
}

// Returns the `view`, and `show`, which moves it to an entry.
export function timeline(history) {
  const list = element("div");
  const older = element("div", { className: "edge" });
  const newer = element("div", { className: "edge" });
  const content = element("div", {}, older, list, newer);
  const properties = { className: "tree state timeline", tabIndex: 0, role: "region", ariaLabel: "Conversation" };
  const view = element("div", properties, content);

  let drawn = { from: 0, to: 0 }; // the entries on the page, counted from the latest
  let keepInPlace = null; // holds the view still while pictures and parts load, until the reader moves it
  let kept = { top: 0, height: 0 };

  function nodeAt(index, node = entryNode(history.entries[index], { callNames: history.callNames })) {
    const holder = element("div", { className: "entry" }, node);
    holder.dataset.index = index;
    return holder;
  }

  function nodesBetween(from, to) {
    return Array.from({ length: to - from }, (_, offset) => nodeAt(to - 1 - offset));
  }

  function settle() {
    keepInPlace?.();
    kept = { top: view.scrollTop, height: view.scrollHeight };
  }

  const hasOlder = () => drawn.to < history.entries.length || !history.isWhole;

  // Says what lies beyond each end, and has the observer report again on one that is still near.
  function watchEdges() {
    const atStart = drawn.to ? "The start of the conversation" : "It has no messages.";
    const words = hasOlder() ? "Older messages load as you scroll." : atStart;
    older.replaceChildren(element("p", { className: "muted" }, words));
    edges.disconnect();
    if (hasOlder()) edges.observe(older);
    if (drawn.from > 0) edges.observe(newer);
  }

  async function addOlder() {
    const range = drawn;
    if (range.isLoading) return;
    range.isLoading = true;
    older.replaceChildren(waiting());
    try {
      await history.reach(range.to + BATCH);
    } catch (error) {
      if (range === drawn) older.replaceChildren(failure("Cannot load older messages", error, addOlder));
      return;
    } finally {
      range.isLoading = false;
    }
    if (range !== drawn) return;
    const anchor = list.firstChild;
    const before = anchor.getBoundingClientRect().top;
    const to = Math.min(range.to + BATCH, history.entries.length);
    list.prepend(...nodesBetween(range.to, to));
    range.to = to;
    watchEdges();
    view.scrollTop += anchor.getBoundingClientRect().top - before;
    settle();
  }

  function addNewer() {
    const from = Math.max(0, drawn.from - BATCH);
    list.append(...nodesBetween(from, drawn.from));
    drawn.from = from;
    watchEdges();
  }

  function onEdges(changes) {
    for (const { target, isIntersecting } of changes) {
      if (isIntersecting && target === older) addOlder();
      if (isIntersecting && target === newer) addNewer();
    }
  }

  // Shows an entry, or the end for 0 and the start for Infinity.
  // `node` is drawn in the entry's place, and `spot` is what to bring into view in that.
  async function show(wanted, { node, spot } = {}) {
    await history.reach(wanted + BATCH);
    const total = history.entries.length;
    const index = Math.max(0, Math.min(wanted, total - 1));
    drawn = { from: Math.max(0, index - BATCH / 2), to: Math.min(total, index + BATCH) };
    list.replaceChildren(...nodesBetween(drawn.from, drawn.to));
    const target = list.children[drawn.to - 1 - index];
    if (node) target.replaceChildren(node);
    keepInPlace = () => {
      const { top, height } = view.getBoundingClientRect();
      if (spot) view.scrollTop += spot.getBoundingClientRect().top - top - height / 3;
      else if (wanted && target) view.scrollTop += target.getBoundingClientRect().top - top;
      else view.scrollTop = view.scrollHeight;
    };
    watchEdges();
    settle();
  }

  // Puts the topmost message in the address, so that Back from an artifact returns to it.
  function notePlace() {
    const top = view.getBoundingClientRect().top;
    const isAtEnd = !drawn.from && view.scrollHeight - view.scrollTop - view.clientHeight < 5;
    const first = [...list.children].find((node) => node.getBoundingClientRect().bottom > top + 5);
    if (view.isConnected && first) note({ at: isAtEnd ? null : first.dataset.index });
  }

  // Tab would otherwise leave the reader's place for the oldest message that is drawn.
  function focusFirstInView(event) {
    const top = view.getBoundingClientRect().top;
    const isInView = (node) => node.checkVisibility() && node.getBoundingClientRect().top >= top;
    const first = [...list.querySelectorAll("a, button, summary")].find(isInView);
    if (!first) return;
    event.preventDefault();
    first.focus();
  }

  // Home and End go to the ends of the conversation, and not of what happens to be drawn.
  async function onKey(event) {
    keepInPlace = null;
    if (event.target !== view) return;
    if (event.key === "Tab" && !event.shiftKey) return focusFirstInView(event);
    if (event.key !== "Home" && event.key !== "End") return;
    event.preventDefault();
    if (event.key === "Home") older.replaceChildren(waiting());
    try {
      await show(event.key === "Home" ? Infinity : 0);
      notePlace();
    } catch (error) {
      older.replaceChildren(failure("Cannot load older messages", error, addOlder));
      view.scrollTop = 0;
    }
  }

  const edges = new IntersectionObserver(onEdges, { root: view, rootMargin: "600px" });
  const sizes = new ResizeObserver(settle);
  sizes.observe(content);
  sizes.observe(view);
  view.addEventListener("keydown", onKey);
  for (const name of ["pointerdown", "wheel"]) view.addEventListener(name, () => (keepInPlace = null), { passive: true });
  view.addEventListener("scroll", () => {
    // The browser scrolls by itself when the content's height changes.
    const isByReader = view.scrollHeight === kept.height && Math.abs(view.scrollTop - kept.top) > 1;
    if (isByReader) keepInPlace = null;
  });
  view.addEventListener("scrollend", () => keepInPlace || notePlace());
  return { view, show };
}
