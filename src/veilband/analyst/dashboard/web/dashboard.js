// @ts-nocheck
// Keeps the view in step with the controls. The server builds each view, and escapes its text.
const [form, view, progress, problem, download, ticked, customMix] = [
  "controls", "view", "status", "problem", "download", "ticked", "custom-mix",
].map((id) => document.getElementById(id));
const picker = form.querySelector(".picker");
let request, typing;

function restoreControls() {
  const saved = new URLSearchParams(location.search);
  for (const control of form.elements) {
    if (!saved.has(control.name)) continue;
    if (["radio", "checkbox"].includes(control.type)) {
      control.checked = saved.getAll(control.name).includes(control.value);
    } else {
      control.value = saved.get(control.name);
    }
  }
}

function arrangeControls(fields) {
  const name = fields.get("view");
  for (const control of form.querySelectorAll("[data-views]")) {
    control.hidden = !control.dataset.views.split(" ").includes(name);
  }
  customMix.hidden = name !== "planning" || fields.get("mix") !== "custom";
  if (customMix.hidden) {
    for (const part of customMix.querySelectorAll("input")) fields.delete(part.name);
  }
  ticked.textContent = fields.getAll("attribute").length || "all";
}

async function ask(fields, signal) {
  try {
    const reply = await fetch(`view?${fields}`, { signal });
    const text = await reply.text();
    return reply.ok ? { html: text } : { error: text };
  } catch {
    return { error: "The dashboard has stopped. Start it again, and open the new address that it prints." };
  }
}

async function load() {
  clearTimeout(typing);
  request?.abort();
  const { signal } = (request = new AbortController());
  const fields = new URLSearchParams(new FormData(form));
  arrangeControls(fields);
  history.replaceState(null, "", `?${fields}`);
  view.ariaBusy = "true";
  progress.textContent = "Loading…";
  problem.hidden = true;

  const { html = "", error = "" } = await ask(fields, signal);
  if (signal.aborted) return;
  view.querySelectorAll(".chart").forEach((chart) => Plotly.purge(chart));
  view.innerHTML = html;
  view.ariaBusy = "false";
  progress.textContent = error ? "" : `Updated at ${new Date().toLocaleTimeString()}`;
  problem.textContent = error;
  problem.hidden = !error;
  download.hidden = !view.querySelector(".card");
  download.href = `view.csv?${fields}`;
  download.download = `veilband-${fields.get("view")}.csv`;
  drawCharts(view);
}

form.addEventListener("input", ({ target }) => {
  if (!["number", "date"].includes(target.type)) return load();
  // A half-typed number or year is not worth a query.
  clearTimeout(typing);
  typing = setTimeout(load, 400);
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  load();
});
picker.addEventListener("keydown", ({ key }) => {
  if (key !== "Escape") return;
  picker.open = false;
  picker.firstElementChild.focus();
});
for (const leaving of ["click", "focusin"]) {
  document.addEventListener(leaving, ({ target }) => {
    if (!picker.contains(target)) picker.open = false;
  });
}

restoreControls();
load();
