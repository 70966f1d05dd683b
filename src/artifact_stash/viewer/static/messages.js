// The messages of OpenAI, Anthropic, LangChain, Pydantic AI and OpenTelemetry, in one shape: a role,
// and parts that are each a `text`, a `call`, a `result`, a `picture` or some `other` value.

import { refIn } from "./refs.js";

const ROLES = { human: "user", ai: "assistant", AIMessageChunk: "assistant", system: "system", tool: "tool", request: "user", response: "assistant" };
const ITEMS = { function_call: "assistant", reasoning: "assistant", function_call_output: "tool" };
const isRecord = (value) => value && typeof value === "object" && !Array.isArray(value) && !refIn(value);
const own = (table, name) => (typeof name === "string" && Object.hasOwn(table, name) ? table[name] : undefined);

// Null for what is no message.
export function messageIn(value) {
  if (!isRecord(value)) return null;
  if (value.lc && isRecord(value.kwargs)) return messageIn(value.kwargs);
  if (own(ROLES, value.type) && isRecord(value.data)) return messageIn({ type: value.type, ...value.data });
  if (own(ITEMS, value.type)) return { role: ITEMS[value.type], parts: partsIn(value) };
  const role = typeof value.role === "string" ? value.role : own(ROLES, value.type ?? value.kind);
  if (!role || !("content" in value || "parts" in value || "tool_calls" in value)) return null;
  const content = value.parts ?? value.content;
  if (role === "tool" && !value.parts) return { role, parts: [{ result: { id: value.tool_call_id, name: value.name, content } }] };
  const parts = partsIn(content);
  const calls = (Array.isArray(value.tool_calls) ? value.tool_calls : []).filter(isRecord).map(callIn);
  return { role, parts: [...parts, ...calls.filter(({ call }) => !call.id || !parts.some((part) => part.call?.id === call.id))] };
}

function callIn(part) {
  const named = part.function ?? part;
  const id = part.call_id ?? part.tool_call_id ?? part.id;
  return { call: { id, name: named.tool_name ?? named.name, given: named.arguments ?? named.args ?? named.input } };
}

function pictureIn(part) {
  const source = part.source ?? part.image_url ?? part;
  const data = isRecord(source) ? (source.url ?? source.data ?? source.base64 ?? source.content ?? source.uri) : source;
  return { picture: data, type: source.media_type ?? part.mime_type ?? part.mimeType };
}

export function partsIn(content) {
  if (Array.isArray(content)) return content.every((item) => isRecord(item) && !item.type && !item.kind && !item.part_kind) && content.length ? [{ other: content }] : content.flatMap(partsIn);
  if (content === null || content === undefined || content === "") return [];
  if (refIn(content)?.kind === "data-uri" || (typeof content === "string" && content.startsWith("data:image/"))) return [{ picture: content }];
  if (typeof content === "string" || refIn(content)) return [{ text: content }];
  const kind = String(content.part_kind ?? content.type ?? content.kind);
  if (/^(tool[-_](call|use)|function_call|builtin-tool-call)$/.test(kind)) return [callIn(content)];
  if (/^(tool[-_](result|return|call_response)|function_call_output|retry-prompt|builtin-tool-return)$/.test(kind)) {
    const id = content.tool_use_id ?? content.tool_call_id ?? content.call_id ?? content.id;
    return [{ result: { id, name: content.tool_name, content: content.content ?? content.output ?? content.response ?? content.result } }];
  }
  if (/image/.test(`${kind} ${content.modality} ${content.media_type} ${content.mime_type}`)) return [pictureIn(content)];
  if (/^(thinking|reasoning)$/.test(kind)) return partsIn(content.thinking ?? content.summary ?? content.content).map((part) => ({ ...part, label: "thinking" }));
  if (kind === "system-prompt") return partsIn(content.content).map((part) => ({ ...part, label: "system" }));
  return /text$|^user-prompt$/.test(kind) ? partsIn(content.text ?? content.content) : [{ other: content }];
}
