import js from "@eslint/js";

export default [
  js.configs.recommended,
  // The type checker finds undefined names, and knows the browser's and Node's own.
  { rules: { "no-undef": "off", eqeqeq: "error", "prefer-const": "error", "no-var": "error" } },
  {
    // A page's files are joined into one script, so a top-level name may be used in another file.
    files: ["src/**/*.js"],
    languageOptions: { sourceType: "script" },
    rules: { "no-unused-vars": ["error", { vars: "local" }] },
  },
];
