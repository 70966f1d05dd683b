// Searching a scope or the whole store. Matches are shown as the server finds them.

import { current, go, opening } from "./address.js";
import { streamJSON } from "./api.js";
import { button, element, failure } from "./dom.js";
import { count, size } from "./format.js";
import { hitItem, remarkList } from "./hits.js";
import { searchOptions } from "./search.js";

const form = document.getElementById("grep");
const box = form.elements.text;
const backButton = document.getElementById("results");

// The latest search. It goes on while one of its hits is open, and is shown again as it was left.
let latest = null;
// Pattern and Match case, which last from one search to the next.
let options = {};
let textInAddress;

const askedIn = ({ grep, scope, key, regex, case: exactCase }) => ({ grep, scope, key, regex, case: exactCase });
const isLatest = (view) => latest && JSON.stringify(latest.asked) === JSON.stringify(askedIn(view));

// Stops the latest search and drops its results, so that it is run afresh when it is next shown.
export function forgetSearch() {
  latest?.stop();
  latest = null;
}

// Brings the box into line with the address. What is being typed stays, unless the search has changed.
export function showSearchBox(view) {
  if (view.grep !== textInAddress) box.value = view.grep ?? "";
  textInAddress = view.grep;
  box.placeholder = `Search ${view.scope || view.key ? "this scope" : "the whole store"}`;
  if (!view.grep) forgetSearch();
  backButton.hidden = !(view.grep && view.id);
}

function search(text) {
  forgetSearch();
  go(opening(text ? { grep: text, ...options } : {}));
}

form.onsubmit = (event) => {
  event.preventDefault();
  search(box.value);
};
backButton.onclick = () => go(opening({ ...(latest?.asked ?? askedIn(current())), hit: latest?.hit }));

// Returns the sentences that say what was found, how much of it is shown, and what was left out.
function describe(state, counts, shown, remarks) {
  const where = counts.lines ? ` in ${count(counts.matching, "artifact")}` : "";
  const sentences = [
    `${state}. ${count(counts.lines, "line")} found${where}.`,
    `Searched ${count(counts.searched, "artifact")} (${size(counts.bytes)}).`,
  ];
  if (shown.lines < counts.lines) sentences.push(`Showing ${count(shown.lines, "line")}.`);
  if (shown.artifacts < counts.matching) sentences.push(`Listing ${count(shown.artifacts, "artifact")}.`);
  const passedOver = Object.entries(remarks).reduce((sum, [why, n]) => sum + (why === "undecoded" ? 0 : n), 0);
  if (passedOver) sentences.push(`Passed over ${passedOver.toLocaleString()}, named below.`);
  if (state === "Stopped" || state === "Failed") sentences.push("The rest was not searched.");
  return sentences.join(" ");
}

// Makes the links of a list one stop for the Tab key, within which the arrow keys move.
function moveByArrows(list) {
  list.addEventListener("focusin", (event) => {
    for (const link of list.querySelectorAll("a[tabindex='0']")) link.tabIndex = -1;
    event.target.tabIndex = 0;
  });
  list.onkeydown = (event) => {
    const links = [...list.querySelectorAll("a")];
    const at = links.indexOf(event.target);
    const moves = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: links.length - 1 };
    if (!(event.key in moves)) return;
    event.preventDefault();
    links[moves[event.key]]?.focus();
  };
}

const linkAt = (parent, place) => [...parent.querySelectorAll("a")].find((link) => link.dataset.place === place);

// Starts a search. Returns its `nodes`, a way to `stop` it, and a way to `restore` the reader's place.
function start(view) {
  const stopping = new AbortController();
  const status = element("span", { ariaLive: "polite" }, "Searching…");
  const stopButton = button("Stop", () => stopping.abort());
  const choices = searchOptions(view, (changes) => {
    options = changes;
    search(box.value || view.grep);
  });
  const top = element("div", { className: "bar search" }, status, ...choices.labels, stopButton);
  const remarks = remarkList(view);
  const list = element("ul");
  const results = element("div", { className: "matches across scroll", tabIndex: -1 }, list);
  const self = { asked: askedIn(view), nodes: [top, remarks.node, results], stop: () => stopping.abort(), restore };
  moveByArrows(list);

  let scrolled = 0;
  for (const node of [results, remarks.node]) {
    node.addEventListener("click", (event) => {
      self.hit = event.target.closest("a")?.dataset.place;
      scrolled = results.scrollTop;
    });
  }
  function restore(place) {
    results.scrollTop = scrolled;
    if (place) (linkAt(list, place) ?? linkAt(remarks.node, place))?.focus();
  }

  let counts = { searched: 0, bytes: 0, lines: 0, matching: 0 };
  let remarkCounts = {};
  let lastHit = null;
  const shown = { lines: 0, artifacts: 0 };
  const say = (state) => (status.textContent = describe(state, counts, shown, remarkCounts));

  // Adds an artifact's matches, or replaces them if it was still being counted.
  function addHit(hit) {
    const hadFocus = lastHit?.id === hit.id && list.lastChild.contains(document.activeElement);
    const place = hadFocus ? document.activeElement.dataset.place : view.hit;
    if (lastHit?.id === hit.id) {
      list.lastChild.remove();
      shown.lines -= lastHit.matches.length;
    }
    const item = hitItem(hit, view);
    for (const link of item.querySelectorAll("a")) link.tabIndex = -1;
    if (!list.querySelector("a[tabindex='0']")) item.firstChild.tabIndex = 0;
    list.append(item);
    if (place) linkAt(item, place)?.focus();
    shown.lines += hit.matches.length;
    shown.artifacts = list.children.length;
    lastHit = hit;
  }

  async function run() {
    const fields = { q: view.grep, scope: view.scope, key: view.key, ...choices.fields() };
    try {
      for await (counts of streamJSON("page/search", fields, stopping.signal)) {
        if (counts.matches) addHit(counts);
        if (counts.remarks) remarks.add(counts);
        remarkCounts = counts.remarks ?? remarkCounts;
        say("Searching");
      }
      if (counts.end !== "done") throw new Error(counts.error ?? "The server stopped answering.");
      say("Done");
    } catch (error) {
      say(stopping.signal.aborted ? "Stopped" : "Failed");
      if (!stopping.signal.aborted) results.prepend(failure("Cannot search", error));
    }
    if (document.activeElement === stopButton) (list.querySelector("a[tabindex='0']") ?? box).focus();
    stopButton.remove();
  }
  run();
  return self;
}

// Shows the search that the address asks for.
export function showSearch(view, show) {
  options = { regex: view.regex, case: view.case };
  if (!isLatest(view)) {
    forgetSearch();
    latest = start(view);
  }
  if (show(...latest.nodes)) latest.restore(view.hit);
}
