// The audit trail, searched here in the browser, a stretch at a time.
import { get, getJson } from "./api.js";
import { badge, element, find, showProblem, showSheet } from "./dom.js";
import { duration, size } from "./units.js";

const ROWS_A_STEP = 100;
const PAGE_SIZE = 500;
const PAGES_A_STEP = 10;
const RUN_ID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;
const form = find("#search");
let trail = { runs: [], next: undefined };
let wanted = ROWS_A_STEP;
let searches = Promise.resolve();

export function show() {
  trail = { runs: [], next: undefined };
  return search(ROWS_A_STEP);
}

/** Searches take turns, so that no page is added twice. */
function search(rows) {
  wanted = rows;
  searches = searches.then(look).catch((error) => showProblem(error.message));
  return searches;
}

async function look() {
  const known = trail;
  const words = form.elements.words.value.toLowerCase().match(/\S+/g) ?? [];
  const matches = () => known.runs.filter((run) => isMatch(run, words));
  if (words.length === 1 && RUN_ID.test(words[0])) {
    const run = await get(`api/v1/audit/${words[0]}`).then((response) => response.json(), () => null);
    if (run) return render([run], "The run with this id.", false);
  }
  for (let page = 0; page < PAGES_A_STEP && known.next !== null && matches().length < wanted; page++) {
    const { runs, next } = await getJson(`api/v1/audit?limit=${PAGE_SIZE}${known.next ? `&cursor=${known.next}` : ""}`);
    known.runs.push(...runs);
    known.next = next;
  }
  const found = matches();
  const shown = found.slice(0, wanted);
  const among = `${known.next === null ? "all" : "the newest"} ${known.runs.length} runs`;
  const summary = known.runs.length ? `Showing ${shown.length} of ${among}.` : "There are no runs yet.";
  render(shown, summary, known.next !== null || found.length > wanted);
}

function isMatch(run, words) {
  const events = run.security_events.flatMap(({ name, detail }) => [name, detail]);
  const text = [run.id, run.status, run.language, run.tenant_id, run.task_id, run.code_sha256, run.code, ...events];
  const haystack = text.filter((part) => typeof part === "string").join("\n").toLowerCase();
  return (events.length || !form.elements.events.checked) && words.every((word) => haystack.includes(word));
}

function render(runs, summary, hasMore) {
  find("#runs").replaceChildren(...runs.map(row));
  find("#found").textContent = summary;
  find("#older").hidden = !hasMore;
}

function row(run) {
  const when = new Date(run.created_at).toLocaleString(undefined, { dateStyle: "short", timeStyle: "medium" });
  const open = element("button", { class: "quiet" }, when);
  open.onclick = () => showSheet("Run", details(run));
  return element(
    "tr",
    {},
    element("td", {}, open),
    element("td", {}, badge(run.status)),
    element("td", {}, run.language),
    element("td", { class: "minor" }, run.tenant_id),
    element("td", { class: "number minor" }, duration(run.wall_time_ms)),
    element("td", { class: "number minor" }, size(run.peak_memory_bytes)),
    element("td", {}, run.security_events.map(({ name }) => name).join(", ")),
  );
}

function details(run) {
  const entries = Object.entries(run).filter(([, value]) => value !== null && value.length !== 0);
  const text = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
  const pair = ([name, value]) => [element("dt", {}, name), element("dd", {}, element("pre", {}, text(value)))];
  return element("dl", {}, ...entries.flatMap(pair));
}

form.oninput = () => search(ROWS_A_STEP);
form.onsubmit = (event) => {
  event.preventDefault();
  show();
};
find("#older").onclick = () => search(wanted + ROWS_A_STEP);
