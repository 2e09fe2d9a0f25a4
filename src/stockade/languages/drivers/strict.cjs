// Node refuses a breach with an error, which a program could catch. This ends the run at the attempt instead.
// A package or Node's own loader may probe, as many do, and gets only the error.
"use strict";

const { writeSync } = require("node:fs");
const { reallyExit } = process;

function attempted(words) {
  const { prepareStackTrace, stackTraceLimit } = Error;
  Object.assign(Error, { prepareStackTrace: (_, frames) => frames, stackTraceLimit: 50 });
  const files = new Error().stack.map((frame) => frame.getFileName() ?? "");
  Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  const culprit = files.find((file) => /^(file:)?\/|^node:internal\/modules\//.test(file) && file !== __filename) ?? "";
  if (/^(file:\/\/)?\/workspace\//.test(culprit) && !culprit.includes("/node_modules/")) {
    try {
      writeSync(2, `${words} (in ${culprit})\n`);
    } catch {
      return; // stderr is full or closed, and the error is left to tell
    }
    reallyExit(1);
  }
}

const FROM_STRINGS = "Code generation from strings disallowed";
globalThis.eval = new Proxy(eval, {
  apply: (target, _, [code]) => (typeof code === "string" && attempted(FROM_STRINGS), target(code)),
});
for (const { constructor, __proto__: prototype } of [() => {}, async () => {}, function* () {}, async function* () {}]) {
  const make = (target, words) => (attempted(FROM_STRINGS), target(...words));
  const value = new Proxy(constructor, { construct: make, apply: (target, _, words) => make(target, words) });
  Object.defineProperty(prototype, "constructor", { value });
}
globalThis.Function = Function.prototype.constructor;

// Node gives its refusal a `code` by plain assignment, which finds this setter.
Object.defineProperty(Error.prototype, "code", {
  configurable: true,
  set(value) {
    Reflect.defineProperty(this, "code", { value, writable: true, enumerable: true, configurable: true });
    if (value === "ERR_ACCESS_DENIED") attempted(value);
  },
});
