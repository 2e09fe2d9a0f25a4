export const MIB = 2 ** 20;

export const rounded = (number) => String(number >= 100 ? Math.round(number) : Number(number.toPrecision(3)));

export const duration = (ms) => (ms < 1000 ? `${rounded(ms)} ms` : `${rounded(ms / 1000)} s`);

export function size(bytes) {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < MIB ? `${rounded(bytes / 1024)} KiB` : `${rounded(bytes / MIB)} MiB`;
}
