// Runs a session's calls in one global scope, as a browser's console would: with `await`, and `let` that can be
// declared again. docs/languages.md has the channel's format.
"use strict";

const util = require("node:util");
const vm = require("node:vm");
const inspector = new (require("node:inspector").Session)();
const channel = new (require("node:net").Socket)({ fd: 3 });
const { Buffer, process, setImmediate } = globalThis;

// An answer must not overtake the output of its call.
for (const stream of [process.stdout, process.stderr]) stream._handle.setBlocking(true);
globalThis.require = require("node:module").createRequire("/workspace/");
// `import()` does not work in code that the inspector evaluates.
globalThis.importModule = (name) => import(name.startsWith(".") ? require("node:path").resolve(name) : name);
process.argv.length = 1;

// The inspector gives only handles to values. One that is passed to a function on this object comes back for real.
const tray = (globalThis[Symbol.for("stockade")] = {});
let trayId;
inspector.connect();
inspector.post("Runtime.evaluate", { expression: "globalThis[Symbol.for('stockade')]" }, (_, { result }) => {
  trayId = result.objectId;
});

function unwrap({ objectId, value, unserializableValue }) {
  if (!objectId && !unserializableValue) return value;
  const functionDeclaration = "function (value) { this.value = value }";
  inspector.post("Runtime.callFunctionOn", {
    objectId: trayId,
    functionDeclaration,
    arguments: [{ objectId, unserializableValue }],
  });
  return tray.value;
}

function report(error) {
  const ours = /\n\s+at .*(node:inspector|node:vm|\.stockade\/session|<stockade>)[^]*?(?=\n\S|\n {2}\S|( \{\n)|$)/;
  process.stderr.write(`Uncaught ${util.inspect(error).replace(ours, "")}\n`);
  if (/^(Cannot use import statement|A dynamic import callback)/.test(util.types.isNativeError(error) && error.message)) {
    process.stderr.write('In a session, put imports at the start of a call, or use await importModule("name").\n');
  }
}

/** `{a: 1}` is an object, and not a block. */
function asConsoleReads(code) {
  if (!code.trimStart().startsWith("{") || !code.trimEnd().endsWith("}")) return code;
  try {
    new vm.Script(`async () => (${code})`);
    return `(${code})`;
  } catch {
    return code;
  }
}

const LEADING_IMPORT = /((?:\s|\/\/.*\n|\/\*(?:(?!\*\/)[^])*\*\/)*)import\b([\w$\s,*{}]*)("[^"\n]*"|'[^'\n]*');?/gy;

/** The inspector runs scripts, not modules. No string can come before the imports that begin a call. */
function withoutImports(code) {
  return code.replace(LEADING_IMPORT, (_, before, clause, name) => {
    const load = `await importModule(${name})`;
    const bindings = (clause.replace(/from\s*$/, "").match(/\{[^}]*\}|\*\s*as\s+[\w$]+|[\w$]+/g) ?? []).map((part) => {
      if (part[0] === "{") return part.replace(/\s+as\s+/g, ": ").replaceAll("\n", " ");
      return part[0] === "*" ? part.replace(/\*\s*as\s+/, "") : `{ default: ${part} }`;
    });
    const statement = `const ${(bindings.length ? bindings : ["{}"]).map((each) => `${each} = ${load}`).join(", ")};`;
    return before + statement + clause.replace(/[^\n]/g, "");
  });
}

let finish = null;
const trampoline = new vm.Script("globalThis[Symbol.for('stockade')].run()", { filename: "<stockade>" });

function call(serial, code, mostBytes) {
  const done = (finish = (exitCode, text) => {
    if (finish !== done) return;
    finish = null;
    setImmediate(() => {
      inspector.post("Runtime.releaseObjectGroup", { objectGroup: "call" });
      const value = Buffer.from(text?.slice(0, mostBytes) ?? "").subarray(0, mostBytes);
      const header = `${serial} ${exitCode} ${text === undefined ? "-" : value.length} 0\n`;
      channel.write(Buffer.concat([Buffer.from(header), value]));
    });
  });
  const expression = `${asConsoleReads(withoutImports(code))}\n//# sourceURL=call-${serial}`;
  tray.run = () =>
    inspector.post("Runtime.evaluate", { expression, replMode: true, objectGroup: "call" }, (failure, reply) => {
      if (finish !== done || failure) return;
      try {
        const value = unwrap(reply.result);
        if (reply.exceptionDetails) throw value;
        done(0, value === undefined ? undefined : util.inspect(value));
      } catch (error) {
        report(error);
        done(1);
      }
    });
  try {
    trampoline.runInThisContext({ breakOnSigint: true });
  } catch {
    done(130);
  }
}

process.on("SIGINT", () => finish?.(130));
process.on("uncaughtException", (error) => {
  report(error);
  finish?.(1);
});

let pieces = [];
let header = null;
let receivedBytes = 0;
channel.on("data", (piece) => {
  if (!header) {
    const end = piece.indexOf("\n");
    header = piece.toString("latin1", 0, end).split(" ").map(Number);
    piece = piece.subarray(end + 1);
  }
  pieces.push(piece);
  receivedBytes += piece.length;
  const [serial, codeBytes, mostBytes] = header;
  if (receivedBytes < codeBytes) return;
  const code = Buffer.concat(pieces).toString();
  [pieces, header, receivedBytes] = [[], null, 0];
  call(serial, code, mostBytes);
});
channel.write("0 0 - 0\n");
