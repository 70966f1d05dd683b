// Requests, relative to the page so that it works wherever the app is mounted.

export const artifactPath = (id, part) => `api/artifacts/${encodeURIComponent(id)}/${part}`;
export const pagePath = (id, part) => `page/${encodeURIComponent(id)}/${part}`;

export async function request(path, options) {
  const reply = await fetch(path, { ...options, cache: "no-store" }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (reply.ok) return reply;
  const body = await reply.json().catch(() => ({}));
  const error = new Error(body.error ?? `The server answered ${reply.status}.`);
  throw Object.assign(error, { status: reply.status });
}

export const queryOf = (fields) =>
  new URLSearchParams(Object.entries(fields).filter(([, value]) => value || value === 0));

export const getJSON = async (path, fields = {}) => (await request(`${path}?${queryOf(fields)}`)).json();

// The values of a reply in JSON Lines, as they arrive.
export async function* streamJSON(path, fields, signal) {
  const reply = await request(`${path}?${queryOf(fields)}`, { signal });
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}
