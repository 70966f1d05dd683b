// A message as a node. Each element of the class "said" holds stored text, and is what a search looks at.

import { pagePath } from "./api.js";
import { button, element } from "./dom.js";
import { shortId } from "./format.js";
import { loadedParts } from "./messages.js";
import { foldedText, link, withColours } from "./prose.js";
import { refIn, refsIn } from "./refs.js";

const LONGEST_SHOWN = 1200;
const MOST_LINES_SHOWN = 12;
const LONGEST_ON_A_LINE = 200;
const RASTER = /^data:image\/(png|jpe?g|gif|webp|avif|bmp);base64,/;

const muted = (text) => element("span", { className: "muted" }, text);

function box(className, label, ...nodes) {
  const node = element("div", { className }, label && element("strong", {}, label));
  for (const child of nodes) if (child) node.append(child);
  return node;
}

// Returns the address from which a picture can be shown without the network, or null.
function pictureAddress({ picture: data, type }) {
  if (refIn(data)) return pagePath(refIn(data).id, "image");
  const isEncoded = /^[\w+/-]{24}/.test(data);
  const uri = isEncoded ? `data:${type ?? "image/png"};base64,${data.replaceAll("-", "+").replaceAll("_", "/")}` : data;
  return RASTER.test(uri) ? uri : null;
}

// Returns `message` and `value`, two functions that make nodes. `message` gives null if all of it went to its calls.
//
// `tree` shows any value, and `later` one that is in another artifact. With `callNames`, a Map from a call's id to
// its tool, results stay where they were stored. Without it, each stands with its call. `isUnfolded` shows all text.
export function conversation({ tree, later, callNames, isUnfolded }) {
  const openCalls = new Map();

  function said(text, mostLines = Infinity) {
    const start = text.slice(0, LONGEST_SHOWN).split("\n").slice(0, mostLines).join("\n");
    return foldedText(text, "said", isUnfolded ? Infinity : start.length, withColours);
  }

  function valueNode(value) {
    if (typeof value === "string" && value) return said(value, MOST_LINES_SHOWN);
    if (!isUnfolded && refsIn(value).length) return tree(value);
    const line = JSON.stringify(value);
    return said(line.length > LONGEST_ON_A_LINE ? JSON.stringify(value, null, 2) : line, MOST_LINES_SHOWN);
  }

  const fieldNode = ({ name, value }) =>
    element("div", { className: "field" }, element("span", { className: "key" }, `${name}: `), valueNode(value));

  function pictureNode(part) {
    const src = pictureAddress(part);
    if (!src) return box("part", null, muted("A picture that is not loaded: "), said(part.picture));
    const image = element("img", { loading: "lazy", alt: "A picture", src });
    image.onerror = () => image.replaceWith(muted("A picture that is missing or damaged."));
    return box("part", null, image);
  }

  function textNode(part, isResult) {
    const className = part.isError ? "part failed" : "part";
    if (!refIn(part.text)) return box(className, part.label, said(part.text, isResult ? MOST_LINES_SHOWN : Infinity));
    return later(refIn(part.text), (value) => {
      const { parts, fields } = loadedParts(value, isResult);
      return box(className, part.label, ...parts.map((inner) => partNode(inner, isResult)), ...fields.map(fieldNode));
    });
  }

  // Returns the heading of a call or a result. One that stands apart from its partner has their id.
  function heading(words, name, id) {
    const tool = name && element("span", { className: "said" }, String(name));
    const pairing = callNames && id && element("span", { className: "said call-id" }, String(id));
    return element("span", {}, words, tool, pairing && " ", pairing);
  }

  function callNode({ call: { id, name, given, error }, isError }) {
    const label = heading(isError ? "Invalid call of " : "Calls ", name, id);
    const reason = error && box("part", "Why", valueNode(error));
    const node = box(isError ? "call failed" : "call", label, given !== undefined && valueNode(given), reason);
    openCalls.set(id, node);
    return node;
  }

  function resultNode({ result: { id, name, parts }, isError }) {
    const words = isError ? "Error" : "Result";
    const tool = name ?? callNames?.get(id);
    const label = heading(tool ? `${words} ${isError ? "from" : "of"} ` : words, tool, id);
    return box(isError ? "result failed" : "result", label, ...parts.map((part) => partNode(part, true)));
  }

  function partNode(part, isResult) {
    if ("picture" in part) return pictureNode(part);
    if ("text" in part) return textNode(part, isResult);
    if ("call" in part) return callNode(part);
    if ("result" in part) return resultNode(part);
    return box("part data", part.label, valueNode(part.value));
  }

  // Returns a fold that names the fields which are not shown, and leads to the message as it is stored.
  function storedNode(stored, folded) {
    const names = [...new Set(folded.map((field) => field.name))].join(", ");
    const summary = element("summary", {}, names ? `Also stored: ${names}` : "As stored");
    const details = element("details", { className: "stored" }, summary);
    function showWhole() {
      const whole = element("div", { tabIndex: -1 }, tree(stored));
      details.replaceChildren(summary, whole);
      return whole;
    }
    const toWhole = button("Show the whole message", () => showWhole().focus());
    if (folded.length) details.append(...folded.map(fieldNode), toWhole);
    else details.addEventListener("toggle", showWhole, { once: true });
    return details;
  }

  function linksNode(refs) {
    const ids = [...new Set(refs.map((ref) => ref.id))];
    const links = ids.flatMap((id) => [" ", link(id, `artifact ${shortId(id)}`)]);
    return ids.length > 0 && element("div", { className: "links" }, "Stored in", ...links);
  }

  // `refs` are those that were followed to get the message.
  function message({ role, parts, fields, stored }, refs = []) {
    const article = element("article", {}, element("h3", {}, role));
    article.dataset.role = role;
    let lastMoved;
    for (const part of parts) {
      const node = partNode(part, false);
      const call = !callNames && part.result?.id && openCalls.get(part.result.id);
      (call || article).append(node);
      if (!call) continue;
      openCalls.delete(part.result.id);
      lastMoved = node;
    }
    const isAllMoved = lastMoved && article.children.length === 1;
    if (!parts.length) article.append(muted("No content"));
    const folded = fields.filter((field) => field.isFolded);
    const footer = element("footer", {}, storedNode(stored, folded), linksNode([...refs, ...refsIn(stored)]));
    (isAllMoved ? lastMoved : article).append(...fields.filter((field) => !field.isFolded).map(fieldNode), footer);
    return isAllMoved ? null : article;
  }

  return { message, value: valueNode, picture: (picture) => pictureNode({ picture }), links: linksNode };
}
