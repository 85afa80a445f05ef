// The two steps of the build that need Node:
// `precompile SOURCE TARGET PYODIDE_URL OPTIMIZE` and `brotli SOURCE TARGET`.
import { readFileSync, writeFileSync } from "node:fs";
import { brotliCompressSync, constants } from "node:zlib";

const [step, source, target, pyodide, optimize] = process.argv.slice(2);
const content = new Uint8Array(readFileSync(source));

if (step === "brotli") {
  writeFileSync(target, brotliCompressSync(content, { params: { [constants.BROTLI_PARAM_LGWIN]: 24 } }));
} else {
  /** @type {typeof import("pyodide")} */
  const { loadPyodide } = await import(pyodide);
  const python = await loadPyodide({ env: { PYTHONHASHSEED: "0" } });
  python.runPython(readFileSync(new URL("precompile.py", import.meta.url), "utf8"));
  const packed = python.globals.get("precompiled")(python.toPy(content), Number(optimize));
  writeFileSync(target, packed.toJs());
}
