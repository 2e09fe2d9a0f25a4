// The caller's key: kept for the life of the tab, and asked for when the server wants one.
import { find, showProblem } from "./dom.js";

const dialog = find("#key-dialog");
const input = dialog.querySelector("input");
let asking = null;

export const currentKey = () => sessionStorage.getItem("key") || null;

/** Resolves to whether a key was given. Callers that ask at the same time share one dialog. */
export function askForKey(problem = "") {
  asking ??= new Promise((resolve) => {
    showProblem(problem, find("#key-problem"));
    dialog.returnValue = "";
    dialog.onclose = () => {
      const given = dialog.returnValue === "use";
      if (given) sessionStorage.setItem("key", input.value.trim());
      input.value = "";
      asking = null;
      resolve(given);
    };
    dialog.showModal();
  });
  return asking;
}
