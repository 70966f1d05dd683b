// A conversation's items, loaded from the latest backwards.

import { messageIn } from "./messages.js";
import { load, refIn, standsForSeveral } from "./refs.js";
import { isLoadedWithList } from "./state.js";

// Returns true if asking again may help, as after an outage. What is missing or damaged stays so.
export const isPassing = (error) => !error.status || error.status === 502;

export class History {
  // The latest first. Each has `refs`, the artifact that holds it if one does, and a `value` or else a `problem`.
  entries = [];
  // The tool of each call that has been loaded, by the call's id.
  callNames = new Map();
  #unread;
  #turn = Promise.resolve();

  // `last` are entries that come after the list's items.
  constructor(list, last = []) {
    this.#unread = [...list.map((value) => ({ value, refs: [] })), ...last];
  }

  get isWhole() {
    return !this.#unread.length;
  }

  // Loads until there are `wanted` entries, or no more. Calls take turns, so that entries keep their order.
  reach(wanted) {
    const readOn = async () => {
      while (this.entries.length < wanted && !this.isWhole) await this.#readOne();
    };
    this.#turn = this.#turn.then(readOn, readOn);
    return this.#turn;
  }

  async #readOne() {
    const entry = this.#unread.at(-1);
    const ref = refIn(entry.value);
    if (!standsForSeveral(ref) && !isLoadedWithList(entry.value)) {
      this.entries.push(this.#unread.pop());
      for (const { call } of messageIn(entry.value)?.parts ?? []) if (call) this.callNames.set(call.id, call.name);
      return;
    }
    let found;
    try {
      const loaded = await load(ref);
      found = (standsForSeveral(ref) ? loaded : [loaded]).map((value) => ({ value, refs: [ref] }));
    } catch (problem) {
      if (isPassing(problem)) throw problem;
      found = [{ problem, refs: [ref] }];
    }
    this.#unread.pop();
    for (const inner of found) this.#unread.push(inner);
  }
}
