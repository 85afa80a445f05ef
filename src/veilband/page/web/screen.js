// Shows one screen, and what the page is busy with.
import { drawBlocks, element } from "./blocks.js";

// Each redraw of the bar takes time from the work that it shows.
const PROGRESS_STEP = 0.02;

const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const [place, working, doing] = ["screen", "working", "doing"].map(byId);
const progress = /** @type {HTMLProgressElement} */ (byId("progress"));

/** @param {PageScreen} screen @param {Press} press */
export function show({ title, blocks, buttons, study, stage, mark, back }, press) {
  const heading = element("h1", { tabIndex: -1 }, title);
  const form = element(
    "form",
    { noValidate: true },
    (back || stage) &&
      element(
        "div",
        { className: "top" },
        ...drawBlocks(back ? [back] : [], press),
        stage && drawStage(...stage),
      ),
    mark && element("div", { className: `mark ${mark}` }),
    heading,
    ...drawBlocks([...blocks, ...buttons], press),
  );
  form.onsubmit = (event) => event.preventDefault();
  place.replaceChildren(form);
  byId("study").textContent = study || "Veilband";
  document.title = title;
  setBusy("");
  scrollTo(0, 0);
  /** @type {HTMLElement} */ (form.querySelector("[data-wrong]") ?? heading).focus();
}

/** @param {number} number @param {number} count */
function drawStage(number, count) {
  const dots = Array.from({ length: count }, (_, index) =>
    element("i", { className: index < number ? "reached" : "" }),
  );
  return element("p", { className: "stage" }, `Step ${number} of ${count}`, ...dots);
}

/** What is filled in, by field. */
export const fields = () => Object.fromEntries(new FormData(place.querySelector("form") ?? undefined));

/** @param {string} text empty when the work is done */
export function setBusy(text) {
  place.inert = Boolean(text) && Boolean(place.querySelector("form"));
  working.className = text ? "" : "idle";
  doing.textContent = text;
  setProgress(null);
}

/** @param {number | null} fraction null if it is not known */
export function setProgress(fraction) {
  if (fraction === null) progress.removeAttribute("value");
  else if (progress.position < 0 || Math.abs(fraction - progress.value) >= PROGRESS_STEP)
    progress.value = fraction;
}

/** @param {string} name @param {string} calendar */
export function offerCalendar(name, calendar) {
  element("a", {
    download: name,
    href: URL.createObjectURL(new Blob([calendar], { type: "text/calendar" })),
  }).click();
}
