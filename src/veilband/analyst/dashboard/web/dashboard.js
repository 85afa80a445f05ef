// Keeps the view in step with the controls and the reports. The server builds each view, and escapes its text.

const TYPING_PAUSE = 400;
const SLOW_ANSWER = 5000;
const UPDATE_EVERY = 30_000;

const form = document.forms[0];
const [view, progress, problem, download] = ["view", "status", "problem", "download"].map(
  (id) => /** @type {HTMLElement} */ (document.getElementById(id)),
);
const pickers = [...form.querySelectorAll("details")];

/** The view on screen. Its CSV came in the same reply, so a download holds the very same numbers. */
let shown = { fields: "", html: "", csv: "", time: "" };
let request = new AbortController();
let timer = 0;

function restoreControls() {
  const saved = new URLSearchParams(location.search);
  form.reset();
  for (const control of [...form.querySelectorAll("input"), ...form.querySelectorAll("select")]) {
    if (!saved.has(control.name)) continue;
    if (control instanceof HTMLInputElement && ["radio", "checkbox"].includes(control.type)) {
      control.checked = saved.getAll(control.name).includes(control.value);
    } else {
      control.value = saved.get(control.name) ?? "";
    }
  }
}

/** Shows each set of controls while the control named in `data-when` has one of the values after it. */
function arrangeControls() {
  for (const set of form.querySelectorAll("fieldset")) {
    const [name, ...values] = set.dataset.when?.split(" ") ?? [];
    const control = /** @type {{value: string}} */ (form.elements.namedItem(name));
    set.hidden = set.disabled = !values.includes(control.value);
  }
  for (const picker of pickers) {
    const count = picker.getElementsByTagName("span")[0];
    count.textContent = String(picker.querySelectorAll(":checked").length || count.dataset.none);
  }
}

/**
 * @param {string} fields
 * @param {AbortSignal} signal
 * @returns {Promise<{html: string, csv: string} | {error: string}>}
 */
async function ask(fields, signal) {
  // A browser sends a date that it cannot read as no date at all.
  const unread = [...form.querySelectorAll("input")].find((each) => each.matches(":enabled") && each.validity.badInput);
  if (unread) return { error: `The date under “${unread.title}” is unfinished, or does not exist. Correct or clear it.` };
  try {
    const reply = await fetch(`view?${fields}`, { signal });
    return reply.ok ? await reply.json() : { error: await reply.text() };
  } catch {
    return { error: "The dashboard has stopped. Start it again, and open the new address that it prints." };
  }
}

/**
 * Replaces the view. Its tables stay open, searched and scrolled as they were.
 * @param {string} html
 */
function replaceView(html) {
  const tables = () => new Map([...view.querySelectorAll("details")].map((details) => [
    `${details.closest(".card")?.firstElementChild?.textContent} ${details.firstElementChild?.textContent}`,
    details,
  ]));
  const before = tables();
  const scrolled = new Map([...before].map(([name, old]) => [name, old.querySelector(".scroll")?.scrollTop]));
  const focused = document.activeElement;
  view.querySelectorAll(".chart").forEach((chart) => Plotly.purge(chart));
  view.innerHTML = html;
  for (const [name, details] of tables()) {
    const old = before.get(name);
    if (!old) continue;
    details.open = old.open;
    const search = details.querySelector("input");
    if (search) {
      search.value = old.querySelector("input")?.value ?? "";
      searchTable(search);
    }
    details.querySelector(".scroll")?.scrollTo(0, scrolled.get(name) ?? 0);
    if (old.contains(focused)) (search ?? details.querySelector("summary"))?.focus({ preventScroll: true });
  }
  drawCharts(view);
}

/** Asks for the view that the controls describe. A `quiet` update shows no sign of waiting. */
async function load(quiet = false) {
  clearTimeout(timer);
  request.abort();
  const { signal } = (request = new AbortController());
  arrangeControls();
  const fields = String(new URLSearchParams([...new FormData(form)].map(([name, value]) => [name, `${value}`])));
  if (location.search !== `?${fields}`) history[shown.time ? "pushState" : "replaceState"](null, "", `?${fields}`);
  if (!quiet) {
    view.setAttribute("aria-busy", "true");
    progress.textContent = "Loading…";
  }
  timer = window.setTimeout(() => {
    progress.textContent = "Still waiting for the collector. It is busy, or does not answer.";
  }, SLOW_ANSWER);

  const began = performance.now();
  const reply = await ask(fields, signal);
  if (signal.aborted) return;
  const failed = "error" in reply;
  // After a failure, the last numbers stay only if they are what the controls still describe.
  if (!failed || fields !== shown.fields) {
    const { html, csv } = failed ? { html: "", csv: "" } : reply;
    if (html !== shown.html) replaceView(html);
    shown = { fields, html, csv, time: new Date().toLocaleTimeString() };
  }
  view.setAttribute("aria-busy", "false");
  progress.textContent = shown.html && `${failed ? "These numbers are from" : "Updated at"} ${shown.time}`;
  problem.textContent = failed ? reply.error : "";
  problem.hidden = !failed;
  download.hidden = !shown.csv;
  clearTimeout(timer);
  // A costly view is updated less often, so that an open tab never keeps the collector busy.
  timer = window.setTimeout(update, Math.max(UPDATE_EVERY, 20 * (performance.now() - began)));
}

function update() {
  if (document.hidden) timer = window.setTimeout(update, TYPING_PAUSE);
  else load(true);
}

function loadAfterTyping() {
  request.abort();
  clearTimeout(timer);
  timer = window.setTimeout(load, TYPING_PAUSE);
}

form.addEventListener("input", ({ target }) => {
  if (target instanceof HTMLInputElement && ["text", "date"].includes(target.type)) loadAfterTyping();
  else load();
});
// Typing half a date into an empty field raises no input event.
form.addEventListener("keyup", ({ target }) => {
  if (target instanceof HTMLInputElement && target.type === "date") loadAfterTyping();
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  load();
});
addEventListener("popstate", () => {
  restoreControls();
  load();
});
download.addEventListener("click", () => {
  const link = document.createElement("a");
  // Without the byte order mark, Excel misreads every letter outside ASCII.
  link.href = URL.createObjectURL(new Blob(["\ufeff", shown.csv], { type: "text/csv" }));
  link.download = `veilband-${new URLSearchParams(shown.fields).get("view")}.csv`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), UPDATE_EVERY);
});

for (const picker of pickers) {
  picker.querySelector("button")?.addEventListener("click", () => {
    for (const box of picker.querySelectorAll("input")) box.checked = false;
    load();
  });
  picker.addEventListener("keydown", ({ key }) => {
    if (key !== "Escape") return;
    picker.open = false;
    picker.querySelector("summary")?.focus();
  });
  for (const leaving of ["click", "focusin"]) {
    document.addEventListener(leaving, ({ target }) => {
      if (target instanceof Node && !picker.contains(target)) picker.open = false;
    });
  }
}

restoreControls();
load();
