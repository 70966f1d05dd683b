// The scopes, and the artifacts of the one that is chosen.

import { again, choosing, current, follow, go, note, opening } from "./address.js";
import { getJSON, pagePath } from "./api.js";
import { button, element, notice } from "./dom.js";
import { age, count, scopeLabel, shortId, size } from "./format.js";
import { forgetSearch } from "./grep.js";
import { pagedList } from "./list.js";
import { describeUsage, findScope } from "./scope.js";

const byId = (id) => document.getElementById(id);
const [filter, scopeSort, sort] = ["filter", "scope-sort", "sort"].map(byId);
const [scopeList, rowList] = ["scopes", "rows"].map(byId);
const cell = (className, text, title = "") => element("span", { className, title }, text);
const muted = (text) => element("p", { className: "muted" }, text);
const LARGEST_THUMBNAIL = 4_000_000;
let isEmpty = false;

function link(key, changes, ...cells) {
  const node = follow(element("a", { className: "row" }, ...cells), changes);
  node.dataset.key = key;
  return node;
}

// Returns the row of a scope, or for null that of the whole store.
function scopeRow(found) {
  if (!found) return link("", choosing({}), cell("name", "All artifacts"));
  const facts = [size(found.size_bytes), found.last_used_at && age(found.last_used_at)];
  return link(
    found.scope || found.scope_key,
    choosing(found.scope ? { scope: found.scope } : { key: found.scope_key }),
    cell("name", scopeLabel(found), scopeLabel(found)),
    cell("detail", facts.filter(Boolean).join(" · "), describeUsage(found)),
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
  const facts = [!error && size(entry.size_bytes), entry.modified_at && ages(entry)];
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
    cell("detail", facts.filter(Boolean).join(" · "), entry.modified_at),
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
  list: scopeList,
  status: byId("scope-status"),
  title: "Cannot list the scopes",
  async fetchPage(cursor) {
    const page = await getJSON("api/scopes", { q: filter.value, sort: scopeSort.value, cursor, limit: 50 });
    return { ...page, items: cursor || filter.value ? page.scopes : [null, ...page.scopes] };
  },
  render: scopeRow,
  ending(shown, { warning }) {
    if (warning) return element("p", { className: "bad", role: "alert" }, warning);
    return !shown && muted("No scope's name holds that.");
  },
  onLoad: pinChosenScope,
});

const chosenScope = (view) => view.scope ?? view.key ?? "";

// Keeps the chosen scope in the list, even if it belongs on a page that is not loaded.
async function pinChosenScope() {
  const view = current();
  const isMissing = () => scopes.has("") && !scopes.has(chosenScope(view));
  if (!isMissing()) return;
  const found = await findScope(view).catch(() => null); // the list of its artifacts reports a failure
  const isStillChosen = chosenScope(current()) === chosenScope(view);
  if (found && isStillChosen && isMissing() && !scopes.has(found.scope)) scopes.pin(found);
}

// What the pages of artifacts have brought so far.
let loaded = { namesToPlace: [], names: 0, artifacts: 0, hidden: 0 };

// Returns the page's rows, with the names that belong among them in its order.
function withNames(page, bySize) {
  function rank(entry) {
    if (entry.problem) return Infinity;
    return bySize ? (entry.size_bytes ?? 0) : Date.parse(entry.modified_at ?? entry.created_at);
  }
  const isSorted = page.total !== null;
  const least = page.next_cursor && isSorted ? Math.min(...page.artifacts.map(rank)) : -Infinity;
  const placed = loaded.namesToPlace.filter((entry) => rank(entry) >= least);
  loaded.namesToPlace = loaded.namesToPlace.filter((entry) => rank(entry) < least);
  loaded.names += placed.filter((entry) => !entry.problem).length;
  const items = [...placed, ...page.artifacts];
  return placed.length && isSorted ? items.sort((one, other) => rank(other) - rank(one)) : items;
}

// Says how many rows are shown, and of how many. Only a sidecar tells a block or a part, so those are
// counted as far as the list is loaded.
function describeRows({ total, next_cursor: hasMore }) {
  const { artifacts, names, hidden } = loaded;
  let shown = count(artifacts, "artifact");
  if (total === null && hasMore) shown += " of many";
  else if (total !== null && total !== artifacts) shown = `${artifacts.toLocaleString()} of ${count(total, "artifact")}`;
  const sentences = [`Showing ${shown}${names ? ` and ${count(names, "name")}` : ""}.`];
  if (hidden) {
    const pieces = count(hidden, "block or part is", "blocks and parts are");
    sentences.push(`${pieces} hidden${hasMore ? " so far" : ""}.`);
  }
  if (total === null) sentences.push("This store is large, so it is sorted only when you choose an order.");
  return sentences.join(" ");
}

function describeEncrypted({ encrypted }) {
  if (!encrypted) return null;
  const folders = count(encrypted, "encrypted folder is", "encrypted folders are");
  return muted(`${folders} not listed. To open one, add ?encryption_key_env=NAME to the store's URL.`);
}

// Returns the button that shows or hides blocks and parts, if there is a use for it.
function piecesButton() {
  const { pieces, sort } = current();
  if (sort === "size" || !(pieces || loaded.hidden)) return null;
  return button(`${pieces ? "Hide" : "Show"} blocks and parts`, () => go({ pieces: !pieces, rows: null }));
}

async function emptyNotice(page) {
  if (chosenScope(current())) return notice("No artifacts in this scope", "None were stored, or it was cleared.");
  if (page.encrypted) return notice("Nothing can be read without a key", describeEncrypted(page).textContent);
  const { store } = await getJSON("api/health");
  return notice("This store is empty", `Nothing is stored at ${store}. If that is a surprise, check --store.`);
}

let latestRequest = 0;

const artifacts = pagedList({
  list: rowList,
  status: byId("list-status"),
  title: "Cannot list the store",
  async fetchPage(cursor) {
    const ticket = ++latestRequest;
    const { scope, key, sort, pieces } = current();
    const unreadable = (error) => ({ versions: [{ problem: error.message }] });
    const [page, names] = await Promise.all([
      getJSON("page/rows", { scope, key, sort, pieces, cursor }),
      !cursor && getJSON("page/names", { scope, key }).catch(unreadable),
    ]);
    if (ticket !== latestRequest) return { items: [] }; // a late reply must not add to another list's counts
    if (names) loaded = { namesToPlace: names.versions, names: 0, artifacts: 0, hidden: 0 };
    loaded.artifacts += page.artifacts.length;
    loaded.hidden += page.hidden;
    return { ...page, items: withNames(page, sort === "size") };
  },
  render(entry) {
    const { problem } = entry;
    if (problem) return link("names", {}, cell("kind bad", "names"), cell("first", problem, problem));
    return "version" in entry ? nameRow(entry) : artifactRow(entry);
  },
  onGrowth: (rows) => note({ rows }),
  ending(shown, page) {
    isEmpty = !shown && !loaded.hidden;
    sort.value = page.total === null ? "none" : (current().sort ?? "latest");
    if (isEmpty) return emptyNotice(page);
    return element("div", {}, muted(describeRows(page)), piecesButton(), describeEncrypted(page));
  },
});

let shown = {};

// Brings both lists into line with the address, and loads only what has changed.
export function showNavigation(view) {
  const changed = (...names) => !shown.once || names.some((name) => view[name] !== shown[name]);
  filter.value = view.q ?? "";
  scopeSort.value = view.scopes ?? "";
  byId("shown").textContent = view.scope ?? (view.key ? `key ${view.key}` : "All artifacts");
  scopes.mark(chosenScope(view), changed("scope", "key"));
  artifacts.mark(view.name ? `name ${view.name}` : view.id);
  if (changed("q", "scopes")) scopes.load();
  else if (changed("scope", "key")) pinChosenScope();
  if (changed("scope", "key", "sort", "pieces")) {
    sort.value = view.sort ?? "latest";
    artifacts.load({ least: Number(view.rows) || 1 });
  }
  shown = { ...view, once: true };
}

// Loads both lists again, as far as they were loaded.
function refresh(quiet) {
  scopes.load({ quiet, keep: true, least: scopeList.querySelectorAll("li:not(.pinned)").length });
  artifacts.load({ quiet, keep: true, least: rowList.children.length });
}

let typing;
filter.oninput = () => {
  shown.q = filter.value || undefined;
  note({ q: shown.q });
  clearTimeout(typing);
  typing = setTimeout(() => scopes.load(), 150);
};
scopeSort.onchange = () => {
  shown.scopes = scopeSort.value || undefined;
  note({ scopes: shown.scopes });
  scopes.load();
};
sort.onchange = () => go({ sort: sort.value, rows: null });
byId("refresh").onclick = () => {
  refresh(false);
  forgetSearch();
  again();
};
byId("to-lists").onclick = () => {
  scrollTo(0, 0);
  (rowList.querySelector("a[tabindex='0']") ?? filter).focus();
};

// An empty list fills by itself. Listing scopes can cost a pass over the store or the database, so once there
// are some, they wait for Refresh.
setInterval(() => {
  if (!isEmpty || document.hidden) return;
  isEmpty = false; // until the answer says so again
  if (scopeSort.value || scopeList.children.length > 1) artifacts.load({ quiet: true });
  else refresh(true);
}, 3000);
