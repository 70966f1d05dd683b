// Searching an artifact on the server.

import { current, note } from "./address.js";
import { getJSON, pagePath } from "./api.js";
import { element } from "./dom.js";
import { count } from "./format.js";
import { pagedList } from "./list.js";
import { visible } from "./terminal.js";

// The pages and the place of the latest search, to which Back or another view returns. An artifact never changes.
let latest = {};

export function matchLine({ line, before, match, after }) {
  const text = element("code", {}, visible(before), element("mark", {}, visible(match)), visible(after.replace(/\r$/, "")));
  return element("a", { href: "#" }, element("span", {}, line.toLocaleString()), text);
}

// The two checkboxes. `onChange` is given their fields for the address.
export function searchOptions(view, onChange) {
  const onchange = () => onChange({ regex: regex.checked, case: exactCase.checked });
  const box = (on, ariaLabel) => element("input", { type: "checkbox", checked: Boolean(on), ariaLabel, onchange });
  const [regex, exactCase] = [box(view.regex, "Pattern"), box(view.case, "Match case")];
  return {
    labels: [regex, exactCase].map((input) => element("label", {}, input, ` ${input.ariaLabel}`)),
    fields: () => ({ regex: regex.checked, ignore_case: !exactCase.checked }),
  };
}

// Says how many matches the whole artifact has. The list has an entry for a line, and not for each match in it.
function totalOf({ total, lines }) {
  const matches = count(total, "match", "matches");
  return lines === total ? matches : `${matches} in ${count(lines, "line")}`;
}

// Returns the form and the list of matches. `jump` is given the match that is chosen.
export function searchBox(id, jump) {
  const view = current();
  const label = "Search this artifact";
  const text = element("input", { type: "search", value: view.find ?? "", placeholder: label, ariaLabel: label });
  const options = searchOptions(view, (changes) => {
    note(changes);
    form.requestSubmit();
  });
  const form = element("form", { className: "bar search" }, text, ...options.labels);
  const list = element("ul");
  const status = element("div", { className: "status" });
  const heading = element("p", { className: "total", ariaLive: "polite" });
  const results = element("div", { className: "matches scroll", hidden: true, tabIndex: -1 }, heading, list, status);
  let search; // as it was when it began, whatever has been typed since

  async function fetchPage(offset) {
    const own = search;
    const page = own.pages.get(offset) ?? (await getJSON(pagePath(id, "matches"), { ...own.fields, offset }));
    own.pages.set(offset, page);
    if (!offset && own === search) heading.textContent = totalOf(page);
    return { items: page.matches, next_cursor: page.next_offset };
  }

  function render(match) {
    const link = matchLine(match);
    link.dataset.key = `${match.offset}-${match.length}`;
    link.onclick = (event) => {
      event.preventDefault();
      search.chosen = link.dataset.key;
      matches.mark(search.chosen);
      jump(match);
    };
    return link;
  }

  const matches = pagedList({ list, status, title: "Cannot search", fetchPage, render, ending: () => null });

  async function start() {
    results.hidden = !text.value;
    heading.textContent = "";
    if (!text.value) return;
    const fields = { q: text.value, ...options.fields() };
    const key = JSON.stringify([id, fields]);
    if (latest.key !== key) latest = { key, fields, pages: new Map(), scrollTop: 0 };
    search = latest;
    const { pages, scrollTop } = search;
    const loaded = [...pages.values()].reduce((sum, page) => sum + page.matches.length, 0);
    await matches.load({ least: Math.max(1, loaded) });
    matches.mark(current().match ?? search.chosen);
    results.scrollTop = scrollTop;
  }

  form.onsubmit = (event) => {
    event.preventDefault();
    note({ find: text.value });
    start();
  };
  text.oninput = () => text.value || form.requestSubmit();
  results.onscroll = () => {
    if (results.isConnected && list.firstChild) search.scrollTop = results.scrollTop;
  };
  start();
  return [form, results];
}
