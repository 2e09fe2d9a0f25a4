// A line plot of the recent past, with the latest values in its legend.
import { badge, element, shape } from "./dom.js";

/** Each series is {name, tone, points}, and a point is [its age in seconds, a value or null]. */
export function plot(title, series, format, spanSeconds) {
  const top = roundTop(Math.max(0, ...series.flatMap(({ points }) => points.map(([, value]) => value))));
  const grid = [0, 0.5, 1].flatMap((share) => {
    const y = `${90 - 82 * share}%`;
    return [shape("line", { x2: "100%", y1: y, y2: y }), shape("text", { y, dy: -4 }, format(top * share))];
  });
  const lines = series.map(({ tone, points }) => shape("path", { "data-tone": tone, d: trace(points, top, spanSeconds) }));
  const picture = shape(
    "svg",
    { role: "img", "aria-label": title },
    ...grid,
    shape("text", { y: "99%" }, `${spanSeconds / 60} min ago`),
    shape("text", { x: "100%", y: "99%", "text-anchor": "end" }, "now"),
    shape("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, ...lines),
  );
  const legend = series.map(({ name, tone, points }) => {
    const latest = points.at(-1)?.[1] ?? null;
    return badge(`${name}: ${latest === null ? "none" : format(latest)}`, tone);
  });
  const caption = element("h2", {}, title);
  return element("div", { class: "card plot" }, caption, element("div", { class: "legend" }, ...legend), picture);
}

function roundTop(most) {
  const unit = 10 ** Math.floor(Math.log10(most || 1));
  return unit * [1, 2, 4, 6, 10].find((step) => step * unit >= most);
}

/** The line breaks at a null, and "h0" makes a lone point show as a dot. */
function trace(points, top, spanSeconds) {
  const step = ([age, value], index) => {
    const pen = (points[index - 1]?.[1] ?? null) === null ? "M" : "L";
    return value === null ? "" : `${pen}${100 - (100 * age) / spanSeconds} ${90 - (82 * value) / top}h0`;
  };
  return points.map(step).join("");
}
