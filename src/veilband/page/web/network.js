// Every request that the page makes. None carries a cookie or a referrer, or follows a redirect.

/** @type {RequestInit} */
const BARE = { credentials: "omit", referrerPolicy: "no-referrer", redirect: "error" };
const DEADLINE_MS = 20_000;

/** Adds a content policy, which can only narrow those in force. @param {Document} page @param {string} content */
export function restrict(page, content) {
  page.head.append(
    Object.assign(page.createElement("meta"), { httpEquiv: "Content-Security-Policy", content }),
  );
}

/**
 * @param {string} url
 * @param {RequestInit} options
 * @param {number} mostBytes a longer reply is an error
 * @param {(size: number) => void} [onChunk]
 */
export async function receive(url, options, mostBytes, onChunk) {
  const response = await fetch(url, { ...options, ...BARE });
  const reader = response.body?.getReader();
  const room = new Uint8Array(mostBytes);
  let size = 0;
  for (let next; (next = await reader?.read()) && !next.done; size += next.value.length) {
    room.set(next.value, size);
    onChunk?.(next.value.length);
  }
  return { response, body: room.subarray(0, size) };
}

/** Sends one of the device's requests. Without a reply, it says why. @param {Post} request */
export async function post({ url, body, credential, most_bytes }) {
  const headers = {
    "Content-Type": "application/json",
    ...(credential && { Authorization: `Bearer ${credential}` }),
  };
  const signal = AbortSignal.timeout(DEADLINE_MS);
  try {
    const got = await receive(url, { method: "POST", body, headers, signal }, most_bytes);
    const retry_after = got.response.headers.get("Retry-After") ?? "";
    return { status: got.response.status, body: new TextDecoder().decode(got.body), retry_after };
  } catch {
    return signal.aborted ? "late" : "failed";
  }
}
