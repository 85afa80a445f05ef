// Gets the large parts, checks each against the hash in index.html, and keeps them for the next visit.
import { receive } from "./network.js";

/** @typedef {{ url: string, hash: string, size: number }} Part */

/** @param {(fraction: number) => void} onProgress */
export async function loadParts(onProgress) {
  /** @type {[string, Part][]} */
  const parts = Object.entries(JSON.parse(document.getElementById("parts")?.textContent ?? ""));
  const total = parts.reduce((sum, [, { size }]) => sum + size, 0);
  let arrived = 0;
  const advance = (/** @type {number} */ size) => onProgress((arrived += size) / total);
  // A browser that will not keep them can still run them.
  const cache = await globalThis.caches?.open(`veilband ${location.pathname}`).catch(() => undefined);

  const loaded = await Promise.all(
    parts.map(async ([name, part]) => [name, await load(part, cache, advance)]),
  );
  for (const old of (await cache?.keys()) ?? []) {
    if (!parts.some(([, { url }]) => old.url.endsWith(url))) cache?.delete(old);
  }
  return Object.fromEntries(loaded);
}

/** @param {Part} part @param {Cache | undefined} cache @param {(size: number) => void} advance */
async function load({ url, hash, size }, cache, advance) {
  // Only what has passed the check is kept, under an address that holds its hash.
  const kept = await cache
    ?.match(url)
    .then((found) => found?.arrayBuffer())
    .catch(() => undefined);
  if (kept?.byteLength === size) {
    advance(size);
    return new Uint8Array(kept);
  }
  const { body } = await receive(url, {}, size, advance);
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", body));
  if (`sha256-${btoa(String.fromCharCode(...digest))}` !== hash)
    throw new Error(`${url} is not as it was built.`);
  await cache?.put(url, new Response(body)).catch(() => undefined);
  return body;
}
