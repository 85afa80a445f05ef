// The two steps of the build that need Node: `precompile SOURCE TARGET OPTIMIZE` and `brotli SOURCE TARGET`.
import { readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { brotliCompressSync, constants } from "node:zlib";

const [step, source, target, optimize] = process.argv.slice(2);
const content = new Uint8Array(readFileSync(source));

if (step === "brotli") {
  writeFileSync(target, brotliCompressSync(content, { params: { [constants.BROTLI_PARAM_LGWIN]: 24 } }));
} else {
  /** @type {typeof import("pyodide")} Unlike `import`, `require` looks in NODE_PATH. */
  const { loadPyodide } = createRequire(import.meta.url)("pyodide");
  const python = await loadPyodide({ env: { PYTHONHASHSEED: "0" } });
  python.runPython(readFileSync(new URL("precompile.py", import.meta.url), "utf8"));
  const packed = python.globals.get("precompiled")(python.toPy(content), Number(optimize));
  writeFileSync(target, packed.toJs());
}
