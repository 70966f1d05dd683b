// The scopes, and the artifacts of the one that is chosen.

import { again, choosing, current, follow, go, note, opening } from "./address.js";
import { getJSON, pagePath } from "./api.js";
import { button, element, notice } from "./dom.js";
import { age, count, scopeLabel, shortId, size } from "./format.js";
import { pagedList } from "./list.js";

const byId = (id) => document.getElementById(id);
const [filter, sort, rowList] = ["filter", "sort", "rows"].map(byId);
const cell = (className, text, title = "") => element("span", { className, title }, text);
const muted = (text) => element("p", { className: "muted" }, text);
const LARGEST_THUMBNAIL = 4_000_000;
let isEmpty = false;

function link(key, changes, ...cells) {
  const node = follow(element("a", { className: "row" }, ...cells), changes);
  node.dataset.key = key;
  return node;
}

function scopeRow(found) {
  const cleared = choosing({});
  if (!found) return link("", cleared, cell("name", "All artifacts"));
  const place = found.scope ? { scope: found.scope } : { key: found.scope_key };
  return link(
    found.scope || found.scope_key,
    { ...cleared, ...place },
    cell("name", scopeLabel(found), scopeLabel(found)),
    cell("detail", `${size(found.size_bytes)} · ${age(found.last_used_at)}`, count(found.count, "artifact")),
  );
}

// A copy or a fork stores an artifact long after it was created.
function ages({ created_at: created, modified_at: stored }) {
  const isCopy = Date.parse(stored) - Date.parse(created) > 60_000;
  return isCopy ? `created ${age(created)}, copied ${age(stored)}` : `stored ${age(stored)}`;
}

export function artifactRow(entry) {
  const { artifact_id: id, kind, error } = entry;
  const thumbnail = kind === "image" && entry.size_bytes <= LARGEST_THUMBNAIL;
  const scope = !current().scope && scopeLabel(entry);
  return link(
    id,
    opening({ id }),
    element(
      "span",
      { className: "name" },
      cell(error ? "kind bad" : "kind", error ? "unreadable" : kind),
      entry.file && cell("file", entry.file),
      entry.tool,
    ),
    cell("detail", [!error && size(entry.size_bytes), entry.modified_at && ages(entry)].filter(Boolean).join(" · "), entry.modified_at),
    thumbnail
      ? element("img", { loading: "lazy", alt: "Thumbnail", src: pagePath(id, "image") })
      : cell("first", error ?? (entry.first_line || entry.media_type)),
    element("span", { className: "where" }, scope && cell("scope", scope), cell("id", shortId(id), id)),
  );
}

// A name's row leads to its latest version, beside which the others are offered.
function nameRow(entry) {
  return link(
    `name ${entry.name}`,
    opening({ id: entry.artifact_id, name: entry.name, version: String(entry.version) }),
    element("span", { className: "name" }, cell("kind", "name"), cell("file", entry.name, entry.name)),
    cell("detail", `${size(entry.size_bytes)} · saved ${age(entry.created_at)}`, entry.created_at),
    cell("first", `${count(entry.version + 1, "version")} · ${entry.media_type}`),
  );
}

const scopes = pagedList({
  list: byId("scopes"),
  status: byId("scope-status"),
  title: "Cannot list the scopes",
  async fetchPage(cursor) {
    const page = await getJSON("api/scopes", { q: filter.value, cursor, limit: 50 });
    return { ...page, items: cursor || filter.value ? page.scopes : [null, ...page.scopes] };
  },
  render: scopeRow,
  ending: (shown) => !shown && muted("No scope's name holds that."),
});

let namesToPlace = [];
let hidden = 0;

// The page's rows, with the names that belong among them in its order.
function withNames(page, bySize) {
  const rank = (entry) => (entry.problem ? Infinity : bySize ? (entry.size_bytes ?? 0) : Date.parse(entry.modified_at ?? entry.created_at));
  const least = page.next_cursor && page.total !== null ? Math.min(...page.artifacts.map(rank)) : -Infinity;
  const placed = namesToPlace.filter((entry) => rank(entry) >= least);
  namesToPlace = namesToPlace.filter((entry) => rank(entry) < least);
  const items = [...placed, ...page.artifacts];
  return placed.length && page.total !== null ? items.sort((one, other) => rank(other) - rank(one)) : items;
}

const artifacts = pagedList({
  list: rowList,
  status: byId("list-status"),
  title: "Cannot list the store",
  async fetchPage(cursor) {
    const { scope, key, sort, pieces } = current();
    const unreadable = (error) => ({ versions: [{ problem: error.message }] });
    const [page, names] = await Promise.all([
      getJSON("page/rows", { scope, key, sort, pieces, cursor }),
      !cursor && getJSON("page/names", { scope, key }).catch(unreadable),
    ]);
    if (names) [namesToPlace, hidden] = [names.versions, 0];
    hidden += page.hidden;
    return { ...page, items: withNames(page, sort === "size") };
  },
  render(entry) {
    if (entry.problem) return link("names", {}, cell("kind bad", "names"), cell("first", entry.problem, entry.problem));
    return "version" in entry ? nameRow(entry) : artifactRow(entry);
  },
  onGrowth: (rows) => note({ rows }),
  async ending(shown, page) {
    isEmpty = !shown && !hidden;
    sort.disabled = page.total === null;
    sort.value = sort.disabled ? "none" : (current().sort ?? "");
    const { pieces } = current();
    const label = pieces ? "Hide blocks and parts" : `Show ${hidden.toLocaleString()}${page.next_cursor ? " or more" : ""} blocks and parts`;
    const toggle = (pieces || hidden > 0) && button(label, () => go({ pieces: !pieces, rows: null }));
    if (sort.disabled) return element("div", {}, muted("This store is too large to sort. Choose a scope."), toggle);
    if (!isEmpty) return element("div", {}, muted(count(page.total, "artifact")), toggle);
    if (current().scope || current().key) return notice("Nothing in this scope", "It may have been cleared.");
    const { store } = await getJSON("api/health");
    return notice("This store is empty", `Nothing is stored at ${store}. If that is a surprise, check --store.`);
  },
});

let shown = {};

export function showNavigation(view) {
  const changed = (...names) => !shown.once || names.some((name) => view[name] !== shown[name]);
  filter.value = view.q ?? "";
  if (!sort.disabled) sort.value = view.sort ?? "";
  Object.assign(byId("grep").elements.text, { value: view.grep ?? "", placeholder: `Search ${view.scope || view.key ? "this scope" : "the whole store"}` });
  byId("shown").textContent = view.scope ?? (view.key ? `key ${view.key}` : "All artifacts");
  scopes.mark(view.scope ?? view.key ?? "");
  artifacts.mark(view.name ? `name ${view.name}` : view.id);
  if (changed("q")) scopes.load();
  if (changed("scope", "key", "sort", "pieces")) artifacts.load({ least: Number(view.rows) || 1 });
  shown = { ...view, once: true };
}

function refresh(quiet) {
  scopes.load({ quiet });
  artifacts.load({ quiet, least: rowList.children.length });
}

let typing;
filter.oninput = () => {
  note({ q: (shown.q = filter.value || undefined) });
  clearTimeout(typing);
  typing = setTimeout(() => scopes.load(), 150);
};
sort.onchange = () => go({ sort: sort.value, rows: null });
byId("refresh").onclick = () => (refresh(false), again());
setInterval(() => {
  if (!isEmpty || document.hidden) return;
  isEmpty = false; // until the answer says so again
  refresh(true);
}, 3000);
