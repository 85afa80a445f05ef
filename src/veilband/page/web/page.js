// Passes each press to Python, does the I/O that it asks for, and shows the screen that it ends with.
import { Failure, failAs, showFailure } from "./failures.js";
import { post, restrict } from "./network.js";
import { loadParts } from "./parts.js";
import { startWorker } from "./python.js";
import { fields, offerCalendar, setBusy, setProgress, show } from "./screen.js";
import * as storage from "./storage.js";

// How much of the first bar is the download. The rest is starting Python.
const DOWNLOAD_SHARE = 0.8;

/** @type {import("./python.js").Ask} */
let ask;
/** @type {PageScreen | null} What is shown. Null while Python works. */
let shown = null;

async function start() {
  if (!isSecureContext) throw new Failure("insecure");
  if (typeof WebAssembly !== "object") throw new Failure("browser");
  await storage.alone(storage.load);
  const parts = await loadParts((fraction) => setProgress(DOWNLOAD_SHARE * fraction)).catch(
    failAs("download"),
  );
  ask = await startWorker(parts, setProgress).catch(failAs("browser"));
  setProgress(1);
  await act({ action: "open" });
}

/** @type {Press} */
function press({ action, doing }, files) {
  if (!shown) return;
  const filled = fields();
  shown = null;
  setBusy(doing);
  act({ action, fields: filled }, files).catch(showFailure);
}

/** @param {object} pressed @param {File[]} [files] */
async function act(pressed, files) {
  const screen = await storage.alone(async () => {
    const now = new Date();
    const today = [now.getFullYear(), now.getMonth() + 1, now.getDate()];
    let step = await ask(
      { type: "Press", ...pressed, url: location.href, today, saved: await storage.load() },
      files,
    );
    for (;;) {
      // A report is on disk before it is sent, so a retry can only send the same one.
      if (step.save !== null) await storage.save(step.save);
      if (step.services.length) restrict(document, `connect-src ${step.services.join(" ")}`);
      if (step.screen) return step.screen;
      if (step.pause) await new Promise((resume) => setTimeout(resume, 1000 * Number(step.pause)));
      step = await ask({ type: "Resume", reply: step.post && (await post(step.post)) });
    }
  });
  shown = screen;
  show(screen, press);
  if (screen.download) offerCalendar(...screen.download);
  // One extra entry in the history lets a phone's Back go back a step.
  if (screen.back && !history.state) history.pushState("step", "");
}

const link = location.hash;
addEventListener("popstate", () => {
  if (location.hash !== link) location.reload();
  else if (shown?.back) press(shown.back);
  else if (!history.state) history.back();
});
addEventListener("online", () => shown?.when_online && press(shown.when_online));
start().catch(showFailure);
