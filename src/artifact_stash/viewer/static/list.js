// A list that loads a page at a time, and is one stop for the Tab key.

import { button, element, failure, waiting } from "./dom.js";

// `fetchPage(cursor)` gives `items` and `next_cursor`, and `render(item)` gives a link. `ending(count, page)`
// gives what stands below the list. `onGrowth(count)` follows Load more, and `onLoad()` every load.
export function pagedList({ list, status, title, fetchPage, render, ending, onGrowth, onLoad }) {
  let latest = 0;
  let chosen;
  const links = () => [...list.querySelectorAll("a")];
  const linkOf = (key) => links().find((link) => link.dataset.key === key);
  const listItem = (item) => element("li", {}, render(item));

  // Loads until it has `least` items. With `keep`, what is shown stays until then, and so do the place and
  // the focus. A `quiet` load also does not say that it is loading.
  async function load({ cursor, least = 1, quiet, keep = quiet } = {}) {
    const ticket = ++latest;
    const again = () => load({ cursor, least });
    const hadFocus = status.contains(document.activeElement);
    const place = list.parentElement?.scrollTop;
    if (!quiet) status.replaceChildren(waiting(again));
    if (!keep && !cursor) list.replaceChildren();
    const added = [];
    let page = { next_cursor: cursor };
    try {
      do {
        page = await fetchPage(page.next_cursor);
        if (ticket !== latest) return;
        added.push(...page.items.map(listItem));
      } while (page.next_cursor && added.length < least);
      const more = page.next_cursor && button("Load more", () => load({ cursor: page.next_cursor }));
      const last = await ending(added.length + (cursor ? list.children.length : 0), page);
      if (ticket !== latest) return;
      status.replaceChildren(...[more, last].filter(Boolean));
    } catch (error) {
      if (ticket === latest) status.replaceChildren(failure(title, error, again));
      return;
    }
    if (cursor) append(added);
    else replace(added);
    mark(chosen, !cursor && !keep);
    if (keep && !quiet) list.parentElement.scrollTop = place;
    if (hadFocus) added[0]?.firstChild.focus();
    onLoad?.();
  }

  // Adds a page. An item that was pinned gives way to the same item in its proper place.
  function append(items) {
    const keys = new Set(items.map((item) => item.firstChild.dataset.key));
    for (const pinned of list.querySelectorAll(".pinned")) {
      if (keys.has(pinned.firstChild.dataset.key)) pinned.remove();
    }
    list.append(...items);
    onGrowth?.(list.children.length);
  }

  function replace(items) {
    const focusedKey = list.contains(document.activeElement) ? document.activeElement.dataset.key : undefined;
    list.replaceChildren(...items);
    if (focusedKey !== undefined) linkOf(focusedKey)?.focus({ preventScroll: true });
  }

  // Shows an item that the loaded pages lack, below the first.
  function pin(item) {
    list.querySelector(".pinned")?.remove();
    list.firstChild.after(Object.assign(listItem(item), { className: "pinned" }));
    mark(chosen, true);
  }

  // Marks the item that has this key as the current one. With `reveal`, it scrolls to it.
  function mark(key, reveal) {
    chosen = key;
    const found = key === undefined ? undefined : linkOf(key);
    for (const link of links()) link.ariaCurrent = link === found ? "page" : null;
    stopAt(found ?? list.querySelector("a"));
    if (!reveal || !found) return;
    const pane = list.parentElement;
    const [row, frame] = [found.getBoundingClientRect(), pane.getBoundingClientRect()];
    if (row.top < frame.top || row.bottom > frame.bottom) pane.scrollTop += row.top - frame.top - 60;
  }

  function stopAt(stop) {
    for (const link of links()) link.tabIndex = link === stop ? 0 : -1;
  }

  list.addEventListener("focusin", (event) => stopAt(event.target));
  list.onkeydown = (event) => {
    const item = event.target.closest("li");
    const moves = {
      ArrowDown: item.nextSibling,
      ArrowUp: item.previousSibling,
      Home: list.firstChild,
      End: list.lastChild,
    };
    if (!(event.key in moves)) return;
    event.preventDefault();
    moves[event.key]?.firstChild.focus();
  };
  return { load, mark, pin, has: (key) => Boolean(linkOf(key)) };
}
