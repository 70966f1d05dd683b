// Saved state as the value that was saved, loaded as far as it is looked at.

import { conversation } from "./conversation.js";
import { button, element, failure, inBatches, waiting } from "./dom.js";
import { count, shortId, size } from "./format.js";
import { isPicture, messageIn } from "./messages.js";
import { foldedText, link } from "./prose.js";
import { entriesIn, itemsOf, load, refIn, standsForSeveral } from "./refs.js";

const BATCH = 40;
const OPEN_DEPTH = 4;
const LARGEST_UNASKED = 300_000;

export function stateView(value) {
  const properties = { className: "tree state", tabIndex: 0, role: "region", ariaLabel: "Saved state" };
  return element("div", properties, valueNode(value, 0));
}

// Returns the functions that draw messages. `options` are those of `conversation`.
export const newConversation = (options) =>
  conversation({ later, tree: (value) => valueNode(value, OPEN_DEPTH - 1, true), ...options });

// Calls `act` once the node has come into view.
function whenSeen(node, act) {
  const observer = new IntersectionObserver((changes) => {
    if (!changes.some((change) => change.isIntersecting)) return;
    observer.disconnect();
    act();
  });
  observer.observe(node);
  return node;
}

// Fills the holder with what `make` gives, or with its error and a way to try again.
function fillWith(holder, make) {
  holder.replaceChildren(waiting());
  make().then(
    (node) => holder.replaceChildren(node),
    (error) => holder.replaceChildren(failure("Cannot load this part", error, () => fillWith(holder, make))),
  );
}

// Returns a node that loads a ref's value when it is seen, or for a large one when that is asked for.
export function later(ref, render) {
  const holder = element("div", {}, link(ref.id, `artifact ${shortId(ref.id)}`));
  const fill = () => fillWith(holder, async () => render(await load(ref)));
  if (ref.size > LARGEST_UNASKED) holder.append(" ", button(`Load ${size(ref.size)}`, fill));
  else whenSeen(holder, fill);
  return holder;
}

const isLeaf = (value) => value === null || typeof value !== "object" || !Object.keys(value).length;

// Returns the node of any value. With `isData`, nothing in it is drawn as a message.
export function valueNode(value, depth, isData = false) {
  if (isPicture(value)) return newConversation().picture(value);
  if (refIn(value)) return later(refIn(value), (loaded) => valueNode(loaded, depth, isData));
  if (typeof value === "string") return foldedText(value || '""', "string", 3000);
  if (isLeaf(value)) return element("span", { className: "literal" }, JSON.stringify(value));
  if (Array.isArray(value)) return listNode(value, depth, isData);
  if (entriesIn(value)) {
    const pairNode = ([key, item]) => fieldNode(value.is_marked ? key.slice(1) : key, item, OPEN_DEPTH, isData);
    return pagedNode(itemsOf(entriesIn(value)), async (pairs) => pairs.map(pairNode));
  }
  const message = !isData && messageIn(value);
  if (message) return newConversation().message(message);
  return inBatches(element("div"), Object.entries(value), ([key, item]) => fieldNode(key, item, depth, isData));
}

function fieldNode(key, value, depth, isData) {
  const name = element("span", { className: "key" }, `${key}: `);
  if (isLeaf(value)) return element("div", { className: "field" }, name, valueNode(value, depth));
  const isCounted = !refIn(value) && !entriesIn(value) && !Object.values(value).some(refIn);
  const noun = Array.isArray(value) ? "item" : "key";
  const amount = isCounted && element("span", { className: "muted" }, count(Object.keys(value).length, noun));
  const details = element("details", { open: depth < OPEN_DEPTH }, element("summary", {}, name, amount));
  details.addEventListener("toggle", () => details.append(valueNode(value, depth + 1, isData)), { once: true });
  return details;
}

// The items a batch at a time. The next comes when the end of the last is seen, or is asked for.
function pagedNode(items, render) {
  const list = element("div");
  function addNext() {
    const holder = element("div", { className: "more" });
    let batch;
    const fill = () =>
      fillWith(holder, async () => {
        batch ??= await items.take(BATCH);
        holder.before(...(await render(batch)).filter(Boolean));
        holder.remove();
        if (!items.isDone()) addNext();
        return "";
      });
    holder.append(waiting());
    list.append(whenSeen(holder, fill));
  }
  addNext();
  return list;
}

// Returns true for a list's item that is loaded with its batch. LangGraph keeps a long message in its own artifact.
export function isLoadedWithList(item) {
  const ref = refIn(item);
  return /^(text|bytes|json|item)$/.test(ref?.kind) && ref.size <= 10 * LARGEST_UNASKED;
}

function listNode(list, depth, isData, isReversed = false) {
  const draw = newConversation();
  let number = 0;
  const turn = button(isReversed ? "Earliest first" : "Latest first", () => {
    const other = listNode(list, depth, isData, !isReversed);
    node.replaceWith(other);
    other.firstChild.focus();
  });
  function itemNode(item, ref) {
    const place = isReversed ? -++number : number++;
    const message = !isData && messageIn(item);
    if (message) return draw.message(message, ref ? [ref] : []);
    return fieldNode(place, item, list.length > 10 ? OPEN_DEPTH : depth, isData);
  }
  const node = pagedNode(itemsOf(list, isReversed), async (batch) => {
    const items = await Promise.all(batch.map((item) => (isLoadedWithList(item) ? load(refIn(item)) : item)));
    return items.map((item, index) => itemNode(item, refIn(batch[index])));
  });
  if (list.length > BATCH || list.some((item) => standsForSeveral(refIn(item)))) node.prepend(turn);
  return node;
}
