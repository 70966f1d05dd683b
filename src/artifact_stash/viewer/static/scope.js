// One scope, and what the main pane shows of it while nothing in it is open.

import { again } from "./address.js";
import { getJSON } from "./api.js";
import { failure, notice, waiting } from "./dom.js";
import { age, count, scopeLabel, size } from "./format.js";
import { focusedLabel, refocus, showInDetail } from "./pane.js";
import { showConversation, whereItIs } from "./thread.js";

// Returns the row of the scope that has this name or key, or null if there is none.
export async function findScope({ scope, key }) {
  try {
    return await getJSON("page/scope", { scope, key });
  } catch (error) {
    if (error.status === 404) return null;
    throw error;
  }
}

export function describeUsage(found) {
  const used = found.last_used_at ? `, last used ${age(found.last_used_at)}` : "";
  return `${count(found.count, "artifact")} (${size(found.size_bytes)})${used}`;
}

// Fills the main pane with the scope's conversation, or else says what the scope holds.
export async function showScope(view) {
  const label = scopeLabel({ scope: view.scope, scope_key: view.key });
  document.title = `${label} · artifact-stash`;
  const focused = focusedLabel();
  const show = showInDetail(waiting(again));
  try {
    const reply = await getJSON("page/conversation", { scope: view.scope, key: view.key, subgraph: view.subgraph });
    if (reply.conversation) {
      await showConversation(reply.conversation, view, show);
      return refocus(focused);
    }
    const elsewhere = whereItIs(reply, view);
    if (elsewhere) return show(elsewhere);
    const found = await findScope(view);
    if (found) show(notice(label, `${describeUsage(found)}. Pick one from the list, or search them.`));
    else show(notice(label, "Nothing is stored in this scope."));
  } catch (error) {
    show(failure("Cannot read this scope", error, again));
  }
}
