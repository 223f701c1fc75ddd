// Numbers, times and names as the pages write them.
import { now } from './api.js';
import { absent } from './dom.js';

export const number = (n) => n.toLocaleString('en');

// duration is a number of seconds in its largest unit.
export function duration(seconds) {
  const [size, unit] = [[86400, 'd'], [3600, 'h'], [60, 'min']].find(([size]) => seconds >= 2 * size) ?? [1, 's'];
  return `${Math.round(Math.max(seconds, 0) / size)}\u00a0${unit}`;
}

// ago is "5 min ago", or "in 5 min" for a time to come.
export function ago(time) {
  if (!time) return 'never';
  const seconds = (now() - new Date(time)) / 1000;
  if (Math.abs(seconds) < 10) return 'just now';
  return seconds > 0 ? `${duration(seconds)} ago` : `in ${duration(-seconds)}`;
}

export function bytes(n) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
  let size = n ?? 0, i = 0;
  for (; size >= 1024 && i < units.length - 1; i++) size /= 1024;
  return `${Number(size.toFixed(1))}\u00a0${units[i]}`;
}

// money is empty for a cost that is not known.
export function money(usd) {
  if (absent(usd)) return '';
  return usd > 0 && usd < 0.005 ? '<$0.01' : `$${usd.toFixed(2)}`;
}

export function count(n, noun) {
  return `${number(n)} ${noun}${n === 1 ? '' : 's'}`;
}

export const lasted = (ms) => (ms >= 1000 ? duration(ms / 1000) : ms > 0 && `${ms}\u00a0ms`);

export const left = (time) => `${duration((new Date(time) - now()) / 1000)} left`;

export const folder = (path) => path.split('/').findLast(Boolean) ?? '';

export const clipped = (text) => (text.length > 140 ? `${text.slice(0, 139)}…` : text);

export const target = ({ host, port }) => (host && port ? `${host.includes(':') ? `[${host}]` : host}:${port}` : host || '(other hosts)');

// address is a link to a page, without the empty values.
export function address(path, values = {}) {
  const query = String(new URLSearchParams(Object.entries(values).filter(([, value]) => value)));
  return `#${path}${query && `?${query}`}`;
}
