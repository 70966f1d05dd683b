// A scope as its conversation, or as a notice that says where the conversation is.

import { go, opening } from "./address.js";
import { element, notice } from "./dom.js";
import { age } from "./format.js";
import { History } from "./history.js";
import { isRecord, messageIn } from "./messages.js";
import { revealDetail } from "./pane.js";
import { entriesIn, load, refIn, standsForSeveral, withEntries } from "./refs.js";
import { timelineSearch } from "./timeline-search.js";
import { timeline } from "./timeline.js";

const WHOLE_STATE = "*";
const PENDING_TITLES = new Map([
  ["__interrupt__", "Interrupted, and waiting for an answer"],
  ["__error__", "The step failed"],
]);

// Returns a notice for a scope whose conversation the server does not have, or null if it seems to have none.
export function whereItIs({ holds_state: holdsState, why }, view) {
  if (why && view.subgraph) return notice("No such subgraph", "Choose the scope again to see those that it has.");
  if (!holdsState) return null;
  if (why) return notice("This scope's conversation was not found", why);
  const way = (words, code) => element("p", {}, words, element("code", {}, code));
  return notice(
    "This scope's conversation is in your application's database",
    "The store has only the large pieces of its saved state. To read it here, paste that state into the box above.",
    way("Or, for LangGraph, start the viewer with", "artifact-stash serve --checkpoints DATABASE"),
    way("For any other framework, serve", "create_app(store, saved_state=function)"),
  );
}

// Returns a value with its top level loaded.
async function opened(value) {
  if (refIn(value) && refIn(value).kind !== "data-uri") return opened(await load(refIn(value)));
  return entriesIn(value) ? withEntries(value) : value;
}

// Returns the channel to open first: `messages`, or else another list of messages, or else the whole state.
function usualChannel(channels) {
  const mayBeMessage = (item) => messageIn(item) || standsForSeveral(refIn(item));
  const isConversation = (name) => Array.isArray(channels[name]) && channels[name].some(mayBeMessage);
  return Object.hasOwn(channels, "messages") ? "messages" : (Object.keys(channels).find(isConversation) ?? WHOLE_STATE);
}

// Returns the entry of a write that no checkpoint has taken in, such as one of a turn that was interrupted.
function pendingEntry({ task, channel, value }) {
  const title = PENDING_TITLES.get(channel) ?? `Written to ${channel} in a step that has not finished`;
  return { value, refs: [], title: `${title} (${task.replace(/^~__pregel_\w+, /, "")})` };
}

// Returns a labelled menu that sets a key of the address. `choices` are pairs of a value and its text.
function menu(label, key, chosen, choices, alsoCleared = {}) {
  const options = choices.map(([value, text]) => element("option", { value, selected: value === chosen }, text));
  const select = element("select", { ariaLabel: label }, ...options);
  select.onchange = () => go(opening({ ...alsoCleared, [key]: select.value }));
  return element("label", {}, `${label} `, select);
}

// Shows the server's reply as the address says. `show` fills the main pane.
export async function showConversation({ value, saved_at: savedAt, pending, subgraphs, notes }, view, show) {
  const state = await opened(value);
  const channels = isRecord(state) && !messageIn(state) ? state : {};
  const names = Object.keys(channels);
  const channel = [WHOLE_STATE, ...names].includes(view.channel) ? view.channel : usualChannel(channels);
  const chosen = channel === WHOLE_STATE ? state : await opened(channels[channel]);

  // A write to a `branch:` channel only says which node is next, so it is kept for the whole state.
  const writes = pending.filter((write) => channel === WHOLE_STATE || !write.channel.startsWith("branch:"));
  const history = new History(Array.isArray(chosen) ? chosen : [chosen], writes.map(pendingEntry));
  const messages = timeline(history);
  const search = timelineSearch(history, messages, show.signal);
  // A list is read from its end, and any other value from its start.
  const place = Array.isArray(chosen) ? Math.max(0, parseInt(view.at) || 0) : Infinity;
  await history.reach(place + 1);

  const channelChoices = [...names.map((name) => [name, name]), [WHOLE_STATE, "All of the state"]];
  const graphChoices = [["", "The top graph"], ...subgraphs.map((name) => [name, name])];
  const heading = element(
    "div",
    { className: "bar thread" },
    element("h2", {}, view.scope),
    savedAt && element("time", { className: "muted", title: savedAt }, `saved ${age(savedAt)}`),
    subgraphs.length > 0 && menu("Graph", "subgraph", view.subgraph ?? "", graphChoices, { channel: null }),
    names.length > 0 && menu("Channel", "channel", channel, channelChoices),
  );
  const noted = Object.entries(notes).filter(([name]) => channel === WHOLE_STATE || name === channel);
  const remarks = noted.map(([name, text]) => element("p", { className: "bar muted" }, `${name}: ${text}`));
  if (!show(heading, ...search.nodes, ...remarks, messages.view)) return;
  revealDetail();
  await messages.show(place);
  if (!show.signal.aborted) search.start();
}
