// Runs a Python file on a built page's runtime, under Node: `SITE SCRIPT FOLDER...`. It can read the folders.
import { readFileSync, readdirSync } from "node:fs";
import { basename, join } from "node:path";
import { startPython } from "../../src/veilband/page/web/runtime.js";

const [site, script, ...folders] = process.argv.slice(2);
const names = readdirSync(site, { recursive: true, encoding: "utf8" }).filter((name) =>
  name.endsWith(".zip"),
);
const paths = Object.fromEntries(names.map((name) => [basename(name), join(site, name)]));
const parts = Object.fromEntries(
  Object.entries(paths).map(([name, path]) => [name, new Uint8Array(readFileSync(path))]),
);

const python = await startPython(parts, { stdLibURL: paths["stdlib.zip"] });
for (const folder of folders) {
  python.FS.mkdirTree(folder);
  python.mountNodeFS(folder, folder);
}
try {
  python.runPython(
    `import runpy, sys; sys.argv[1:] = ${JSON.stringify(folders)}; sys.path.append(sys.argv[1])`,
  );
  python.runPython(`runpy.run_path(${JSON.stringify(script)}, run_name="__main__")`);
} catch (error) {
  console.error(String(error));
  process.exitCode = 1;
}
