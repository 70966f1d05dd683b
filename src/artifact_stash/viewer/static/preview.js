// The views of a payload, and the choice among them. An artifact opens in the view of its kind.

import { current, go, linkTo } from "./address.js";
import { artifactPath, getJSON, pagePath, request } from "./api.js";
import { bar, button, element, notice } from "./dom.js";
import { count, size } from "./format.js";
import { lineNodes } from "./lines.js";
import { markdown } from "./markdown.js";
import { pager } from "./pager.js";
import { picture } from "./picture.js";
import { load } from "./refs.js";
import { searchBox } from "./search.js";
import { stateView } from "./state.js";
import { table } from "./table.js";
import { isValid, parse, tree } from "./tree.js";

const LARGEST_HEX = 512;
const MOST_LINES_OF_A_STRING = 20_000;

// A view with `lines` is paged text, in those options. One with `build` gives a label, a node, and notes on what it
// leaves out. It throws if the artifact cannot be shown so.
const VIEWS = {
  text: { name: "Text", lines: {} },
  raw: { name: "Every character", lines: { isLiteral: true } },
  diff: { name: "Diff", lines: { isDiff: true } },
  json: { name: "JSON", build: jsonView },
  table: { name: "Table", build: tableView },
  markdown: { name: "Markdown", build: markdownView },
  conversation: { name: "Conversation", build: conversationView },
  picture: { name: "Picture", build: (ref, summary) => picture(ref.artifact_id, Boolean(summary.picture_extension)) },
  bytes: { name: "Bytes", build: bytesView },
};

// Returns the views that an artifact can have. The first is the one in which it opens.
function viewsFor({ kind, picture_extension: isEncoded }) {
  if (kind === "image") return isEncoded ? ["picture", "text"] : ["picture"];
  if (kind === "binary") return ["bytes"];
  if (kind === "state") return ["conversation", "text", "raw"];
  return [...new Set([kind, "text", "raw", "diff", "json", "table", "markdown", "conversation"])];
}

// Goes to another view. Views of lines share the place in the text.
function choose(view) {
  const place = VIEWS[view].lines ? {} : { at: null, line: null, match: null };
  go({ view, ...place });
}

function chooser(offered, chosen) {
  const options = Object.keys(VIEWS)
    .filter((view) => offered.includes(view))
    .map((view) => element("option", { value: view, selected: view === chosen }, VIEWS[view].name));
  const select = element("select", { ariaLabel: "Show as", onchange: () => choose(select.value) }, ...options);
  return { select, node: element("div", { className: "bar" }, element("label", { className: "show-as" }, "Show as", select)) };
}

const leftOut = (...parts) => Object.assign(bar(...parts), { className: "bar left-out" });

// Fills `body`. Its controls are there at once, and the promise is for the content.
export async function preview(ref, summary, body, failed) {
  if (!ref.size_bytes) return body.replaceChildren(notice("Empty", "This artifact holds no bytes."));
  const id = ref.artifact_id;
  const offered = viewsFor(summary);
  const asked = current().view;
  // A search may lead to a line of bytes that turned out to be saved state.
  if (summary.kind === "binary" && asked === "text") offered.push("text");
  const chosen = offered.includes(asked) ? asked : offered[0];

  const { select, node: choice } = chooser(offered, chosen);
  const content = element("div", { className: "content" }, element("p", { className: "muted waiting" }, "Loading…"));
  const text = pager(id, VIEWS[chosen].lines ?? {}, failed, () => choose("raw"));

  function showText(why) {
    content.replaceChildren(...[why && leftOut(why), text.bar, text.hidden, text.view].filter(Boolean));
    return text.start();
  }

  // Shows a match in the text, as a step that Back undoes.
  function jump(match) {
    const view = VIEWS[chosen].lines ? chosen : "text";
    const place = { view, at: null, line: match.line, match: `${match.offset}-${match.length}` };
    history.pushState(null, "", linkTo(place));
    select.value = view;
    if (text.view.isConnected) text.jump(match);
    else showText();
  }

  const [form, results] = offered.includes("text") && chosen !== "picture" ? searchBox(id, jump) : [];
  const tools = offered.length > 1 && element("div", { className: "tools" }, choice, form);
  body.replaceChildren(...[tools, results, content].filter(Boolean));
  if (VIEWS[chosen].lines) return showText();

  let built;
  try {
    built = await VIEWS[chosen].build(ref, summary);
  } catch (error) {
    if (error.status !== 400 || !offered.includes("text")) throw error;
    return showText(`${VIEWS[chosen].name} cannot be shown, so this is the text. ${error.message}`);
  }
  if (text.view.isConnected) return; // a match was opened meanwhile
  const notes = built.notes?.length > 0 && leftOut(built.notes.join(" "), button("Show the text", () => choose("text")));
  content.replaceChildren(...[bar(built.label), notes, built.view].filter(Boolean));
}

// An error such as the server gives for an artifact that does not fit a view.
const unfit = (message) => Object.assign(new Error(message), { status: 400 });

async function conversationView({ artifact_id: id }, { kind }) {
  return { label: kind === "state" ? "Saved state" : "Conversation", view: stateView(await load({ id })) };
}

async function markdownView({ artifact_id: id }) {
  const { nodes, notes } = await getJSON(pagePath(id, "markdown"));
  return { label: "Markdown", view: markdown(nodes), notes };
}

async function tableView({ artifact_id: id }) {
  const found = await getJSON(pagePath(id, "table"));
  const label = `A table of ${count(found.rows.length, "row")}, without blank rows or the spaces around a cell`;
  return { label, view: table(found), notes: found.notes };
}

async function jsonView({ artifact_id: id }) {
  const whole = await getJSON(pagePath(id, "text"), { whole: true });
  const text = whole.text.replace(/^\ufeff/, "").trimEnd();
  const lastLine = text.lastIndexOf("\n");
  const isTorn = lastLine > 0 && !isValid(text) && !isValid(text.slice(lastLine));
  const values = parse(isTorn ? text.slice(0, lastLine) : text);
  if (!values?.length) throw unfit("It is not valid JSON.");
  const notes = isTorn ? ["The last line is not whole JSON, and is left out."] : [];
  if (values.length > 1) return { label: `JSON Lines, with ${count(values.length, "value")}`, view: tree(values), notes };
  if (isTorn || !values[0].string) return { label: "JSON", view: tree(values), notes };
  return stringView(JSON.parse(text));
}

// A tool's plain result stands in a message as one JSON string.
function stringView(text) {
  if (text.split("\n").length > MOST_LINES_OF_A_STRING) {
    throw unfit(`It is a string of over ${count(MOST_LINES_OF_A_STRING, "line")}.`);
  }
  const rows = lineNodes(text, 1);
  const hiding = rows.filter((row) => row.dataset.hides).length;
  const notes = hiding ? [`Carriage returns or control codes hide something in ${count(hiding, "line")}.`] : [];
  return { label: "A JSON string", view: element("div", { className: "lines", tabIndex: 0 }, ...rows), notes };
}

async function bytesView({ artifact_id: id, size_bytes: total }) {
  const reply = await request(artifactPath(id, "data"), { headers: { Range: `bytes=0-${LARGEST_HEX - 1}` } });
  const bytes = new Uint8Array(await reply.arrayBuffer());
  const lines = [];
  for (let at = 0; at < bytes.length; at += 16) {
    const row = [...bytes.subarray(at, at + 16)];
    const digits = row.map((byte) => byte.toString(16).padStart(2, "0")).join(" ");
    const letters = String.fromCharCode(...row.map((byte) => (byte > 31 && byte < 127 ? byte : 46)));
    lines.push(`${at.toString(16).padStart(4, "0")}  ${digits.padEnd(48)} ${letters}`);
  }
  const label = bytes.length < total ? `Binary. The first ${size(bytes.length)}. Download it for the rest` : "Binary";
  return { label, view: element("pre", { className: "hex", tabIndex: 0 }, lines.join("\n")) };
}
