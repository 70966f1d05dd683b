// JSON as a tree. It reads the source's own tokens, because parsed values would round large
// numbers and drop repeated keys.

import { element, inBatches } from "./dom.js";
import { count, shortId, size } from "./format.js";
import { foldedText, link } from "./prose.js";

const TOKEN = /("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|[{}[\]]|[^\s{}[\],]+/g;
const LONGEST_SHOWN = 3000;

export function isValid(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

// The values of JSON or JSON Lines, or null for any other text.
export function parse(text) {
  if (!isValid(text) && !text.split("\n").every((line) => !line.trim() || isValid(line))) return null;
  const open = [{ children: [] }];
  let key;
  for (const [token, string, isKey] of text.matchAll(TOKEN)) {
    if (isKey) key = JSON.parse(string);
    else if (token === "}" || token === "]") open.pop();
    else {
      const value = string ? { string } : "{[".includes(token) ? { bracket: token, children: [] } : { literal: token };
      open.at(-1).children.push(Object.assign(value, { key }));
      if (value.bracket) open.push(value);
      key = undefined;
    }
  }
  return open[0].children;
}

export function tree(values) {
  const root = values.length === 1 ? values[0] : { bracket: "[", children: values };
  const view = element("div", { className: "tree", tabIndex: 0, role: "region", ariaLabel: "JSON" });
  view.append(branch(root, null, { rows: 150 }));
  return view;
}

const field = (value, name) => value?.children?.find((child) => child.key === name);

// Branches start open for as long as the budget of rows lasts.
function branch(value, name, budget) {
  const key = name !== null && element("span", { className: "key" }, `${name === "" ? '""' : name}: `);
  if (!value.children?.length) {
    const empty = value.bracket === "{" ? "{}" : "[]";
    const shown = value.string ? foldedText(JSON.parse(value.string) || '""', "string", LONGEST_SHOWN) : element("span", { className: "literal" }, value.literal ?? empty);
    return element("div", {}, key, shown);
  }
  const ref = field(value, "artifact_ref");
  const id = field(ref, "artifact_id")?.string?.slice(1, -1);
  const bytes = Number(field(ref, "size_bytes")?.literal ?? 0);
  const note = element("span", { className: "muted" }, count(value.children.length, value.bracket === "{" ? "key" : "item"));
  const summary = element("summary", {}, key, id ? link(id, `artifact ${shortId(id)}, ${size(bytes)}`) : note);
  const details = element("details", {}, summary);
  const fill = (within) => inBatches(details, value.children, (child, index) => branch(child, child.key ?? index, within));
  if (!id && budget.rows > 0) {
    budget.rows -= Math.min(value.children.length, 20) + 1;
    details.open = true;
    fill(budget);
  } else {
    details.addEventListener("toggle", () => fill({ rows: 40 }), { once: true });
  }
  return details;
}
