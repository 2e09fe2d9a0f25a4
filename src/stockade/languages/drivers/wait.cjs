// Preloaded into a Node that starts ahead of its program. It waits for the start message and then returns, so that
// Node's own loader runs the main file.
"use strict";

const flag = process.execArgv.indexOf(`--require=${__filename}`);
if (flag >= 0) process.execArgv.splice(flag, 1);
delete require.cache[__filename];

// A worker inherits the flag.
if (require("node:worker_threads").isMainThread) {
  const fs = require("node:fs");
  const CONTROL = 3;

  // Load now what a first console.log would.
  const sink = new (require("node:stream").Writable)({ write: (chunk, encoding, done) => done() });
  new console.Console(sink).log("%s", "text", 1, [{ key: 0.5 }]);
  process.stdout.write("");

  // Making a stream turns its pipe non-blocking. A large fs.writeSync relies on that not happening before first use.
  for (const name of ["stdout", "stderr"]) {
    const [stream, property] = [process[name], Object.getOwnPropertyDescriptor(process, name)];
    stream._handle.setBlocking(true);
    const get = () => {
      stream._handle.setBlocking(false);
      Object.defineProperty(process, name, property);
      return stream;
    };
    Object.defineProperty(process, name, { ...property, get });
  }

  // The program's clocks leave out the wait.
  const clock = Object.getPrototypeOf(performance);
  const [sinceStart, uptime, origin] = [clock.now, process.uptime, performance.timeOrigin];
  const readyAt = performance.now();
  let waitedMs = 0;
  clock.now = function now() {
    return sinceStart.call(this) - waitedMs;
  };
  process.uptime = () => uptime() - waitedMs / 1000;
  Object.defineProperty(clock, "timeOrigin", { get: () => origin + waitedMs });

  const message = Buffer.allocUnsafeSlow(128 * 1024);
  fs.writeSync(CONTROL, "ready");
  const length = fs.readSync(CONTROL, message);
  waitedMs = performance.now() - readyAt;
  fs.closeSync(CONTROL);
  const [, , ...args] = message.toString("utf8", 0, length).split("\0");
  process.argv = process.argv.concat(args);
}
