// Switches between the views, and between light and dark.
import * as activity from "./activity.js";
import { find, showProblem } from "./dom.js";
import * as history from "./history.js";
import { askForKey } from "./key.js";
import * as playground from "./playground.js";

const VIEWS = new Map(Object.entries({ playground, history, activity }));
const root = document.documentElement;

function showView() {
  const name = VIEWS.has(location.hash.slice(1)) ? location.hash.slice(1) : "playground";
  for (const other of VIEWS.keys()) {
    find(`[data-view="${other}"]`).hidden = other !== name;
    find(`nav [href="#${other}"]`).ariaCurrent = other === name ? "page" : null;
  }
  showProblem("");
  VIEWS.get(name).show().catch((error) => showProblem(error.message));
}

find("#theme").onclick = () => {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
  localStorage.setItem("theme", root.dataset.theme);
};
find("#change-key").onclick = async () => (await askForKey()) && showView();

root.dataset.theme = localStorage.getItem("theme") ?? "";
addEventListener("hashchange", showView);
showView();
