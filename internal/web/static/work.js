// What the pages of runs, forks and flows have in common.
import { action } from './actions.js';
import { post } from './api.js';
import { h } from './dom.js';
import { badge, tabs } from './ui.js';

// listing is the frame of the three lists.
export function listing(title, ...children) {
  return h('div', {}, h('h1', {}, title), tabs('Kind of work', title, [['Runs', '#/runs'], ['Forks', '#/forks'], ['Flows', '#/flows']]), children);
}

const tones = { done: 'good', approved: 'good', running: 'warn', waiting: 'warn', pending: '', skipped: '' };

export const stateBadge = (state) => badge(state, tones[state] ?? 'bad');

// bare drops the verb from what a command says of a run, as in "is done".
export const bare = (words) => words.replace(/^(is|was) /, '');

export const runBadge = (run) => badge(run.waits_until ? 'waits for a limit to end' : bare(run.words), tones[run.outcome] ?? 'bad');

export const runLink = (id) => h('a', { href: `#/runs/${id}` }, `run\u00a0${id}`);

export const commandLine = (run) => (run.command ?? []).map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : JSON.stringify(word))).join(' ');

// task shows a goal or a prompt, which may be pages long.
export const task = (text) => Boolean(text) && h('p', { class: 'own-words scroll excerpt' }, text);

// heading is the first line of a row that links to a page.
export const heading = (href, title, ...aside) => h('div', { class: 'row lead' }, h('a', { href }, h('strong', { class: 'clamp' }, title)), aside);

export function stopButton(kind, id) {
  const stop = () => post(`/runs/${id}/stop`).then((work) => `Told ${work.kind} ${work.id} to stop.`);
  return action('Stop', stop, { kind: 'danger', confirm: { title: `Stop ${kind} ${id}?`, lines: ['It ends as it would on Ctrl-C, and its work is kept.'] } });
}
