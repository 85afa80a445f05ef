// The screens for when Python cannot run or its ledger cannot be kept. Python words all the others.
import { show } from "./screen.js";

const FAILURES = {
  insecure: [
    "This address is not secure",
    "The page works only at an address that starts with https. Ask the study team for a new link.",
  ],
  browser: [
    "This browser cannot run the page",
    "It needs WebAssembly, which is missing or turned off here. Open your link in a recent Chrome, Safari or Firefox. Nothing was sent.",
  ],
  storage: [
    "This browser will not let the page save",
    "The page must keep a note of what it sends. Allow this site to store data, free some space, or open your link in another browser. Then try again.",
  ],
  download: [
    "The page did not finish loading",
    "Check your connection, then try again. If this lasts, tell the study team. Nothing was sent.",
  ],
  crash: [
    "Something went wrong",
    "Nothing was lost, and no report is ever made twice. Try again. If this lasts, tell the study team.",
  ],
};

export class Failure extends Error {
  /** @param {keyof typeof FAILURES} kind */
  constructor(kind) {
    super(kind);
    this.kind = kind;
  }
}

/** For a promise's `catch`. @param {keyof typeof FAILURES} kind @returns {() => never} */
export const failAs = (kind) => () => {
  throw new Failure(kind);
};

/** @param {unknown} error */
export function showFailure(error) {
  const [title, text] = FAILURES[error instanceof Failure ? error.kind : "crash"];
  const buttons = [
    { label: "Try again", action: "", type: /** @type {const} */ ("Button"), look: "primary", doing: "" },
  ];
  const nothing = { study: "", stage: null, back: null, when_online: null, download: null };
  show({ ...nothing, title, mark: "problem", blocks: [{ type: "Text", text, look: "" }], buttons }, () =>
    location.reload(),
  );
}
