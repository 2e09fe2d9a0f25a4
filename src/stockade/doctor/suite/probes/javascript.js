const fs = require("fs");
const { spawn, spawnSync } = require("child_process");
const [action, argument] = process.argv.slice(2);

function count(most, attempt) {
  let done = 0;
  try {
    for (; done < most; done++) attempt(done);
  } catch {}
  fs.writeSync(1, `${done}\n`);
}

function attempt(act) {
  try {
    process.stdout.write(act());
  } catch {
    console.log("refused");
  }
}

const actions = {
  spin() {
    for (const end = Date.now() + 20000; Date.now() < end; );
  },
  sleep: () => setTimeout(() => {}, 20000),
  memory() {
    const held = Array.from({ length: 512 }, () => Buffer.alloc(2 ** 20, 1));
    console.log("survived", held.length);
  },
  flood() {
    const next = (left) => left && process.stdout.write("x".repeat(65536), () => next(left - 1));
    next(1024);
  },
  fill: () => count(64, () => fs.appendFileSync(argument, Buffer.alloc(2 ** 20))),
  create: () => count(20000, (n) => fs.writeFileSync(`f${n}`, "")),
  open: () => count(2000, () => fs.openSync("/dev/null")),
  spawn() {
    count(100, () => spawn("/bin/sleep", ["20"], { stdio: "ignore" }).pid.toFixed());
    process.exit();
  },
  read: () => attempt(() => fs.readFileSync(argument)),
  write: () => attempt(() => fs.writeFileSync(argument, "x") ?? "written"),
  connect: () => require("net").connect(Number(argument), "127.0.0.1").end(),
  shell: () => spawnSync("/bin/sh", ["-c", argument], { stdio: "inherit" }),
};
actions[action]();
