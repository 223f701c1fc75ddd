// The chart of requests in a period, by the viewer's hours or days. Each verdict has its own scale, or denials would vanish.
import { get, now } from './api.js';
import { h } from './dom.js';
import { count, number } from './format.js';

const height = 56;

// traffic returns the bars from since on. The first and the last cover only a part of their hour or day.
export async function traffic(since) {
  const hourly = now() - since < 48 * 3600e3;
  const starts = [];
  for (let start = since; start <= now() && starts.length < 90;) {
    starts.push(start);
    const [year, month, day, minute] = [start.getFullYear(), start.getMonth(), start.getDate(), Math.floor(start / 60e3)];
    start = hourly ? new Date((minute - start.getMinutes() + 60) * 60e3) : new Date(year, month, day + 1);
  }
  const { counts } = await get('/traffic', { start: starts.map((start) => start.toISOString()) });
  const style = hourly ? { weekday: 'short', hour: '2-digit', minute: '2-digit', hourCycle: 'h23' } : { month: 'short', day: 'numeric' };
  return { unit: hourly ? 'hour' : 'day', bars: counts.map((n, i) => ({ ...n, label: starts[i].toLocaleString('en', style) })) };
}

export const total = (bars, verdict) => bars.reduce((sum, bar) => sum + bar[verdict], 0);

export function chart(bars) {
  return h('div', { class: 'chart' }, series(bars, 'allowed', 'Allowed'), series(bars, 'denied', 'Denied'),
    h('div', { class: 'row muted', 'aria-hidden': 'true' }, h('span', {}, bars[0].label), h('span', {}, 'separate scales'), h('span', {}, 'now')),
    h('details', {}, h('summary', {}, 'Show as a table'), h('table', {},
      h('thead', {}, h('tr', {}, ['From', 'Allowed', 'Denied'].map((name) => h('th', { scope: 'col' }, name)))),
      h('tbody', {}, bars.toReversed().map((bar) => h('tr', {}, [bar.label, number(bar.allowed), number(bar.denied)].map((cell) => h('td', {}, cell))))))));
}

function series(bars, verdict, name) {
  const peak = bars.reduce((most, bar) => (bar[verdict] > most[verdict] ? bar : most));
  const summary = peak[verdict] > 0 ? `${number(total(bars, verdict))}, peak ${number(peak[verdict])} (${peak.label})` : 'none';
  const step = 100 / bars.length;
  return [
    h('div', { class: 'row', 'aria-hidden': 'true' }, h('strong', {}, name), h('span', { class: 'muted' }, summary)),
    h('svg', { class: verdict, width: '100%', height, role: 'img', 'aria-label': `${name} requests: ${summary}` },
      bars.map((bar, i) => {
        const size = bar[verdict] && Math.max(2, Math.round((height * bar[verdict]) / peak[verdict]));
        return h('rect', { x: `${(i + 0.12) * step}%`, width: `${0.76 * step}%`, y: height - size, height: size, rx: 2 },
          h('title', {}, `${bar.label}: ${count(bar[verdict], 'request')} ${verdict}`));
      })),
  ];
}
