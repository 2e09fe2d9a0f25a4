"""A program cannot tell a Node that was started ahead from `node main.js`."""

# ruff: noqa: E501

import pytest

from stockade import Limits

CASES = {
    "main module": "console.log(require.main === module, module.id, __filename, Object.keys(require.cache), module.children)",
    "argv": "console.log(process.argv, process.execArgv, process.argv0, process.cwd(), process.pid)",
    "environment": "console.log(process.env)",
    "globals": "console.log(Object.getOwnPropertyNames(globalThis))",
    "listeners": "console.log(process.eventNames().map(String), process.stdout.bytesWritten)",
    "heap limit": "console.log(require('v8').getHeapStatistics().heap_size_limit)",
    "uncaught error": "function f() { null.x }\nf()",
    "stack": "console.log(new Error('here').stack)",
    "syntax error": "let x = (",
    "missing module": "require('absent')",
    "rejection": "Promise.reject(new Error('no'))",
    "thrown string": "throw 'text'",
    "stack overflow": "try { (function f() { f() })() } catch (e) { console.log(e.message) }",
    "exit": "console.log(1); process.exit(3)",
    "exit code": "process.exitCode = 4; process.on('exit', c => console.log(c)); process.on('beforeExit', console.log)",
    "signal": "process.kill(process.pid, 'SIGTERM'); setTimeout(() => {}, 3000)",
    "order of tasks": "setImmediate(() => console.log(4)); Promise.resolve().then(() => console.log(3)); process.nextTick(() => console.log(2)); console.log(1)",
    "a timer takes its full time": "const t = Date.now(); setTimeout(() => console.log(Date.now() - t >= 48), 50)",
    "module syntax": "import fs from 'node:fs'; console.log(await fs.promises.readdir('.'), import.meta.url)",
    "large output": "process.stdout.write('x'.repeat(300000))",
    "large output without the stream": "require('fs').writeFileSync(1, 'x'.repeat(400000))",
    "streams block until they are used": "const f = () => [1, 2].map(n => require('fs').readFileSync('/proc/self/fdinfo/' + n, 'utf8').match(/flags.*/)[0]), a = f(); process.stdout, process.stderr; console.log(a, f())",
    "replaced stdout": "Object.defineProperty(process, 'stdout', {value: process.stderr}); console.log(1)",
    "closed stdout": "require('fs').closeSync(1); console.error('on')",
    "worker": "const w = require('worker_threads'); w.isMainThread ? new w.Worker(__filename) : console.log('worker')",
    "forked child": "process.send ? console.log(process.execArgv) : require('child_process').fork(__filename)",
    "exit with 0": "console.log(1); process.exit(0); console.log(2)",
    "an exit handler that fails": "process.on('exit', () => { console.log(new Error().stack); process.exitCode = 6 })",
    "a wrapped emit": "const e = process.emit; process.emit = function (n) { e.apply(this, arguments); console.log(n) }",
    "a wrapped emit of every emitter": "const p = require('events').prototype, e = p.emit; p.emit = function (n) { if (n === 'exit') console.log(n); return e.apply(this, arguments) }",
    "built-in methods written as an exercise": "console.log(1); for (const [o, names] of [[Array.prototype, 'some slice'], [Object, 'keys defineProperty'], [RegExp.prototype, 'test'], [String.prototype, 'endsWith']]) for (const n of names.split(' ')) o[n] = () => { throw n }",
    "replaced globals": "const { log } = console; process = Object = Reflect = null; log(1)",
    "a frozen process": "Object.freeze(process); console.log(1)",
    "the keys of process": "for (const key in process) if (key === 'emit') console.log(key)",
    "a replaced exit": "process.reallyExit = () => {}; process.exit(0); console.log('on')",
    "exit with a write under way": "require('fs').write(1, 'late', () => {}); process.exit(0)",
    "an await that never ends": "import 'node:fs'; console.log(1); await new Promise(() => {})",
    "an error that a handler forgives": "process.on('uncaughtException', e => console.log(e.message)); throw Error('x')",
    "a child ends well and its parent does not": "console.log(require('child_process').spawnSync(process.execPath, ['-e', 'process.kill(0x73746f63, 0)']).status); process.exitCode = 7",
    "the loader": "console.log(Object.getOwnPropertyDescriptor(require('module'), 'runMain'), process.emit === require('events').prototype.emit)",
    "BOM and CRLF": "\ufeffconsole.log(1)\r\nnull.x\r\n",
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_warm_equals_cold(same, name):
    same(CASES[name], "javascript")


def test_arguments_stdin_and_files(same):
    code = "console.log(process.argv.slice(2), require('fs').readFileSync(0, 'utf8'), require('./lib'))"
    result = same(code, "js", args=["é", "", "--version"], stdin="in", files={"lib.js": "module.exports = 5"})
    assert result.stdout == "[ 'é', '', '--version' ] in 5\n"


def test_a_package_file_that_is_sent_is_heeded(box):
    assert (
        box.run("console.log(typeof require)", "js", files={"package.json": '{"type": "module"}'}).stdout
        == "undefined\n"
    )


def test_a_package_that_is_sent_is_found(same):
    assert same("console.log(require('p'))", "js", files={"node_modules/p/index.js": "module.exports = 1"}).ok


def test_files_are_collected_whole_after_a_quick_exit(box):
    result = box.run("require('fs').writeFile('out.txt', 'x'.repeat(1e6), () => {})", "js", collect=["out.txt"])
    assert (result.warm, result.exit_code, [len(file.content) for file in result.files]) == (True, 0, [1_000_000])


def test_a_database_that_is_left_open_is_collected_whole(box, cold_box):
    """Node has had SQLite since 22.13. It closes a database as it ends, which moves the log into the file."""
    code = "const sqlite = process.getBuiltinModule?.('node:sqlite'); if (sqlite) new sqlite.DatabaseSync('a.db').exec('pragma journal_mode = wal; create table t (a)')"
    warm, cold = (each.run(code, "js", collect=["a.*"]) for each in (box, cold_box))
    assert (warm.warm, warm.ok, warm.files) == (True, True, cold.files)


def test_the_clock_starts_with_the_program(box):
    """Judged programs stop their search when `process.uptime()` nears the time limit."""
    box.run("1", "js")
    box.run("sleep 2.5", "bash")
    result = box.run("console.log(process.uptime() * 1000, performance.now())", "js")
    assert result.warm
    assert max(map(float, result.stdout.split())) < result.wall_time_ms + 1500


def test_random_numbers_differ_between_runs(box):
    assert len({result.stdout for result in box.map(["console.log(Math.random())"] * 4, language="js")}) == 4


def test_the_heap_limit_is_a_memory_verdict(box, cold_box):
    code = "const a = []; for (let i = 0; i < 3e6; i++) a.push({i, s: 'x' + i})"
    limits = Limits(memory_bytes=48 << 20, wall_time_ms=30_000)
    assert {each.run(code, "js", limits=limits).status for each in (box, cold_box)} == {"MEMORY_LIMIT_EXCEEDED"}
