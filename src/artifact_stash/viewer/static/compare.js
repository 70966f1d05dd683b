// Two texts, with what was removed and added marked.

import { current, go, note } from "./address.js";
import { getJSON, pagePath } from "./api.js";
import { bar, button, element, failure, inBatches, notice } from "./dom.js";
import { count } from "./format.js";
import { idsIn } from "./pasted.js";
import { visible } from "./terminal.js";

const CONTEXT = 3; // how many equal lines the server gives on each side of a change

export function compareForm(against) {
  const label = "Compare with an id";
  const other = element("input", { value: against ?? "", placeholder: label, ariaLabel: label });
  function onsubmit(event) {
    event.preventDefault();
    go({ against: idsIn(other.value)[0] ?? other.value.trim(), change: null });
  }
  return element("form", { className: "against", onsubmit }, other);
}

function endingOf(line) {
  if (line.endsWith("\r\n")) return " CRLF";
  return line.endsWith("\n") ? " LF" : " no line end";
}

// Returns a line's nodes, in which the part that differs from its counterpart is marked. So is its ending.
function marked(line, counterpart = line) {
  const [text, other] = [line, counterpart].map((each) => [...each.replace(/\r?\n$/, "")]);
  const most = Math.min(text.length, other.length);
  let start = 0;
  while (start < most && text[start] === other[start]) start++;
  let fromEnd = 0;
  while (fromEnd < most - start && text.at(-1 - fromEnd) === other.at(-1 - fromEnd)) fromEnd++;
  const end = text.length - fromEnd;
  const part = (from, to) => visible(text.slice(from, to).join(""));
  const middle = start < end && element("mark", {}, part(start, end));
  const ending = endingOf(line) !== endingOf(counterpart) && element("mark", {}, endingOf(line));
  return [part(0, start), middle, part(end), ending];
}

// Returns the rows of all the changes. A removed or added one has the number of its change.
function rowsOf(changes) {
  const rows = [];
  let nextLine = 1;
  changes.forEach(({ old_line: oldStart, new_line: newStart, before, removed, added, after }, index) => {
    const change = index + 1;
    const addEqual = (lines, oldLine, newLine) =>
      lines.forEach((text, n) => rows.push({ sign: " ", text, oldLine: oldLine + n, newLine: newLine + n }));
    const skipped = newStart - before.length - nextLine;
    if (skipped) rows.push({ className: "hunk", text: `${count(skipped, "equal line")} left out` });
    addEqual(before, oldStart - before.length, newStart - before.length);
    removed.forEach((text, n) => {
      rows.push({ className: "removed", sign: "-", text, counterpart: added[n], oldLine: oldStart + n, change });
    });
    added.forEach((text, n) => {
      rows.push({ className: "added", sign: "+", text, counterpart: removed[n], newLine: newStart + n, change });
    });
    addEqual(after, oldStart + removed.length, newStart + added.length);
    nextLine = newStart + added.length + after.length;
  });
  if (changes.at(-1).after.length === CONTEXT) rows.push({ className: "hunk", text: "Any further lines are equal" });
  return rows;
}

function rowNode({ className = "", sign, text, counterpart, oldLine = "", newLine = "", change = "" }) {
  const node = element("div", { className }, element("code", {}, sign, ...marked(text, counterpart)));
  Object.assign(node.dataset, { oldLine, line: newLine, change });
  return node;
}

// Returns the list of rows, the controls that step through its changes, and a function that takes a step.
function changesView(rows, total) {
  const view = element("div", { className: "lines compared", tabIndex: 0, role: "region", ariaLabel: "Changes" });
  const place = element("output", { ariaLive: "polite" });
  const nodesOf = (change) => [...view.querySelectorAll(`[data-change="${change}"]`)];
  let chosen = 1;

  function showFrom(start) {
    const earlier = button(`Show from the start (${count(start, "row")} above)`, () => {
      showFrom(0);
      step(1);
      view.focus();
    });
    view.replaceChildren(start ? element("div", { className: "more" }, earlier) : "");
    inBatches(view, rows, rowNode, undefined, start);
  }

  // Goes to a change. After the last comes the first.
  function step(change) {
    chosen = ((change - 1 + total) % total) + 1;
    if (!nodesOf(chosen).length) {
      showFrom(Math.max(0, rows.findIndex((row) => row.change === chosen) - CONTEXT));
    }
    view.querySelectorAll(".current").forEach((node) => node.classList.remove("current"));
    const nodes = nodesOf(chosen);
    nodes.forEach((node) => node.classList.add("current"));
    const first = nodes[0].querySelector("mark") ?? nodes[0];
    view.scrollTop += first.getBoundingClientRect().top - view.getBoundingClientRect().top - view.clientHeight / 3;
    place.textContent = `Change ${chosen.toLocaleString()} of ${total.toLocaleString()}`;
    note({ change: chosen > 1 ? chosen : null });
  }

  showFrom(0);
  const previous = button("Previous change", () => step(chosen - 1));
  const next = button("Next change", () => step(chosen + 1));
  return { view, controls: [place, previous, next], step };
}

// Fills `body` with the changes from one text to another. Each has an `id`, and a `label` to call it by.
export async function showComparison(from, to, body) {
  const close = button("Stop comparing", () => go({ against: null, change: null }));
  let changes;
  let isSameData;
  try {
    ({ changes, is_same_data: isSameData } = await getJSON(pagePath(to.id, "compare"), { against: from.id }));
  } catch (error) {
    body.replaceChildren(bar("", close), failure("Cannot compare them", error));
    return;
  }
  const sum = (side) => changes.reduce((lines, change) => lines + change[side].length, 0);
  const counts = `${count(sum("added"), "line")} added, and ${sum("removed").toLocaleString()} removed`;
  const title = `From ${from.label} to ${to.label}: ${counts}`;
  if (!changes.length) {
    const verdict = isSameData
      ? notice("No difference", "The two texts are the same.")
      : notice("Only the bytes differ", "They differ in their encoding, or in bytes that are not text. Download both.");
    body.replaceChildren(bar(title, close), verdict);
    return;
  }
  const { view, controls, step } = changesView(rowsOf(changes), changes.length);
  body.replaceChildren(bar(title, ...controls, close), view);
  const wanted = Number.parseInt(current().change);
  if (body.isConnected) step(wanted >= 1 && wanted <= changes.length ? wanted : 1);
}
