// Runs Python off the page's thread. It has no network: the page hands it every part and every reply.
import createPyodideModule from "pyodide/pyodide.asm.mjs";
import { info } from "pyodide/pyodide-lock.json";
import { startPython } from "./runtime.js";

const PICKED = "/picked";

// WebKit runs finalisers in the middle of a file read, while Python cannot take them.
globalThis.FinalizationRegistry = /** @type {any} */ (
  class extends /** @type {new (finalise: (held: unknown) => void) => object} */ (FinalizationRegistry) {
    /** @param {(held: unknown) => void} finalise */
    constructor(finalise) {
      super((held) => setTimeout(finalise, 0, held));
    }
  }
);

/** @param {Record<string, Uint8Array<ArrayBuffer>>} parts */
async function start(parts) {
  // Pyodide can only fetch its standard library and its interpreter, and would hide a failure to compile.
  globalThis.fetch = async (url) => new Response(String(url).endsWith(".zip") ? parts["stdlib.zip"] : null);
  WebAssembly.instantiateStreaming = (_, imports) => {
    const compiling = WebAssembly.instantiate(parts["python.wasm"], imports);
    compiling.catch(reportError);
    return compiling;
  };
  const lockFileContents = /** @type {any} */ ({ info, packages: {} });
  const python = await startPython(parts, {
    indexURL: `${location.origin}/`,
    lockFileContents,
    createPyodideModule,
  });
  // Python has its own copies now.
  parts = {};
  /** @type {(done: number, total?: number) => void} */
  const progress = (done, total) => void (total && postMessage({ progress: done / total }));
  const bridge = python.pyimport("veilband.page.inside.bridge").Bridge(PICKED, progress);
  const { FS } = /** @type {any} */ (python);
  /** @param {File[]} files They are mounted, not copied, so one of any size is read in pieces. */
  const mount = (files) => FS.mount(FS.filesystems.WORKERFS, { files }, PICKED);
  FS.mkdir(PICKED);
  mount([]);

  onmessage = ({ data: { message, files } }) => {
    if (files.length) {
      FS.unmount(PICKED);
      mount(files);
    }
    postMessage({ answer: bridge.answer(message) });
  };
  postMessage({ answer: "null" });
}

onmessage = ({ data }) => start(data).catch(reportError);
