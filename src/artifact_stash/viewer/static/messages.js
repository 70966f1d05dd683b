// The messages of OpenAI, Anthropic, Gemini, LangChain, Pydantic AI and OpenTelemetry, in one shape.
//
// A message has a `role`, `parts`, and the `fields` that no part shows. A part is a `text`, a `call`, a `result`,
// a `picture` or some other `value`. What does not have a known shape exactly is a value, and is shown whole.

import { entriesIn, refIn } from "./refs.js";

const ROLES = new Set(["user", "assistant", "system", "developer", "tool", "function", "model", "human", "ai"]);
const LANGCHAIN_ROLES = new Map([
  ["human", "user"], ["ai", "assistant"], ["AIMessageChunk", "assistant"], ["system", "system"], ["tool", "tool"],
]);
const PYDANTIC_ROLES = new Map([["request", "user"], ["response", "assistant"]]);
// The items of OpenAI's Responses API that have no role.
const ITEM_ROLES = new Map([
  ["function_call", "assistant"], ["custom_tool_call", "assistant"], ["reasoning", "assistant"],
  ["function_call_output", "tool"], ["custom_tool_call_output", "tool"],
]);

const FAILED_OUTCOMES = new Set(["failed", "denied", "retried", "interrupted", "skipped"]);

const TEXT = /^((input_|output_|summary_|reasoning_)?text|user-prompt)$/;
const CALL = /^((server_|mcp_)?tool[-_](call|use)|function(_call)?|custom_tool_call|builtin-tool-call)$/;
const RESULT = /^((mcp_|builtin-)?tool[-_](result|return|call_response)|(function|custom_tool)_call_output)$/;
const PICTURE = /^(image|image[-_]url|input_image)$/;
const PICTURE_DATA = /^(data:image\/|https?:\/\/|[\w+/-]{40,}={0,2}$)/;
// A tool's own records may have a `type` too. One with any other key is not taken for a block of content.
const BLOCK_KEYS = new Set([
  "type", "text", "id", "index", "annotations", "citations", "cache_control", "extras", "_meta", "meta",
  "source", "source_type", "image_url", "url", "data", "base64", "mime_type", "mimeType", "detail", "file_id",
  "kind", "media_type", "identifier", "vendor_metadata",
]);

export const isRecord = (value) =>
  Boolean(value) && typeof value === "object" && !Array.isArray(value) && !refIn(value) && !entriesIn(value);
export const isPicture = (value) =>
  refIn(value)?.kind === "data-uri" || (typeof value === "string" && /^data:image\/[\w.+-]+;base64,\S*$/.test(value));

const isAbsent = (value) => value === null || value === undefined;
const isText = (value) => typeof value === "string" || Boolean(refIn(value));
const isEmpty = (value) => isAbsent(value) || value === "" || (typeof value === "object" && !Object.keys(value).length);

// Remembers which fields of which records have been shown, so that the rest can be.
class Reader {
  #taken = new Map();

  // Returns the first of these fields that has a value, and counts it as shown.
  take(record, ...names) {
    const name = names.find((name) => !isAbsent(record[name]));
    if (!this.#taken.has(record)) this.#taken.set(record, new Set());
    this.#taken.get(record).add(name);
    return record[name];
  }

  // Returns the fields that were not taken. Those of `top` are not folded, and are given even if they are empty.
  rest(top) {
    const fields = [];
    for (const [record, taken] of this.#taken) {
      for (const [name, value] of Object.entries(record)) {
        if (taken.has(name) || (isEmpty(value) && record !== top)) continue;
        fields.push({ name, value, isFolded: record !== top || isEmpty(value) });
      }
    }
    return fields;
  }
}

// Returns the message that a value is, or null.
export function messageIn(value) {
  if (!isRecord(value)) return null;
  const reader = new Reader();
  const record = unwrapped(value, reader);
  const frameworkRole = LANGCHAIN_ROLES.get(record.type) ?? PYDANTIC_ROLES.get(record.kind);
  const hasContent = ["content", "parts", "tool_calls", "function_call", "refusal"].some((name) => name in record);
  let role, parts;
  if (ITEM_ROLES.has(record.type)) {
    role = ITEM_ROLES.get(record.type);
    parts = blockParts(record, reader);
  } else if (hasContent && (frameworkRole || ROLES.has(record.role))) {
    role = frameworkRole ?? reader.take(record, "role");
    if (frameworkRole) reader.take(record, "type", "kind");
    parts = messageParts(role, record, reader);
  } else {
    return null;
  }
  // A framework's bookkeeping is folded. A record that only has a role may be anyone's data, so its fields are not.
  const isLangChains = record !== value || "response_metadata" in record;
  const isBookkeeping = isLangChains || PYDANTIC_ROLES.has(record.kind) || ITEM_ROLES.has(record.type);
  if (isBookkeeping) reader.take(record, "class");
  return { role, parts, fields: reader.rest(isBookkeeping ? null : record), stored: value };
}

// Returns the fields of a message that LangChain's `dumpd` or `messages_to_dict` has wrapped, or else the value.
function unwrapped(value, reader) {
  if (value.lc && isRecord(value.kwargs)) return reader.take(value, "kwargs");
  const isWrapped = LANGCHAIN_ROLES.has(value.type) && isRecord(value.data) && !("content" in value);
  if (!isWrapped) return value;
  return { type: reader.take(value, "type"), ...reader.take(value, "data") };
}

function messageParts(role, record, reader) {
  if ((role === "tool" || role === "function") && !record.parts) return [resultPart(record, reader)];
  const parts = contentParts(reader.take(record, "parts", "content"), reader);
  const extras = isRecord(record.additional_kwargs) ? reader.take(record, "additional_kwargs") : {};
  for (const holder of [record, extras]) {
    if (isText(holder.refusal)) parts.push(refusalPart(holder, reader));
    if (isText(holder.reasoning_content)) {
      parts.unshift(...thinkingParts(reader.take(holder, "reasoning_content"), reader));
    }
  }
  reader.take(extras);
  if (isRecord(record.function_call)) parts.push(callPart(reader.take(record, "function_call"), reader));
  for (const name of ["tool_calls", "invalid_tool_calls"]) {
    if (!Array.isArray(record[name]) || !record[name].every(isRecord)) continue;
    for (const item of reader.take(record, name)) {
      const part = callPart(item, reader, name === "invalid_tool_calls");
      // LangChain repeats a call that the provider gave as a block of content.
      const repeated = parts.findIndex(({ call }) => call?.id && call.id === part.call.id);
      if (repeated < 0) parts.push(part);
      else parts[repeated] = part;
    }
  }
  return parts;
}

// Returns the parts of what was loaded for a part's ref, and the fields that they leave.
export function loadedParts(value, isResult) {
  const reader = new Reader();
  const parts = (isResult ? resultParts : contentParts)(value, reader);
  return { parts, fields: reader.rest() };
}

function contentParts(content, reader) {
  if (isAbsent(content) || content === "") return [];
  if (isPicture(content)) return [{ picture: content }];
  if (isText(content)) return [{ text: content }];
  if (isRecord(content)) return blockParts(content, reader);
  const isBlocks = Array.isArray(content) && content.every((item) => isText(item) || isRecord(item));
  return isBlocks ? content.flatMap((item) => contentParts(item, reader)) : [{ value: content }];
}

// Returns the parts of what a tool gave. That is its own data, apart from exact blocks of text or pictures.
function resultParts(content, reader) {
  if (content === undefined) return [];
  if (isPicture(content)) return [{ picture: content }];
  if (isText(content) && content !== "") return [{ text: content }];
  const isBlock = (item) =>
    isRecord(item) &&
    Object.keys(item).every((key) => BLOCK_KEYS.has(key)) &&
    ((TEXT.test(item.type) && isText(item.text)) || pictureSource(item) !== null);
  const items = Array.isArray(content) ? content : [content];
  if (!items.some(isBlock)) return [{ value: content }];
  return items.flatMap((item) => (isBlock(item) ? blockParts(item, reader) : [{ value: item }]));
}

// Returns the parts of one block of a message's content.
function blockParts(block, reader) {
  const kindKey = ["part_kind", "type", "kind"].find((key) => typeof block[key] === "string");
  if (!kindKey) return geminiParts(block, reader);
  const parts = typedParts(block[kindKey], block, reader);
  if (!parts) return [{ value: block }];
  reader.take(block, kindKey);
  return parts;
}

function typedParts(kind, block, reader) {
  if (CALL.test(kind) || kind === "invalid_tool_call") return [callPart(block, reader, kind === "invalid_tool_call")];
  if (RESULT.test(kind) || kind === "retry-prompt") return [resultPart(block, reader)];
  if (pictureSource(block)) return [picturePart(block, reader)];
  if (kind === "refusal" && isText(block.refusal)) return [refusalPart(block, reader)];
  if (kind === "thinking" || kind === "reasoning") {
    const name = ["thinking", "reasoning", "summary", "content"].find((name) => !isEmpty(block[name]));
    return thinkingParts(name ? reader.take(block, name) : [], reader);
  }
  if (isAbsent(block.text ?? block.content) || !(TEXT.test(kind) || kind === "system-prompt")) return null;
  const parts = contentParts(reader.take(block, "text", "content"), reader);
  return kind === "system-prompt" ? parts.map((part) => ({ ...part, label: "System" })) : parts;
}

// Gemini's parts have no type. Each sets one field, which Python spells with underscores and JSON without.
function geminiParts(block, reader) {
  const field = (...names) => names.find((name) => isRecord(block[name]));
  const call = field("function_call", "functionCall");
  const result = field("function_response", "functionResponse");
  const inline = field("inline_data", "inlineData");
  if (call) return [callPart(reader.take(block, call), reader)];
  if (result) return [resultPart(reader.take(block, result), reader)];
  if (inline && pictureSource(block[inline])) return [picturePart(reader.take(block, inline), reader)];
  const set = Object.entries(block).filter(([, value]) => !isAbsent(value));
  const isOnlyText = isText(block.text) && set.every(([name]) => /^(text|thought(_s|S)ignature|thought)$/.test(name));
  if (!isOnlyText) return [{ value: block }];
  const text = reader.take(block, "text");
  return reader.take(block, "thought") ? thinkingParts(text, reader) : [{ text }];
}

const refusalPart = (record, reader) => ({ text: reader.take(record, "refusal"), label: "Refusal", isError: true });

const thinkingParts = (content, reader) => contentParts(content, reader).map((part) => ({ ...part, label: "Thinking" }));

function callPart(record, reader, isInvalid = false) {
  const named = isRecord(record.function) ? reader.take(record, "function") : record;
  reader.take(record, "type");
  return {
    call: {
      id: reader.take(record, "call_id", "tool_call_id", "id"),
      name: reader.take(named, "tool_name", "name"),
      given: reader.take(named, "arguments", "args", "input"),
      error: isInvalid ? reader.take(record, "error") : undefined,
    },
    isError: isInvalid,
  };
}

function resultPart(record, reader) {
  const name = ["content", "output", "response", "result"].find((name) => name in record);
  const content = name && record[name];
  reader.take(record, name);
  const isError =
    record.is_error === true ||
    record.isError === true ||
    record.status === "error" ||
    record.part_kind === "retry-prompt" ||
    FAILED_OUTCOMES.has(record.outcome) ||
    (name === "response" && isRecord(content) && !isEmpty(content.error)); // as Gemini reports one
  if (record.status === "success") reader.take(record, "status");
  return {
    result: {
      id: reader.take(record, "tool_use_id", "tool_call_id", "call_id", "id"),
      name: reader.take(record, "tool_name", "name"),
      parts: resultParts(content, reader),
    },
    isError,
  };
}

// Returns the record and the field that hold a picture's data or address, or null if the block is no picture.
function pictureSource(block) {
  const type = block.media_type ?? block.mime_type ?? block.mimeType;
  const isDeclared = PICTURE.test(block.type ?? block.kind) || block.modality === "image" || /^image\//.test(type);
  const holder = [block.source, block.image_url, block].find(isRecord);
  const holds = (name) => refIn(holder[name]) || (typeof holder[name] === "string" && PICTURE_DATA.test(holder[name]));
  const name = isDeclared && ["image_url", "url", "data", "base64", "content", "uri"].find(holds);
  return name ? { holder, name } : null;
}

function picturePart(block, reader) {
  const { holder, name } = pictureSource(block);
  if (holder !== block) reader.take(block, holder === block.source ? "source" : "image_url");
  return { picture: reader.take(holder, name), type: reader.take(holder, "media_type", "mime_type", "mimeType") };
}
