import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";

export default defineConfig(globalIgnores([".venv*", "build", "dist"]), js.configs.recommended, {
  rules: {
    // tsc knows which names exist.
    "no-undef": "off",
    eqeqeq: "error",
    "no-eval": "error",
    "no-var": "error",
    "prefer-const": "error",
  },
}, {
  // Text from a study's file stays text.
  files: ["src/veilband/page/**"],
  rules: {
    "no-restricted-properties": [
      "error",
      ...["innerHTML", "outerHTML", "insertAdjacentHTML", "srcdoc"].map((property) => ({ property })),
    ],
  },
});
