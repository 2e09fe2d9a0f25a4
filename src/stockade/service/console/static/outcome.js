// Shows a run's output, verdict and files. All of it is hostile: it becomes text, a raster image or a download.
import { badge, element, find } from "./dom.js";
import { duration, size } from "./units.js";

const RASTER = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MOST_CHARACTERS = 600_000;
const MOST_SPANS = 5000;
const output = find("#output");
let shownCharacters = 0;
let blobUrls = [];
let scrollPending = false;

export function clear() {
  for (const selector of ["#output", "#gauges", "#files"]) find(selector).replaceChildren();
  blobUrls.forEach(URL.revokeObjectURL);
  blobUrls = [];
  shownCharacters = 0;
}

export function showStatus(status, reason) {
  find("#verdict").replaceChildren(badge(status), element("span", {}, reason ?? ""));
}

export function print(stream, text) {
  const room = MOST_CHARACTERS - shownCharacters;
  shownCharacters += text.length;
  if (room >= 0 && text) append(stream, text.slice(0, room));
  if (room >= 0 && text.length > room) append("note", "\n[The console shows no more than this.]\n");
}

export function printCompiler(report) {
  if (report) print(report.status === "SUCCESS" ? "note" : "stderr", report.stdout + report.stderr);
}

export function showResult(result) {
  showStatus(result.status, result.reason);
  const cut = ["stdout", "stderr", "files"].filter((name) => result[`${name}_truncated`]);
  if (cut.length) append("note", `\n[Cut short at the limit: ${cut.join(", ")}.]\n`);
  if (result.limits && (result.exit_code !== null || result.signal)) {
    find("#gauges").replaceChildren(
      gauge("Time", result.wall_time_ms, result.limits.wall_time_ms, duration),
      gauge("CPU", result.cpu_time_user_ms + result.cpu_time_system_ms, result.limits.cpu_time_ms, duration),
      gauge("Memory", result.peak_memory_bytes, result.limits.memory_bytes, size),
    );
  }
  find("#files").replaceChildren(...result.files.map(download));
}

function append(stream, text) {
  followEnd();
  if (output.lastChild?.className !== stream && output.childElementCount < MOST_SPANS) {
    output.append(element("span", { class: stream }));
  }
  output.lastChild.append(text);
}

/** Unless the reader has scrolled up. Measuring forces a layout, so it is done once a frame. */
function followEnd() {
  if (scrollPending) return;
  scrollPending = true;
  const atEnd = output.scrollHeight - output.scrollTop - output.clientHeight < 30;
  requestAnimationFrame(() => {
    scrollPending = false;
    if (atEnd) output.scrollTop = output.scrollHeight;
  });
}

function gauge(name, used, limit, format) {
  const meter = element("meter", { value: used, max: limit, high: 0.9 * limit });
  const ofLimit = element("span", { class: "hint" }, ` of ${format(limit)}`);
  return element("label", { class: "gauge" }, element("div", { class: "hint" }, name), element("b", {}, format(used)), ofLimit, meter);
}

/** A blob has this page's origin, so it never gets a type that a browser would run. */
function download({ path, media_type, content }) {
  const raster = RASTER.includes(media_type);
  const bytes = Uint8Array.from(atob(content), (character) => character.charCodeAt(0));
  const url = URL.createObjectURL(new Blob([bytes], { type: raster ? media_type : "application/octet-stream" }));
  blobUrls.push(url);
  const picture = raster ? [element("img", { src: url, alt: path })] : [];
  return element("a", { href: url, download: path.split("/").pop() }, ...picture, `${path} (${size(bytes.length)})`);
}
