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
 * @param {(size: number) => void} onSize told how many bytes have come, and may throw to stop
 */
export async function receive(url, options, onSize) {
  const response = await fetch(url, { ...options, ...BARE });
  const chunks = [];
  const reader = response.body?.getReader();
  for (let size = 0, next; (next = await reader?.read()) && !next.done;) {
    chunks.push(next.value);
    onSize((size += next.value.length));
  }
  return { response, body: new Blob(chunks) };
}

/** Sends one of the device's requests. Without a reply, it says why. @param {Post} request */
export async function post({ url, body, credential, most_bytes }) {
  const headers = {
    "Content-Type": "application/json",
    ...(credential && { Authorization: `Bearer ${credential}` }),
  };
  const signal = AbortSignal.timeout(DEADLINE_MS);
  try {
    const got = await receive(url, { method: "POST", body, headers, signal }, (size) => {
      if (size > most_bytes) throw new RangeError("The reply is too long.");
    });

    return {
      status: got.response.status,
      body: await got.body.text(),
      retry_after: got.response.headers.get("Retry-After") ?? "",
    };
  } catch {
    return signal.aborted ? "late" : "failed";
  }
}
