// Starts Python from the build's parts, in the page's worker and in the tests under Node.
import { ctr, ecb, gcm } from "@noble/ciphers/aes.js";
import { loadPyodide } from "pyodide";

/** @typedef {(key: Uint8Array, nonce: Uint8Array, associated: Uint8Array, message: Uint8Array) => Uint8Array} Aes */

/** @type {Record<string, Aes>} */
const AES = {
  stream: (key, counter, _, message) => ctr(key, counter).encrypt(message),
  blocks: (key, _, __, message) => ecb(key, { disablePadding: true }).encrypt(message),
  seal: (key, nonce, associated, message) => gcm(key, nonce, associated).encrypt(message),
  unseal: (key, nonce, associated, message) => gcm(key, nonce, associated).decrypt(message),
};

/**
 * @param {Record<string, Uint8Array>} parts
 * @param {Parameters<typeof loadPyodide>[0]} options where Pyodide finds its own parts
 */
export async function startPython(parts, options) {
  const python = await loadPyodide(options);
  for (const name of ["packages.zip", "veilband.zip"]) {
    python.FS.writeFile(`/lib/${name}`, parts[name], { canOwn: true });
  }
  /** @type {(operation: string, ...inputs: import("pyodide/ffi").PyBuffer[]) => unknown} */
  const aes = (operation, ...inputs) => {
    const [key, nonce, associated, message] = inputs.map((input) => input.toJs());
    try {
      return python.toPy(AES[operation](key, nonce, associated, message));
    } catch {
      return undefined;
    }
  };
  python.pyimport("sys").path.append("/lib/veilband.zip");
  python.pyimport("veilband.page.inside.startup").prepare("/lib/packages.zip", aes);
  return python;
}
