// Polls /metrics from the first time that this view is opened, and plots the changes.
import { get } from "./api.js";
import { find, showProblem } from "./dom.js";
import { increase, parseMetrics, quantile } from "./metrics.js";
import { plot } from "./plot.js";
import { duration, rounded } from "./units.js";

const EVERY_MS = 1000;
const SPAN_SECONDS = 120;
const plots = find("#plots");
let readings = [];
let last = null;
let polling = false;

export async function show() {
  await read(true);
  if (!polling) poll();
}

async function poll() {
  polling = true;
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, EVERY_MS));
    const problem = document.hidden ? "" : await read(false).then(() => "", (error) => error.message);
    if (!plots.hidden) showProblem(problem);
  }
}

async function read(mayAsk) {
  const metrics = parseMetrics(await (await get("metrics", { mayAsk })).text());
  const now = {
    at: performance.now() / 1000,
    statuses: metrics.by("stockade_runs_total", "status"),
    buckets: metrics.by("stockade_run_wall_seconds_bucket", "le"),
  };
  readings = readings.filter(({ at }) => now.at - at < SPAN_SECONDS);
  if (last && now.at > last.at) {
    readings.push({
      at: now.at,
      seconds: now.at - last.at,
      statuses: increase(last.statuses, now.statuses),
      buckets: increase(last.buckets, now.buckets),
      slots: metrics.sum("stockade_slots") ?? metrics.sum("stockade_worker_slots"),
      inUse: metrics.sum("stockade_slots_in_use"),
      waiting: metrics.sum("stockade_runs_waiting"),
    });
  }
  last = now;
  if (!plots.hidden) draw();
}

function draw() {
  const line = (name, tone, valueOf) => ({ name, tone, points: readings.map((r) => [last.at - r.at, valueOf(r)]) });
  const total = ({ statuses }) => Object.values(statuses).reduce((sum, count) => sum + count, 0);
  const seen = Object.keys(last.statuses).filter((status) => readings.some(({ statuses }) => statuses[status]));
  const throughput = [line("runs", "first", (r) => total(r) / r.seconds)];
  const latency = [line("median", "first", (r) => quantile(r.buckets, 0.5)), line("p95", "second", (r) => quantile(r.buckets, 0.95))];
  const statuses = seen.map((status) => line(status, status, (r) => (r.statuses[status] ?? 0) / r.seconds));
  const slots = [line("in use", "first", (r) => r.inUse), line("waiting", "second", (r) => r.waiting), line("slots", "plain", (r) => r.slots)];
  const rate = (value) => `${rounded(value)}/s`;
  plots.replaceChildren(
    plot("Throughput", throughput, rate, SPAN_SECONDS),
    plot("Latency: a run's wall time", latency, (seconds) => duration(seconds * 1000), SPAN_SECONDS),
    plot("Statuses", statuses, rate, SPAN_SECONDS),
    plot("Slots", slots, rounded, SPAN_SECONDS),
  );
}
