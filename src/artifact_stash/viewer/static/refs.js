// The places in saved state where the server left a ref to another artifact.

import { current } from "./address.js";
import { getJSON, pagePath } from "./api.js";

export const refIn = (value) => value?.["\0ref"];
export const entriesIn = (value) => value?.["\0entries"];
// A block, or the slices of a long list: its items take its place in the list around it.
export const standsForSeveral = (ref) => ref?.kind === "block" || ref?.kind === "slices";

// Returns the value that a ref stands for. The scope is sent since a fork has copies of what its state names.
export async function load({ id, kind }) {
  const reply = await getJSON(pagePath(id, "state"), { kind, scope: current().scope });
  return reply.value;
}

// Returns every ref within a value, without loading any.
export function refsIn(value) {
  if (refIn(value)) return [refIn(value)];
  return value && typeof value === "object" ? Object.values(value).flatMap(refsIn) : [];
}

// Returns a record whose entries lie in other artifacts, with those loaded. Its values may still be refs.
export async function withEntries(value) {
  const pairs = await spliced(entriesIn(value));
  return Object.fromEntries(pairs.map(([key, item]) => [value.is_marked ? key.slice(1) : key, item]));
}

async function spliced(list) {
  const open = async (item) => (standsForSeveral(refIn(item)) ? spliced(await load(refIn(item))) : [item]);
  return (await Promise.all(list.map(open))).flat();
}

// Returns the value with everything in it loaded, apart from pictures.
export async function loadWhole(value) {
  if (!refsIn(value).length && !entriesIn(value)) return value;
  const ref = refIn(value);
  if (ref?.kind === "data-uri") return value;
  if (ref) return loadWhole(await load(ref));
  if (entriesIn(value)) return loadWhole(await withEntries(value));
  if (Array.isArray(value)) return Promise.all((await spliced(value)).map(loadWhole));
  const loadField = async ([key, item]) => [key, await loadWhole(item)];
  return Object.fromEntries(await Promise.all(Object.entries(value).map(loadField)));
}

// A list's items, from either end. A block is fetched only when its turn comes, and again if that failed.
export function itemsOf(list, isReversed) {
  const inTurn = (items) => (isReversed ? [...items] : items.toReversed());
  const left = inTurn(list);
  return {
    isDone: () => !left.length,
    async take(most) {
      const taken = [];
      while (left.length && taken.length < most) {
        const ref = refIn(left.at(-1));
        if (!standsForSeveral(ref)) {
          taken.push(left.pop());
          continue;
        }
        const items = await load(ref).catch((error) => (taken.length ? null : Promise.reject(error)));
        if (!items) break;
        left.pop();
        for (const item of inTurn(items)) left.push(item);
      }
      return taken;
    },
  };
}
