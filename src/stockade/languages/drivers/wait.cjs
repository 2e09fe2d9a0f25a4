// Preloaded into a Node that starts ahead of its program. It waits for the start message, and then Node's own
// loader runs the main file.
"use strict";

const flag = process.execArgv.indexOf(`--require=${__filename}`);
if (flag >= 0) process.execArgv.splice(flag, 1);
delete require.cache[__filename];

// A worker inherits the flag.
if (require("node:worker_threads").isMainThread) {
  const fs = require("node:fs");
  const CONTROL = 3;

  // A program may replace any global or built-in method, so what runs after its start uses only what is taken here.
  const { process } = globalThis;
  const { apply, defineProperty, ownKeys } = Reflect;
  const some = Function.call.bind(Array.prototype.some);
  const matcher = (pattern) => pattern.exec.bind(pattern);

  // Load now what a first console.log would.
  const sink = new (require("node:stream").Writable)({ write: (chunk, encoding, done) => done() });
  new console.Console(sink).log("%s", "text", 1, [{ key: 0.5 }]);
  process.stdout.write("");

  // Making a stream turns its pipe non-blocking. A large fs.writeSync relies on that not happening before first use.
  const streams = { stdout: process.stdout, stderr: process.stderr };
  for (const [name, stream] of Object.entries(streams)) {
    const property = { __proto__: null, ...Object.getOwnPropertyDescriptor(process, name) };
    stream._handle.setBlocking(true);
    const get = () => {
      stream._handle.setBlocking(false);
      defineProperty(process, name, property);
      return stream;
    };
    Object.defineProperty(process, name, { ...property, get });
  }

  // The program's clocks leave out the wait.
  const clock = Object.getPrototypeOf(performance);
  const [sinceStart, uptime, origin] = [clock.now, process.uptime, performance.timeOrigin];
  let waitedMs = 0;
  clock.now = function now() {
    return apply(sinceStart, this, []) - waitedMs;
  };
  process.uptime = () => uptime() - waitedMs / 1000;
  Object.defineProperty(clock, "timeOrigin", { get: () => origin + waitedMs });

  // Taking Node down costs more than most programs do. Where a successful end has nothing left to do, the supervisor is
  // told at once, by the kill that `announce_exit` makes for Python. A getter, so that no stack shows a frame of ours.
  const EXIT_NOTICE_PID = 0x73746f63;
  const actsAtExit = matcher(/child_process|signal_wrap|trace_events|inspector|sqlite|NativeModule (v8|wasi)$/);
  const isAddon = matcher(/\.node$/);
  const { _kill: kill, _getActiveRequests: requests, _getActiveHandles: handles, reallyExit, moduleLoadList } = process;
  const { cache } = require;
  const [above, emitter] = [Object.getPrototypeOf(process), require("node:events").prototype];
  const { emit } = emitter;
  const loadedAhead = moduleLoadList.length;
  const isDone = () =>
    process.reallyExit === reallyExit &&
    !requests().length &&
    !some(handles(), (handle) => handle !== streams.stdout && handle !== streams.stderr) &&
    !some(moduleLoadList, (name, index) => index >= loadedAhead && actsAtExit(name)) &&
    !some(ownKeys(cache), (path) => typeof path === "string" && isAddon(path)) &&
    process.mainModule; // an ES module may yet fail for an await that never ended
  function lastEmit(event, code) {
    if (event === "exit" && code === 0 && isDone()) kill(EXIT_NOTICE_PID, 0);
    return apply(emit, this, arguments);
  }
  Object.defineProperty(above, "emit", {
    configurable: true,
    enumerable: true,
    get: () => (process._exiting && !process._events.exit && emitter.emit === emit ? lastEmit : emitter.emit),
    set(value) {
      defineProperty(this, "emit", { __proto__: null, value, configurable: true, enumerable: true, writable: true });
    },
  });

  const message = Buffer.allocUnsafeSlow(128 * 1024);
  const argumentsIn = (length) => message.toString("utf8", 0, length).split("\0").slice(2);
  function waitForStart() {
    const readyAt = performance.now();
    fs.writeSync(CONTROL, "ready");
    const length = fs.readSync(CONTROL, message);
    waitedMs = performance.now() - readyAt;
    fs.closeSync(CONTROL);
    process.argv = process.argv.concat(argumentsIn(length));
  }

  // The wait comes as late as it can: when Node reaches for the function that loads the main file.
  const Module = module.constructor;
  const runMain = Object.getOwnPropertyDescriptor(Module, "runMain");
  Object.defineProperty(Module, "runMain", {
    configurable: true,
    get() {
      Object.defineProperty(Module, "runMain", runMain);
      argumentsIn(0);
      isDone();
      waitForStart();
      return runMain.value;
    },
  });
}
