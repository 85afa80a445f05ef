// The page's end of the worker.
import { restrict } from "./network.js";

/** @typedef {(message: object, files?: File[]) => Promise<Step>} Ask */

/**
 * @param {Record<string, Uint8Array<ArrayBuffer>>} parts
 * @param {(fraction: number) => void} onProgress
 * @returns {Promise<Ask>}
 */
export async function startWorker(parts, onProgress) {
  // A worker takes its policy from the document that makes it. This one's allows no request at all.
  const frame = document.body.appendChild(Object.assign(document.createElement("iframe"), { hidden: true }));
  const inner = /** @type {typeof window} */ (frame.contentWindow);
  restrict(inner.document, "default-src 'none'; script-src 'wasm-unsafe-eval'; worker-src blob:");
  const source = URL.createObjectURL(new Blob([parts["worker.js"]], { type: "text/javascript" }));
  const worker = new inner.Worker(source, { type: "module" });

  /** @type {(data: object, transfer?: Transferable[]) => Promise<Step>} */
  const call = (data, transfer = []) =>
    new Promise((resolve, reject) => {
      worker.onmessage = (event) => {
        if ("answer" in event.data) resolve(JSON.parse(event.data.answer));
        else onProgress(event.data.progress);
      };
      worker.onerror = reject;
      worker.postMessage(data, transfer);
    });
  await call(
    parts,
    Object.values(parts).map((part) => part.buffer),
  );
  return (message, files = []) => call({ message: JSON.stringify(message), files });
}
