// Searching an artifact on the server.

import { current, note } from "./address.js";
import { getJSON, pagePath } from "./api.js";
import { element } from "./dom.js";
import { count } from "./format.js";
import { pagedList } from "./list.js";

export function matchLine({ line, before, match, after }) {
  const text = element("code", {}, before, element("mark", {}, match), after);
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

export function searchBox(id, jump) {
  const view = current();
  const text = element("input", { type: "search", value: view.find ?? "", placeholder: "Search this artifact", ariaLabel: "Search this artifact" });
  const options = searchOptions(view, (changes) => (note(changes), search()));
  const form = element("form", { className: "bar search" }, text, ...options.labels);
  const [list, status, heading] = [element("ul"), element("div", { className: "status" }), element("p", { className: "total", ariaLive: "polite" })];
  const results = element("div", { className: "matches scroll", hidden: true, tabIndex: -1 }, heading, list, status);
  let asked; // as it was when the search began, whatever has been typed since

  const matches = pagedList({
    list,
    status,
    title: "Cannot search",
    async fetchPage(offset) {
      const page = await getJSON(pagePath(id, "matches"), { ...asked, offset });
      if (!offset) heading.textContent = count(page.total, "match", "matches");
      return { items: page.matches, next_cursor: page.next_offset };
    },
    render: (match) => Object.assign(matchLine(match), { onclick: (event) => (event.preventDefault(), jump(match)) }),
    ending: () => null,
  });

  function search() {
    asked = { q: text.value, ...options.fields() };
    results.hidden = !text.value;
    heading.textContent = "";
    if (text.value) matches.load();
  }
  form.onsubmit = (event) => {
    event.preventDefault();
    note({ find: text.value });
    search();
  };
  text.oninput = () => text.value || form.requestSubmit();
  search();
  return [form, results];
}
