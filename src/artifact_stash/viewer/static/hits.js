// What a search of many artifacts shows: the lines that match, and what it did not search.

import { follow, note, opening } from "./address.js";
import { element } from "./dom.js";
import { count, scopeLabel, shortId } from "./format.js";

// For each reason that the server gives: what is counted, and what is said of it.
const REMARKS = {
  damaged: ["damaged artifact", "not searched to the end"],
  slow: ["artifact", "not searched to the end, because the pattern took too long"],
  newer: ["artifact", "in a newer format, not searched"],
  gone: ["artifact", "listed but no longer there, not searched"],
  encrypted: ["encrypted folder", "not searched. To open one, add ?encryption_key_env=NAME to the store's URL"],
  binary: ["picture or binary artifact", "not searched", "pictures or binary artifacts"],
  undecoded: ["block or part", "too large to decode, so searched as the bytes are stored", "blocks and parts"],
};
const USUAL_REASONS = ["binary", "undecoded"];

// Returns an artifact's name with its versions, or else its tool.
function titleOf({ name, versions, tool }) {
  if (!name) return tool ?? "";
  return `${name}, ${versions.length > 1 ? "versions" : "version"} ${versions.join(", ")}`;
}

// Returns a link that opens an artifact, with the search still in the address. `place` is noted first, so
// that going back finds this link again.
function linkInto(about, view, place, fields, ...children) {
  const { id, name, versions, scope, scope_key: key } = about;
  const named = name && { name, version: String(versions.at(-1)), scope, key: scope ? null : key };
  const search = { grep: view.grep, regex: view.regex, case: view.case };
  const link = element("a", { onclick: () => note({ hit: place }) }, ...children);
  link.dataset.place = place;
  return follow(link, opening({ id, ...named, ...search, ...fields }));
}

// Returns a line's number and text. Of a line with carriage returns, it shows the stretch that matched.
function lineNodes({ line, before, match, after }) {
  const [rest, ...later] = after.split("\r");
  const text = element("code", {}, before.split("\r").at(-1), element("mark", {}, match), rest);
  if (later.some(Boolean)) text.append(element("em", { className: "overwritten" }, "(a carriage return overwrote this)"));
  return [element("span", {}, line.toLocaleString()), text];
}

// Returns the list item for an artifact that matches.
export function hitItem(hit, view) {
  const { id, matches } = hit;
  const asText = { view: "text" };
  const lines = `${hit.is_whole ? "" : "at least "}${count(hit.count, "line")}`;
  const title = [
    element("strong", {}, scopeLabel(hit) || "No scope"),
    ` ${titleOf(hit)} ${shortId(id)}`,
    element("span", { className: "note" }, ` ${lines}`),
  ];
  const item = element("li", {}, linkInto(hit, view, id, {}, ...title));
  for (const match of matches) {
    const fields = { ...asText, line: match.line, match: `${match.offset}-${match.length}` };
    item.append(linkInto(hit, view, `${id} ${match.line}`, fields, ...lineNodes(match)));
  }
  if (matches.length < hit.count) {
    const label = `Showing ${matches.length} of ${lines}. Open all of its matches`;
    const all = linkInto(hit, view, `${id} all`, { ...asText, find: view.grep }, label);
    all.className = "all";
    item.append(all);
  }
  return item;
}

// Returns a `node` that names what was not searched, by reason, and `add`, which takes an event into it.
export function remarkList(view) {
  const node = element("div", { className: "remarks scroll" });
  const groups = {};

  function newGroup(reason) {
    const [summary, list] = [element("summary"), element("ul")];
    node.append(element("details", { open: !USUAL_REASONS.includes(reason) }, summary, list));
    return { summary, list };
  }

  function item(remark) {
    if (!remark.id) return element("li", {}, remark.detail);
    const label = [scopeLabel(remark), titleOf(remark), shortId(remark.id)].filter(Boolean).join(" ");
    return element("li", {}, linkInto(remark, view, `${remark.id} remark`, {}, label), ` ${remark.detail}`);
  }

  function add({ remarks, remark }) {
    for (const [reason, number] of Object.entries(remarks)) {
      groups[reason] ??= newGroup(reason);
      const { summary, list } = groups[reason];
      if (remark?.reason === reason) list.append(item(remark));
      const [noun, said, plural] = REMARKS[reason];
      const listed = list.children.length;
      const cut = listed < number ? ` The first ${listed.toLocaleString()} are listed.` : "";
      summary.textContent = `${count(number, noun, plural)}: ${said}.${cut}`;
    }
  }
  return { node, add };
}
