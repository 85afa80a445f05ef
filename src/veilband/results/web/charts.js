// @ts-nocheck
// Draws the figures that the page carries as JSON, one at a time so that the page stays responsive.
async function drawCharts(root) {
  const charts = [...root.querySelectorAll(".chart")].map((element) => {
    const figure = JSON.parse(element.firstElementChild.textContent);
    element.replaceChildren();
    element.style.height = `${figure.layout.height}px`;
    return { element, figure };
  });
  for (const { element, figure } of charts) {
    if (!element.isConnected) return;
    await Plotly.newPlot(element, figure.data, figure.layout, { displayModeBar: false, responsive: true });
    element.classList.add("drawn");
    await new Promise((resume) => setTimeout(resume));
  }
}

// Plotly follows a new width only after a delay, which printing does not wait for.
matchMedia("print").addEventListener("change", () => {
  for (const chart of document.querySelectorAll(".chart.drawn")) {
    Plotly.relayout(chart, { width: null, autosize: true });
  }
});

drawCharts(document);
