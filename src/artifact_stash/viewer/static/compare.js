// Two texts, with what was removed and added marked.

import { go } from "./address.js";
import { getJSON, pagePath } from "./api.js";
import { bar, button, element, failure, inBatches, notice } from "./dom.js";
import { count, shortId } from "./format.js";
import { idsIn } from "./pasted.js";

export function compareForm({ against }) {
  const other = element("input", { value: against ?? "", placeholder: "Compare with an id", ariaLabel: "Compare with an id" });
  const onsubmit = (event) => (event.preventDefault(), go({ against: idsIn(other.value)[0] ?? other.value.trim() }));
  return element("form", { className: "against", onsubmit }, other);
}

// A line, in which the part that differs from its counterpart is marked. So is its ending, if only that differs.
function marked(line, counterpart) {
  const [text, other] = [line, counterpart ?? line].map((each) => [...each.replace(/\r?\n$/, "")]);
  const most = Math.min(text.length, other.length);
  let [start, end] = [0, 0];
  while (start < most && text[start] === other[start]) start++;
  while (end < most - start && text.at(-1 - end) === other.at(-1 - end)) end++;
  const [head, middle, tail] = [[0, start], [start, text.length - end], [text.length - end]].map((span) => text.slice(...span).join(""));
  const ending = counterpart && start === text.length && start === other.length && (line.endsWith("\r\n") ? " CRLF" : line.endsWith("\n") ? " LF" : " no line end");
  return [head, (middle || ending) && element("mark", {}, middle || ending), tail];
}

function rowsOf(run) {
  const side = (className, sign, first, lines, others) => lines.map((line, index) => ({ className, sign, number: first + index, line, counterpart: others[index] }));
  const rows = run.flatMap((change) =>
    change.is_same
      ? side("", " ", change.new_line, change.new, [])
      : [...side("removed", "-", change.old_line, change.old, change.new), ...side("added", "+", change.new_line, change.new, change.old)],
  );
  return [{ className: "hunk", sign: "", number: "", line: `From line ${run[0].new_line.toLocaleString()}` }, ...rows];
}

function row({ className, sign, number, line, counterpart }) {
  const node = element("div", { className }, element("code", {}, sign, ...marked(line, counterpart)));
  node.dataset.line = number;
  return node;
}

export async function comparison({ id, against }) {
  const close = button("Stop comparing", () => go({ against: null }));
  let rows;
  try {
    rows = (await getJSON(pagePath(id, "compare"), { against })).runs.flatMap(rowsOf);
  } catch (error) {
    return [bar("", close), failure("Cannot compare them", error)];
  }
  const [added, removed] = ["added", "removed"].map((kind) => rows.filter((each) => each.className === kind).length);
  const top = bar(`From ${shortId(against)} to this one: ${count(added, "line")} added, and ${removed.toLocaleString()} removed`, close);
  if (!rows.length) return [top, notice("No difference", "The two texts are the same.")];
  return [top, inBatches(element("div", { className: "lines compared", tabIndex: 0, role: "region", ariaLabel: "Changes" }), rows, row)];
}
