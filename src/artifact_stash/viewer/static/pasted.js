// The ids in whatever someone pastes.

export const ID = /artifact_[0-9a-f]{32}(?:_[0-9a-f]{32}_[0-9a-f]{16})?/g;
// A preview may mention other ids. Each level of JSON inside a string adds backslashes.
const PREVIEW = /(?<!\\)(\\*)(["'])preview\1\2\s*:\s*\1(["']).*?(?<!\\)\1\3/gs;
// An envelope, a compact marker, a span's ref or a message: what reads as a value, and not as ids.
export const STATE = /["'](?:artifact_stash|role|part_kind|tool_call_id|lc|gen_ai\.\w+\.messages(?:_ref)?|artifact_stash\.attributes_ref)\\*["']\s*:|["']as\\*["']\s*:\s*\\*["'](?:items|entries|json)|["']type\\*["']\s*:\s*\\*["'](?:human|ai|function_call)\b/;
// A database's row: in hex, which without a prefix must be longer than a digest, or as Python's bytes.
const PACKED = /^(?:(?:\\x|0x|x')[0-9a-f]{40,}'?|[0-9a-f]{130,}|b['"]\\x.*)$/i;
const FIELD = /["']artifact_id\\*["']\s*:\s*\\*["']([\w-]+)/g;

export function idsIn(pasted) {
  const text = pasted.replace(PREVIEW, "");
  const fields = [...text.matchAll(FIELD)].map((found) => found[1]);
  return [...new Set([...(text.match(ID) ?? []), ...fields])];
}

const METADATA = /(?<!\\)(\\*)["']?metadata\1["']?\s*[:=]\s*(?=\{)/g;

// Returns the index after the object that opens at `start`, or -1 if it never closes. `escapes` is the
// backslashes that stand before each of its quotes.
function endOfObject(text, start, escapes) {
  const beforeQuote = `(?<!\\\\)\\\\{${escapes.length}}`;
  const tokens = new RegExp(`${beforeQuote}(["']).*?${beforeQuote}\\1|[{}]`, "gs");
  tokens.lastIndex = start;
  let depth = 0;
  for (const { 0: token, index } of text.matchAll(tokens)) {
    if (token === "{") depth += 1;
    if (token === "}") depth -= 1;
    if (!depth) return index + 1;
  }
  return -1;
}

// Returns the text without previews and refs' metadata. Users wrote those, so they may hold any key or id.
function withoutUserData(pasted) {
  const text = pasted.replace(PREVIEW, "");
  if (!text.includes("size_bytes")) return text;
  let kept = "";
  let from = 0;
  for (const { 0: key, 1: escapes, index } of text.matchAll(METADATA)) {
    if (index < from) continue;
    const end = endOfObject(text, index + key.length, escapes);
    if (end < 0) break;
    kept += text.slice(from, index);
    from = end;
  }
  return kept + text.slice(from);
}

// Returns the fields of the address that show a saved state or whole ids, or null if it has neither.
export function meaningOf(pasted) {
  const bare = withoutUserData(pasted);
  if (STATE.test(bare) || PACKED.test(pasted)) return { pasted };
  const isOneRef = bare.includes("size_bytes") && idsIn(bare).length === 1;
  const ids = idsIn(isOneRef ? bare : pasted);
  if (!ids.length) return null;
  return ids.length > 1 ? { ids: ids.join(",") } : { id: ids[0] };
}

// Returns the fields of the address for the end of an id, or for an id of another form, or else null.
export function partialMeaningOf(pasted) {
  const ending = pasted.match(/^(?:…|\.\.\.)?([0-9a-f]{6,32})$/i)?.[1];
  if (ending) return { ending: ending.toLowerCase() };
  const id = pasted.match(/^(?:\w+:\/\/)?([\w-]+)$/)?.[1];
  return id ? { id } : null;
}
