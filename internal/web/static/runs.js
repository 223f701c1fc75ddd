// The list of runs. run.js shows one.
import { get } from './api.js';
import { h } from './dom.js';
import { address, ago, clipped, folder, lasted, money, number } from './format.js';
import { showRun } from './run.js';
import { card, choice, empty, line, list, pager, search } from './ui.js';
import { commandLine, listing, runBadge } from './work.js';

const kinds = [['', 'All runs'], ['failed', 'Did not end well'], ['denied', 'Had denials'], ['changed', 'Changed files']];

export async function render({ args: [id], query, state }) {
  if (id) return showRun(id, query, state);
  const filter = { q: query.get('q') ?? '', only: query.get('only') ?? '' };
  const cursor = query.get('cursor');
  const { runs, next } = await get('/runs', { ...filter, cursor });
  if (!runs.length && !cursor && !filter.q && !filter.only) {
    return listing('Runs', empty('Nothing has run yet', 'Each command that you run in a sandbox is listed here.', 'sbx run -- claude'));
  }
  return listing('Runs',
    search('/runs', filter, 'Project, name or command', choice('Kind of run', filter.only, kinds, (only) => { location.hash = address('/runs', { ...filter, only }); })),
    card('', runs.length ? list(runs.map(runRow)) : empty('No run matches')),
    pager(cursor && ['Newest', address('/runs', filter)], next && ['Older', address('/runs', { ...filter, cursor: next })]));
}

function runRow(run) {
  return h('li', { 'data-key': run.id },
    h('div', { class: 'row' }, h('a', { href: `#/runs/${run.id}` }, h('strong', {}, run.name || folder(run.project)), ` ${run.id}`), runBadge(run)),
    h('div', { class: 'mono' }, clipped(commandLine(run))),
    line(ago(run.start), lasted(run.duration_ms), money(run.cost_usd), run.changes?.summary, `${number(run.allowed)} allowed`,
      run.denied > 0 && h('span', { class: 'bad' }, `${number(run.denied)} denied`)));
}
