// Turns the form into a request, and sees its run through.
import { getJson, stream } from "./api.js";
import { element, find, showSheet } from "./dom.js";
import { createEditor } from "./editor.js";
import { askForKey, currentKey } from "./key.js";
import * as outcome from "./outcome.js";
import { SAMPLES } from "./samples.js";
import { SNIPPETS } from "./snippets.js";
import { MIB } from "./units.js";

const form = find("#program");
const fields = form.elements;
const typing = find("#typing");
const editor = createEditor(find("#editor"), () => sessionStorage.setItem(draftName(), editor.code()));
let run = null;

const draftName = () => `draft:${fields.language.value}`;

export async function show() {
  if (fields.language.length) return;
  const options = (await getJson("api/v1/languages")).map(({ name, available, version }) =>
    Object.assign(new Option(`${name} ${available ? version : "(not installed)"}`, name), { disabled: !available }),
  );
  fields.language.replaceChildren(...options);
  const wanted = sessionStorage.getItem("language") ?? "python";
  for (const option of options) if (option.value === wanted && !option.disabled) option.selected = true;
  openDraft();
  setRun(null);
}

function openDraft() {
  const language = fields.language.value;
  sessionStorage.setItem("language", language);
  editor.open(sessionStorage.getItem(draftName()) ?? SAMPLES[language] ?? "", language);
}

function readRequest() {
  const given = (values) => Object.fromEntries(Object.entries(values).filter(([, value]) => value));
  const limits = given({
    wall_time_ms: Math.round(fields.seconds.valueAsNumber * 1000),
    memory_bytes: Math.round(fields.mebibytes.valueAsNumber * MIB),
    cpu_cores: fields.cores.valueAsNumber,
  });
  const options = given({
    stdin: fields.stdin.value,
    limits: Object.keys(limits).length && limits,
    preset: fields.preset.value !== "default" && fields.preset.value,
    policy: fields.strict.checked && "strict",
    collect: fields.collect.value.match(/[^\s,]+/g),
  });
  return { language: fields.language.value, code: editor.code(), ...options };
}

function start() {
  const { stdin = "", ...request } = readRequest();
  const live = fields.live.checked;
  outcome.clear();
  outcome.showStatus("STARTING");
  const hear = async (message) => {
    if (message.type === "started") begin(message.compile, live, stdin);
    else if (message.type === "output") outcome.print(message.stream, message.data);
    else await finish(message);
  };
  setRun(stream(live ? request : { ...request, stdin }, hear));
  find("#verdict").scrollIntoView({ block: "nearest" });
}

function begin(compiled, live, stdin) {
  run.started = true;
  outcome.showStatus("RUNNING");
  outcome.printCompiler(compiled);
  if (!live) return;
  if (stdin) run.send({ type: "stdin", data: stdin });
  typing.hidden = false;
  typing.elements.line.focus();
}

async function finish({ result, label = "REFUSED", detail, status_code }) {
  if (!run.started) outcome.printCompiler(result?.compile);
  setRun(null);
  if (result) outcome.showResult(result);
  else outcome.showStatus(label, detail);
  if (status_code === 401 && (await askForKey(currentKey() ? detail : ""))) start();
}

/** Focus moves off a control that is about to be disabled or hidden, or a keyboard's user would lose their place. */
function setRun(next) {
  const [from, to] = next ? [fields.run, fields.stop] : [fields.stop, fields.run];
  const focused = from === document.activeElement || typing.contains(document.activeElement);
  run = next;
  to.disabled = false;
  if (focused) to.focus();
  from.disabled = typing.hidden = true;
}

async function copy(kind) {
  const text = SNIPPETS[kind](readRequest());
  // A page that is served over plain HTTP from another machine has no clipboard.
  const copied = await navigator.clipboard?.writeText(text).then(() => true, () => false);
  showSheet(copied ? "Copied" : "Copy this", element("pre", {}, text));
}

form.onsubmit = (event) => {
  event.preventDefault();
  if (!fields.run.disabled) start();
};
typing.onsubmit = (event) => {
  event.preventDefault();
  const data = `${typing.elements.line.value}\n`;
  run.send({ type: "stdin", data });
  outcome.print("stdin", data);
  typing.reset();
};
find("#end-input").onclick = () => {
  run.send({ type: "stdin_end" });
  fields.stop.focus();
  typing.hidden = true;
};
fields.stop.onclick = () => run.cancel();
fields.language.onchange = openDraft;
for (const button of form.querySelectorAll("[data-copy]")) button.onclick = () => copy(button.dataset.copy);
document.addEventListener("keydown", (event) => {
  const inView = form.checkVisibility() && !find("dialog[open]");
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && inView) {
    event.preventDefault();
    form.requestSubmit();
  }
});
