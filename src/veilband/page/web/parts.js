// Gets the large parts, checks each against the hash in index.html, and keeps them for the next visit.
import { receive } from "./network.js";

/** @typedef {{ url: string, hash: string, size: number }} Part */

/** @param {(fraction: number) => void} onProgress */
export async function loadParts(onProgress) {
  /** @type {[string, Part][]} */
  const parts = Object.entries(JSON.parse(document.getElementById("parts")?.textContent ?? ""));
  // A browser that will not keep them can still run them.
  const cache = await globalThis.caches?.open(`veilband ${location.pathname}`).catch(() => undefined);
  const total = parts.reduce((sum, [, { size }]) => sum + size, 0);
  const arrived = parts.map(() => 0);

  const loading = parts.map(async ([name, part], index) => {
    const kept = await cache
      ?.match(part.url)
      .then((found) => found && checked(found, part))
      .catch(() => undefined);
    const advance = (/** @type {number} */ size) => {
      arrived[index] = size;
      onProgress(arrived.reduce((sum, each) => sum + each) / total);
    };
    if (kept) {
      advance(part.size);
      return [name, kept];
    }
    const { body } = await receive(part.url, {}, advance);
    const content = await checked(body, part);
    await cache?.put(part.url, new Response(body)).catch(() => undefined);
    return [name, content];
  });
  const loaded = Object.fromEntries(await Promise.all(loading));
  for (const old of (await cache?.keys()) ?? []) {
    if (!parts.some(([, { url }]) => old.url.endsWith(url))) cache?.delete(old);
  }
  return loaded;
}

/** @param {Blob | Response} body @param {Part} part */
async function checked(body, { url, hash }) {
  const content = new Uint8Array(await body.arrayBuffer());
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", content));
  if (`sha256-${btoa(String.fromCharCode(...digest))}` !== hash)
    throw new Error(`${url} is not the file that was built.`);
  return content;
}
