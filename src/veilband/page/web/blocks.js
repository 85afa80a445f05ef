// Draws each kind of block. All text goes in as text nodes.

const MOST_CARDS = 8;

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, unknown>} properties
 * @param {(Node | string | false | null)[]} children empty ones are left out
 */
export function element(tag, properties, ...children) {
  const made = document.createElement(tag);
  Object.assign(made, properties);
  made.append(...children.flatMap((child) => child || []));
  return made;
}

/** @type {{ [Type in keyof Blocks]: (block: Blocks[Type], press: Press) => HTMLElement }} */
const DRAW = {
  Text: ({ text, look }) =>
    element("p", { className: look, role: look.includes("problem") ? "alert" : null }, text),
  Heading: ({ text }) => element("h2", {}, text),
  Points: ({ items, numbered }) =>
    element(numbered ? "ol" : "ul", { className: "points" }, ...items.map((item) => element("li", {}, item))),
  Facts: ({ title, rows }) =>
    element(
      "section",
      { className: "facts" },
      title && element("h2", {}, title),
      element("dl", {}, ...rows.map(fact)),
    ),
  Details: ({ summary, blocks }, press) =>
    element("details", {}, element("summary", {}, summary), ...drawBlocks(blocks, press)),
  Meter: ({ label, fraction }) =>
    element("label", { className: "meter" }, label, element("progress", { value: fraction })),
  Entry: entry,
  Options: (block) => (block.options.length > MOST_CARDS ? menu(block) : cards(block)),
  Button: button,
  Picker: picker,
};

/** @type {(blocks: Block[], press: Press) => HTMLElement[]} */
export const drawBlocks = (blocks, press) =>
  blocks.map((block) => DRAW[block.type](/** @type {any} */ (block), press));

/** @param {[string, string, string]} row */
const fact = ([label, value, note]) =>
  element(
    "div",
    {},
    element("dt", {}, label),
    element("dd", {}, value),
    note && element("dd", { className: "note" }, note),
  );

/** A field's hint and error, tied to its control for screen readers. @param {Field} field @param {HTMLElement} control */
function notes({ name, hint, error }, control) {
  const id = `about-${name}`;
  control.setAttribute("aria-describedby", id);
  if (error) control.dataset.wrong = "";
  return element(
    "div",
    { id },
    hint && element("p", { className: "quiet" }, hint),
    error && element("p", { className: "error" }, error),
  );
}

/** @param {Field} field @param {HTMLElement} control @param {string} unit */
function labelled(field, control, unit = "") {
  control.id = `field-${field.name}`;
  control.ariaInvalid = field.error ? "true" : null;
  const label = element(
    "label",
    { htmlFor: control.id },
    field.label,
    unit && element("span", { className: "unit" }, ` (${unit})`),
  );
  return element("div", { className: "field" }, label, notes(field, control), control);
}

/** @param {Blocks["Entry"]} field */
function entry(field) {
  const { name, value, kind } = field;
  // Without autocomplete and spell checking, the browser neither keeps what is typed nor sends it away.
  const input = element("input", {
    name,
    type: kind === "date" ? "date" : "text",
    value,
    autocomplete: "off",
    spellcheck: false,
  });
  if (kind === "number") input.inputMode = "decimal";
  return labelled(field, input, field.unit);
}

/** @param {Blocks["Options"]} field */
function menu(field) {
  const options = field.options.map(
    ({ value, label }) => new Option(label, value, false, value === field.value),
  );
  return labelled(
    field,
    element("select", { name: field.name, autocomplete: "off" }, new Option("Choose one", ""), ...options),
  );
}

/** @param {Blocks["Options"]} field */
function cards(field) {
  const group = element("fieldset", { className: "field", tabIndex: -1 }, element("legend", {}, field.label));
  const options = field.options.map(({ value, label, text, tag }) =>
    element(
      "label",
      { className: "card" },
      element("input", { type: "radio", name: field.name, value, checked: value === field.value }),
      element(
        "span",
        {},
        element("b", {}, label),
        tag && " ",
        tag && element("small", {}, tag),
        text && element("span", { className: "quiet" }, text),
      ),
    ),
  );
  group.append(notes(field, group), ...options);
  return group;
}

/** Enter in a field clicks the one that submits. @param {Button} block @param {Press} press */
function button(block, press) {
  const type = block.look === "primary" ? "submit" : "button";
  return element(
    "button",
    { type, className: `button ${block.look}`, onclick: () => press(block) },
    block.label,
  );
}

/** @param {Blocks["Picker"]} block @param {Press} press */
function picker({ button }, press) {
  const input = element("input", { type: "file", multiple: true });
  input.onchange = () => input.files?.length && press(button, [...input.files]);
  return element("label", { className: "button primary picker" }, button.label, input);
}
