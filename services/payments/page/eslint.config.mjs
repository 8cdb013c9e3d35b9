import { forBrowsers } from "../../../interop/eslint.config.js";

export default forBrowsers;
