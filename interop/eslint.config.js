import js from "@eslint/js";
import globals from "globals";

export const forBrowsers = [js.configs.recommended, { languageOptions: { globals: globals.browser } }];

export default [js.configs.recommended, { languageOptions: { globals: globals.node } }];
