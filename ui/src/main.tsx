import { render } from "preact";
import { takeToken } from "./api";
import { App } from "./app";
import "./styles/base.css";
import "./styles/parts.css";
import "./styles/figures.css";
import "./styles/charts.css";
import "./styles/knowing.css";

takeToken();
addEventListener("hashchange", takeToken);
render(<App />, document.getElementById("app") as HTMLElement);
