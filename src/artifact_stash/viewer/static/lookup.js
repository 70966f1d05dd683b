// The box at the top, which leads to whatever is pasted into it.

import { choosing, go, opening } from "./address.js";
import { getJSON } from "./api.js";
import { failure } from "./dom.js";
import { revealDetail, showInDetail } from "./pane.js";
import { meaningOf, partialMeaningOf } from "./pasted.js";
import { findScope } from "./scope.js";

const form = document.getElementById("lookup");
const box = form.elements.ref;
const LONGEST_NAME = 2000; // a longer text would not fit in a request's address
let latest = 0;

export function focusLookup() {
  box.focus();
  box.select();
}

// Returns the address's changes for the scope that the text names, as it is or in quotes, or else null.
async function scopeNamed(typed) {
  const trimmed = typed.trim();
  const unquoted = trimmed.replace(/^(["'`])(.+)\1,?$/, "$2");
  const places = [...new Set([typed, trimmed, unquoted])].map((scope) => ({ scope }));
  const key = unquoted.match(/^(?:key )?([0-9a-f]{32})$/)?.[1];
  if (key) places.push({ key });
  for (const place of places) {
    const found = await findScope(place);
    if (found) return choosing({ q: null, ...(found.scope ? { scope: found.scope } : place) });
  }
  return null;
}

// Returns the address's changes that lead to what was typed, or null if nothing does.
async function destinationOf(typed) {
  const text = typed.trim();
  const meaning = meaningOf(text);
  if (meaning) return opening(meaning);
  if (text.length > LONGEST_NAME) return null;
  const scope = await scopeNamed(typed);
  if (scope) return scope;
  const partial = partialMeaningOf(text);
  if (partial?.ending) return opening(partial);
  const { scopes } = await getJSON("api/scopes", { q: text, limit: 10 });
  if (scopes.length) return choosing({ q: text });
  return partial && opening(partial);
}

function refuse(title, error) {
  showInDetail(failure(title, error));
  revealDetail();
}

form.onsubmit = async (event) => {
  event.preventDefault();
  if (!box.value.trim()) return;
  const ticket = ++latest;
  try {
    const destination = await destinationOf(box.value);
    if (ticket !== latest) return;
    if (destination) return go(destination);
    const hint = "An id is artifact_ and then hex digits, and a ref or marker holds one. No scope has this name.";
    refuse("There is no id in that", new Error(hint));
  } catch (error) {
    if (ticket === latest) refuse("Cannot look that up", error);
  }
};
