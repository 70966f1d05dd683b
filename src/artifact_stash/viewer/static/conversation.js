// Messages as a conversation. A tool's result stands with its call.

import { pagePath } from "./api.js";
import { element } from "./dom.js";
import { partsIn } from "./messages.js";
import { foldedText } from "./prose.js";
import { refIn } from "./refs.js";

const LONGEST_SHOWN = 1200;
const RASTER = /^data:image\/(png|jpe?g|gif|webp|avif|bmp);base64,/;

function picture({ picture: data, type }) {
  const isEncoded = typeof data === "string" && /^[\w+/-]{24}/.test(data);
  const source = isEncoded ? `data:${type ?? "image/png"};base64,${data.replaceAll("-", "+").replaceAll("_", "/")}` : data;
  const src = refIn(data) ? pagePath(refIn(data).id, "image") : RASTER.test(source) && source;
  if (src) return element("img", { src, alt: "A picture", loading: "lazy" });
  return element("span", { className: "muted" }, `[A picture that is not loaded: ${String(data).slice(0, 200)}]`);
}

// Returns a function from each message in turn to its node, or to null if all of it went to its calls.
// `other` shows any value, and `later` one that is in another artifact.
export function conversation({ other, later }) {
  const calls = new Map();
  const box = (className, label, ...nodes) => element("div", { className }, label && element("strong", {}, label), ...nodes);
  const content = (value) => partsIn(value).map(partNode).filter(Boolean);

  function partNode(part) {
    if ("picture" in part) return box("part", null, picture(part));
    if ("other" in part) return other(part.other);
    if (refIn(part.text)) return later(refIn(part.text), (value) => box("part", part.label, ...content(value)));
    if ("text" in part) return box("part", part.label, foldedText(part.text, "said", LONGEST_SHOWN));
    if (part.call) {
      const { id, name, given } = part.call;
      const isPlain = given && !JSON.stringify(given).includes("\\u0000ref");
      const node = box("call", `Calls ${name}`, ...content(isPlain && typeof given !== "string" ? JSON.stringify(given) : given));
      calls.set(id, node);
      return node;
    }
    const { id, name } = part.result;
    const node = box("result", name ? `Result of ${name}` : "Result", ...content(part.result.content));
    if (!id || !calls.has(id)) return node;
    calls.get(id).append(node);
    calls.delete(id);
    return null;
  }

  return ({ role, parts }) => {
    const nodes = parts.map(partNode).filter(Boolean);
    if (parts.length && !nodes.length) return null;
    const article = element("article", {}, element("h3", {}, role), ...nodes);
    article.dataset.role = role;
    return article;
  };
}
