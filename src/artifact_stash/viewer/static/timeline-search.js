// Searching a whole conversation. Each message is drawn unfolded, so that what is counted is what can be shown.

import { current, note } from "./address.js";
import { button, element } from "./dom.js";
import { count, shortId } from "./format.js";
import { isPassing } from "./history.js";
import { link } from "./prose.js";
import { loadWhole, refsIn } from "./refs.js";
import { entryNode } from "./timeline.js";

const STEP = 50;
const MOST_MARKED = 2000;

// Returns a pattern for the text as it is typed, and as JSON spells it, in which a call's arguments are shown.
function patternFor(text, isExact) {
  const spellings = new Set([JSON.stringify(text).slice(1, -1), text]);
  const escaped = [...spellings].map((spelling) => spelling.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  return new RegExp(escaped.join("|"), isExact ? "gu" : "giu");
}

// Returns an entry's node with all of its text loaded and unfolded.
async function unfolded(entry, history) {
  entry.whole ??= await loadWhole(entry.value);
  const refs = [...entry.refs, ...refsIn(entry.value)];
  return entryNode({ ...entry, value: entry.whole, refs }, { callNames: history.callNames, isUnfolded: true });
}

// Returns each match in a node's stored text: the element that has it, and where it starts and ends there.
function matchesIn(node, pattern) {
  return [...node.querySelectorAll(".said")].flatMap((holder) => {
    const found = [...holder.textContent.matchAll(pattern)];
    return found.map((match) => ({ holder, start: match.index, end: match.index + match[0].length }));
  });
}

// Returns a match as a range, which colours and links may spread over several text nodes.
function rangeOf({ holder, start, end }) {
  const range = new Range();
  const walker = document.createTreeWalker(holder, NodeFilter.SHOW_TEXT);
  for (let offset = 0; offset < end && walker.nextNode(); offset += walker.currentNode.length) {
    const node = walker.currentNode;
    if (offset <= start) range.setStart(node, Math.min(start - offset, node.length));
    range.setEnd(node, Math.min(end - offset, node.length));
  }
  return range;
}

// Returns the matches of the whole history, latest first, and the entries that could not be searched.
async function findAll(history, pattern, onProgress, signal) {
  const found = { hits: [], messages: 0, passedOver: [] };
  while (!history.isWhole) {
    await history.reach(history.entries.length + STEP);
    signal.throwIfAborted();
    onProgress(`Loading the conversation: ${count(history.entries.length, "message")} so far…`);
  }
  for (const [index, entry] of history.entries.entries()) {
    if (index % STEP === 0) {
      onProgress(`Searching: ${index.toLocaleString()} of ${count(history.entries.length, "message")}…`);
      await new Promise((resume) => setTimeout(resume));
    }
    signal.throwIfAborted();
    try {
      if (entry.problem) throw entry.problem;
      const total = matchesIn(await unfolded(entry, history), pattern).length;
      for (let number = total - 1; number >= 0; number--) found.hits.push({ index, number });
      if (total) found.messages++;
    } catch (error) {
      if (isPassing(error)) throw error;
      found.passedOver.push(entry);
    }
  }
  return found;
}

// Returns the search's `nodes`, and `start`, which runs the search that the address has. `leaving` ends any.
export function timelineSearch(history, timeline, leaving) {
  const label = "Search this conversation";
  const text = element("input", { type: "search", value: current().find ?? "", placeholder: label, ariaLabel: label });
  const exactCase = element("input", { type: "checkbox", checked: Boolean(current().case) });
  const status = element("span", { className: "found", role: "status" });
  const passedOver = element("div", { className: "bar bad", hidden: true });
  const steps = [button("Older", () => step(1)), button("Newer", () => step(-1)), button("Skip message", skipMessage)];
  const form = element("form", { className: "bar search", role: "search" }, text);
  form.append(element("label", {}, exactCase, " Match case"), ...steps, status);

  let running = new AbortController();
  let result = null;
  let place = 0;

  function clear() {
    running.abort();
    result = null;
    status.textContent = "";
    passedOver.hidden = true;
    for (const node of steps) node.hidden = true;
    CSS.highlights.delete("said");
    CSS.highlights.delete("said-current");
  }

  async function search(first = 0) {
    clear();
    note({ find: text.value, case: exactCase.checked, match: null });
    if (!text.value) return;
    running = new AbortController();
    const signal = AbortSignal.any([running.signal, leaving]);
    const pattern = patternFor(text.value, exactCase.checked);
    try {
      const found = await findAll(history, pattern, (progress) => (status.textContent = progress), signal);
      signal.throwIfAborted();
      result = { ...found, pattern };
    } catch (error) {
      if (!signal.aborted) status.textContent = `The search failed. ${error.message}`;
      return;
    }
    namePassedOver(result.passedOver);
    for (const node of steps) node.hidden = result.hits.length < 2;
    if (result.hits.length) await showHit(Math.min(first, result.hits.length - 1));
    else status.textContent = `No match in ${searched()}`;
  }

  const searched = () => count(history.entries.length - result.passedOver.length, "message");

  function namePassedOver(entries) {
    const refs = entries.flatMap((entry) => (entry.problem ? entry.refs : refsIn(entry.value)));
    const links = refs.map(({ id }) => link(id, `artifact ${shortId(id)}`));
    passedOver.replaceChildren("Not searched, since they cannot be read: the messages in", ...links);
    passedOver.hidden = !entries.length;
  }

  async function showHit(wanted) {
    const { hits, messages, pattern } = result;
    place = wanted;
    const { index, number } = hits[wanted];
    const node = await unfolded(history.entries[index], history);
    if (leaving.aborted) return;
    const matches = matchesIn(node, pattern);
    const fold = matches[number].holder.closest("details");
    if (fold) fold.open = true;
    // A range does not survive its nodes' move into the page, so it is made when it is needed.
    const spot = { getBoundingClientRect: () => rangeOf(matches[number]).getBoundingClientRect() };
    await timeline.show(index, { node, spot });
    const near = matches.slice(Math.max(0, number - MOST_MARKED / 2), number + MOST_MARKED / 2);
    CSS.highlights.set("said", new Highlight(...near.map(rangeOf)));
    CSS.highlights.set("said-current", new Highlight(rangeOf(matches[number])));
    const total = count(hits.length, "match", "matches");
    status.textContent = `${(wanted + 1).toLocaleString()} of ${total}, in ${messages.toLocaleString()} of ${searched()}`;
    note({ match: wanted || null });
  }

  function step(by) {
    const total = result?.hits.length;
    if (total) showHit((place + by + total) % total);
  }

  // Goes to the next older message that has a match, or from the oldest to the latest.
  function skipMessage() {
    const next = result.hits.findIndex(({ index }) => index > result.hits[place].index);
    showHit(Math.max(0, next));
  }

  // Enter searches, and then steps to older matches, or with Shift to newer ones.
  text.onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    if (result) step(event.shiftKey ? -1 : 1);
    else search();
  };
  text.oninput = () => (text.value ? clear() : search());
  exactCase.onchange = () => search();
  form.onsubmit = (event) => event.preventDefault();
  clear();
  return { nodes: [form, passedOver], start: () => text.value && search(Math.max(0, parseInt(current().match) || 0)) };
}
