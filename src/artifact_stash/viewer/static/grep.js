// Searching a scope or the whole store. Matches are shown as the server finds them.

import { follow, go, opening } from "./address.js";
import { streamJSON } from "./api.js";
import { button, element, failure } from "./dom.js";
import { count, scopeLabel, shortId, size } from "./format.js";
import { matchLine, searchOptions } from "./search.js";

const ENDINGS = { done: "Done", full: "Stopped at the most that is shown, so narrow the search", failed: "Failed" };

function found({ id, tool, matches, has_more: hasMore, ...place }, view) {
  const within = { id, raw: true, regex: view.regex, case: view.case };
  const lead = (match) => opening({ ...within, line: match.line, match: `${match.offset}-${match.length}` });
  const title = follow(element("a", {}, element("strong", {}, scopeLabel(place) || "No scope"), ` ${tool ?? ""} ${shortId(id)}`), opening({ id }));
  const more = hasMore && follow(element("a", {}, "All of its matches"), opening({ ...within, find: view.grep }));
  return element("li", {}, title, ...matches.map((match) => follow(matchLine(match), lead(match))), more);
}

export async function showSearch(view, show) {
  const stopping = new AbortController();
  const [status, list] = [element("span", { ariaLive: "polite" }, "Searching…"), element("ul")];
  const stop = button("Stop", () => stopping.abort());
  const options = searchOptions(view, go);
  const results = element("div", { className: "matches across scroll" }, list);
  if (!show(element("div", { className: "bar search" }, status, ...options.labels, stop), results)) return;

  let counts = { searched: 0, bytes: 0, lines: 0 };
  function say(state) {
    const damaged = counts.damaged ? `, of which ${counts.damaged} could not be read` : "";
    const searched = `${count(counts.searched, "artifact")} (${size(counts.bytes)})${damaged}`;
    status.textContent = `${state}. ${count(counts.lines, "line")} found in ${searched}`;
  }
  const fields = { q: view.grep, scope: view.scope, key: view.key, ...options.fields() };
  try {
    for await (counts of streamJSON("page/search", fields, AbortSignal.any([stopping.signal, show.signal]))) {
      if (counts.matches) list.append(found(counts, view));
      say(ENDINGS[counts.end] ?? "Searching");
    }
    if (counts.error || !counts.end) throw new Error(counts.error ?? "The server stopped answering.");
  } catch (error) {
    say(stopping.signal.aborted ? "Stopped" : ENDINGS.failed);
    if (!stopping.signal.aborted) results.prepend(failure("Cannot search", error));
  }
  stop.remove();
}
