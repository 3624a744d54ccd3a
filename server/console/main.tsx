import { render } from "preact";
import { App } from "./app.js";
import { onKey } from "./keys.js";

addEventListener("keydown", onKey);
render(<App />, document.body);
