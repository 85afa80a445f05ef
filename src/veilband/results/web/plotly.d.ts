// The little of Plotly's interface that the pages use.
declare const Plotly: {
  newPlot(element: Element, data: object[], layout: object, config: object): Promise<unknown>;
  relayout(element: Element, layout: object): Promise<unknown>;
  purge(element: Element): void;
};
