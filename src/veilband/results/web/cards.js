// What cards do in the dashboard and the report: draw, search, copy and print.

/**
 * Draws the charts that the page carries as JSON, one at a time so that the page stays responsive.
 * @param {ParentNode} root
 */
async function drawCharts(root) {
  const charts = [...root.querySelectorAll("div")].filter((each) => each.matches(".chart")).map((element) => {
    const chart = JSON.parse(element.textContent);
    element.replaceChildren();
    element.style.height = `${chart.layout.height}px`;
    return { element, chart };
  });
  for (const { element, chart } of charts) {
    if (!element.isConnected) return;
    await Plotly.newPlot(element, chart.data, chart.layout, { displayModeBar: false, responsive: true });
    element.classList.add("drawn");
    await new Promise((resume) => setTimeout(resume));
  }
}

/**
 * Keeps the rows that hold every word of a search, in themselves or in their section's heading.
 * @param {HTMLInputElement} search
 */
function searchTable(search) {
  const words = search.value.toLowerCase().split(/\s+/);
  for (const section of search.parentElement?.querySelectorAll("tbody") ?? []) {
    const heading = section.querySelector(".section")?.textContent ?? "";
    const rows = [...section.rows].filter((row) => !row.matches(".section"));
    for (const row of rows) {
      const text = `${heading} ${row.cells[0].textContent}`.toLowerCase();
      row.hidden = !words.every((word) => text.includes(word));
    }
    section.hidden = rows.every((row) => row.hidden);
  }
}

document.addEventListener("input", ({ target }) => {
  if (target instanceof HTMLInputElement && target.type === "search") searchTable(target);
});

document.addEventListener("click", ({ target }) => {
  const table = target instanceof HTMLElement && target.closest(".copy")?.parentElement?.querySelector("table");
  if (!table) return;
  // A copied selection keeps its borders and type in a word processor, as bare HTML would not.
  getSelection()?.selectAllChildren(table.parentElement ?? table);
  target.textContent = document.execCommand("copy") ? "Copied" : "Selected: now copy it";
});

addEventListener("beforeprint", () => {
  const closed = [...document.querySelectorAll("details")].filter((each) => !each.open);
  /** @param {boolean} printing */
  const arrange = (printing) => {
    for (const details of closed) details.open = printing;
    // Plotly follows a new width only after a delay, which printing does not wait for.
    for (const chart of document.querySelectorAll(".chart.drawn")) {
      const width = Number.parseInt(getComputedStyle(chart).getPropertyValue("--print-width"));
      Plotly.relayout(chart, printing ? { width } : { width: null, autosize: true });
    }
  };
  arrange(true);
  addEventListener("afterprint", () => arrange(false), { once: true });
});

drawCharts(document);
