// Reads Prometheus's text format.

/** `sum(name)` adds up a metric's series, and `by(name, label)` does so for each value of a label. */
export function parseMetrics(text) {
  const samples = [...text.matchAll(/^(\w+)(\{.*\})? (\S+)$/gm)];
  const by = (name, label) => {
    const totals = {};
    for (const [, , labels = "", value] of samples.filter((sample) => sample[1] === name)) {
      const group = labels.match(`[{,]${label}="([^"]*)"`)?.[1] ?? "";
      totals[group] = (totals[group] ?? 0) + Number(value);
    }
    return totals;
  };
  return { by, sum: (name) => by(name, "")[""] ?? null };
}

/** What each counter gained. One that fell belongs to a server that has restarted. */
export function increase(before, after) {
  const gain = (name, value) => (value < (before[name] ?? 0) ? value : value - (before[name] ?? 0));
  return Object.fromEntries(Object.entries(after).map(([name, value]) => [name, gain(name, value)]));
}

/** From cumulative counts by upper bound, taking values as evenly spread within a bucket. Null if there are none. */
export function quantile(buckets, share) {
  const rank = share * buckets["+Inf"];
  if (!rank) return null;
  const finite = Object.entries(buckets).filter(([bound]) => bound !== "+Inf");
  let [lower, below] = [0, 0];
  for (const [bound, count] of finite.map(([text, count]) => [Number(text), count]).sort(([a], [b]) => a - b)) {
    if (count >= rank) return lower + ((bound - lower) * (rank - below)) / (count - below);
    [lower, below] = [bound, count];
  }
  return lower;
}
