// Batches of forks, one batch, and one fork with its diff or its log.
import { actions } from './actions.js';
import { get, refusal } from './api.js';
import { diff, plusMinus, readPatch } from './diff.js';
import { h } from './dom.js';
import { address, ago, clipped, count, folder, lasted, money } from './format.js';
import { badge, card, caution, command, empty, facts, line, list, pager, tabs, transcript } from './ui.js';
import { listing, runLink, stateBadge, stopButton, task } from './work.js';

const busy = (fork) => fork.status === 'waiting' || fork.status === 'running';

export async function render({ args: [id, n], query, state }) {
  if (!id) return showList(query.get('before'));
  const batch = await get(`/forks/${encodeURIComponent(id)}`);
  return n ? showFork(batch, n, query.get('view'), state) : showBatch(batch);
}

async function showList(before) {
  const { batches, next } = await get('/forks', { before });
  if (!batches.length && !before) {
    return listing('Forks', empty('Nothing has been forked yet', 'Forks try one task several times at once, each on a branch of its own.', 'sbx fork . --prompt TEXT'));
  }
  const row = (batch) => h('li', { 'data-key': batch.id },
    h('div', { class: 'row' }, h('a', { href: `#/forks/${batch.id}` }, h('strong', {}, folder(batch.url || batch.repo)), ` ${batch.id}`), result(batch)),
    h('div', {}, clipped(batch.forks[0]?.prompt ?? '')),
    line(ago(batch.started), lasted(batch.totals.duration_ms), money(batch.totals.cost_usd)));
  return listing('Forks', card('', list(batches.map(row))), pager(before && ['Newest', '#/forks'], next && ['Older', address('/forks', { before: next })]));
}

function result(batch) {
  const usable = batch.forks.some((fork) => fork.status === 'done' && (!batch.check || fork.check_exit === 0));
  return badge(batch.result, batch.succeeded ? 'good' : usable || batch.forks.some(busy) ? 'warn' : 'bad');
}

const changes = (fork) => fork.files > 0 && h('span', {}, `${count(fork.files, 'file')} `, plusMinus(fork));

const checked = ({ check_exit: exit }) => exit !== null && h('span', { class: exit ? 'bad' : 'good' }, exit ? `check failed (exit ${exit})` : 'check passed');

function cautions(batch, fork) {
  const plain = (text) => Boolean(text) && h('p', { class: 'caution' }, text);
  return [
    plain(fork.error),
    plain(fork.protected.length > 0 && `It changes ${fork.protected.join(', ')}, from which the host can run code.`),
    plain(fork.kept && `Its work is kept in ${fork.kept}.`),
    fork.recoverable && caution(`Its work is still in its checkout. \`sbx fork clean ${batch.id}\` brings it back.`),
  ];
}

function showBatch(batch) {
  const { totals } = batch;
  const place = (fork) => fork.rank || batch.forks.length + (fork.command ? 1 : 2);
  const forks = batch.forks.toSorted((a, b) => place(a) - place(b));
  const onePrompt = forks.every((fork) => fork.prompt === forks[0].prompt);
  const running = forks.some(busy);
  const best = !running && forks.find((fork) => fork.command);
  const row = (fork) => h('li', { 'data-key': fork.number },
    h('div', { class: 'row' }, h('a', { href: `#/forks/${batch.id}/${fork.number}` }, h('strong', {}, `Fork ${fork.number}`)),
      fork.check_exit ? badge('check failed', 'bad') : stateBadge(fork.status)),
    !onePrompt && h('div', {}, clipped(fork.prompt)),
    line(fork.rank > 0 && `rank ${fork.rank}`, fork.tip && h('code', {}, fork.branch), checked(fork), changes(fork), fork.model, lasted(fork.duration_ms),
      money(fork.cost_usd), fork.denied.length > 0 && `${count(fork.denied.length, 'host')} denied`),
    cautions(batch, fork), fork === best && command(fork.command));
  return h('div', {},
    h('div', { class: 'row' }, h('h1', {}, `Batch ${batch.id}`), result(batch)),
    card(['Forks', Boolean(batch.check) && !running && 'the best first'], list(forks.map(row)), running && actions('stop', stopButton('batch', batch.id))),
    card('', onePrompt && task(forks[0]?.prompt), facts({
      Repository: batch.url || batch.repo, From: `${batch.base_branch} ${batch.base.slice(0, 8)}`, Started: ago(batch.started),
      Duration: lasted(totals.duration_ms), Check: batch.check && h('code', {}, batch.check),
      Cost: money(totals.cost_usd) && `${totals.unknown_costs ? 'at least ' : ''}${money(totals.cost_usd)}`,
    })));
}

async function showFork(batch, n, asked, state) {
  const fork = batch.forks.find(({ number }) => String(number) === n);
  if (!fork) throw Object.assign(new Error(`Batch ${batch.id} has no fork ${n}.`), { status: 404 });
  const path = `/forks/${batch.id}/${n}`;
  if (fork.tip && asked !== 'log' && !state.patch?.text) state.patch = await get(`${path}/diff`).catch(refusal);
  state.view ??= state.patch?.text ? 'diff' : 'log'; // once, so that the page does not switch by itself
  const view = asked ?? state.view;
  const body = view === 'diff' ? diffOf(batch, fork, state) : logOf(await get(`${path}/log`), `sbx fork logs ${batch.id} ${n}`);
  return h('div', {},
    h('div', { class: 'row' }, h('h1', {}, `Fork ${n} of `, h('a', { href: `#/forks/${batch.id}` }, batch.id)), stateBadge(fork.status)),
    card('', task(fork.prompt), facts({
      Branch: fork.branch, Exit: fork.exit !== 0 && fork.exit, Changes: changes(fork), Check: checked(fork), Agent: `${fork.agent} ${fork.model}`.trim(),
      Duration: lasted(fork.duration_ms), Turns: fork.turns > 0 && fork.turns, Cost: money(fork.cost_usd),
      Requests: fork.run && runLink(fork.run), Denied: fork.denied.join(', '), 'Pull request': fork.pull_request,
    }), cautions(batch, fork), command(fork.command)),
    tabs('View', view === 'diff' ? 'Diff' : 'Log', [['Diff', `#${path}?view=diff`], ['Log', `#${path}?view=log`]]), h('div', { 'data-key': view }, body));
}

const partial = (part, how) => caution(`This is only the ${part}. \`${how}\` prints all of it.`);

function diffOf(batch, fork, state) {
  if (busy(fork)) return empty('No diff', 'It appears when the fork has ended.');
  if (!fork.tip) return empty('No diff', fork.recoverable ? 'Its work has not been brought back yet.' : 'This fork brought no work back.');
  const { text, truncated, error } = state.patch;
  if (!text) return empty('No diff', error ?? 'This fork changed nothing.');
  return card('', truncated && partial('beginning', `sbx fork diff ${batch.id} ${fork.number}`), diff(state, readPatch(text)));
}

function logOf({ text, truncated }, how) {
  if (!text) return empty('No log', 'The fork has written nothing, or `sbx fork clean` has removed its log.');
  return [truncated && partial('end', how), transcript(text)];
}
