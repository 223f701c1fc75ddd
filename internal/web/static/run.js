// One run: how it went, the hosts that it lacked, and its output, changes and requests.
import { action, actions, ask } from './actions.js';
import { get, post, refusal, whenReady } from './api.js';
import { diff } from './diff.js';
import { h } from './dom.js';
import { address, ago, bytes, count, lasted, money, number, target } from './format.js';
import { Hosts } from './hosts.js';
import { badge, card, caution, choice, empty, facts, line, list, note, pager, search, tabs, transcript } from './ui.js';
import { commandLine, runBadge, stopButton, task } from './work.js';

const views = { Output: outputView, Changes: changesView, Network: networkView };
const hostsAtFirst = 8;
const pageSize = 50;
const callsPerPage = 20; // each call searches only a stretch of the log
const maxOutput = 256 << 10;

export async function showRun(id, query, state) {
  const run = await get(`/runs/${encodeURIComponent(id)}`);
  const view = Object.hasOwn(views, query.get('view')) ? query.get('view') : 'Output';
  const [report, body] = await Promise.all([whenReady('/report', { run: run.id }), views[view](run, state, query)]);
  const hosts = new Hosts(state, { run: run.id });
  const more = report.omitted.hosts > 0 && [`All ${report.denied.length + report.omitted.hosts} hosts`, address('/denied', { run: run.id, offset: '0' })];
  return h('div', {},
    h('div', { class: 'row' }, h('h1', {}, `Run ${run.id}`), runBadge(run)),
    run.waits_until ? caution(`It goes on ${ago(run.waits_until)}, when a usage limit or an overload has ended.`) : caution(run.cause),
    run.changes?.loss && !run.undone ? caution(`It deleted ${run.changes.loss}.`) : null,
    Boolean(report.denied.length || state.lastChange) && card('Denied hosts',
      list(report.denied.map((e) => hosts.row(e))), pager(null, more), hosts.bar(report.denied.length)),
    overview(run),
    tabs('View', view, Object.keys(views).map((one) => [one, address(`/runs/${run.id}`, { view: one })])),
    h('div', { 'data-key': view }, body));
}

const parents = { fork: 'forks', check: 'forks', stage: 'flows', exec: 'runs' };

function overview(run) {
  const { changes } = run;
  const changed = changes && changes.created + changes.changed + changes.moved + changes.deleted + changes.commits > 0;
  return card('', h('pre', { class: 'scroll excerpt' }, commandLine(run)), facts({
    Name: run.name, Project: run.project, Started: ago(run.start), Duration: lasted(run.duration_ms),
    'Part of': Boolean(run.parent) && h('a', { href: `#/${parents[run.role] ?? 'forks'}/${run.parent}` }, run.parent),
    Cost: money(run.cost_usd), Turns: run.turns > 0 && run.turns, Changes: changes && `${changes.summary}${run.undone ? ', undone' : ''}`,
    Plans: run.plans.length > 0 && h('span', {}, run.plans.map((plan, i) => [i > 0 && ', ', h('a', { href: `#/plans/${plan.id}` }, plan.id), ` ${plan.state}`])),
  }),
  Boolean(run.last_message) && [note('The agent’s last message'), task(run.last_message)],
  run.touched.map((touch) => h('p', { class: 'caution' }, `Protected path ${touch.path}: ${touch.change}`, touch.moved_to && `; moved to ${touch.moved_to}`)),
  actions(run.state,
    run.state === 'running' && run.role !== 'exec' && (run.role === 'stage' ? stopButton('flow', run.parent) : stopButton('run', run.id)),
    Boolean(changed) && changes.undoable && action(run.undone ? 'Undo what is left' : 'Undo', () => undo(run), { kind: 'danger' })));
}

async function undo({ id, project }) {
  const preview = await post(`/runs/${id}/undo/preview`);
  const some = (title, texts) => (texts.length ? [title, ...texts.slice(0, 20), texts.length > 20 && `and ${texts.length - 20} more`] : []);
  const exceptions = [...some('These have later work, and stay as they are:', preview.staying), ...some('These cannot be taken back:', preview.lost)];
  if (preview.empty) throw new Error([`Nothing of run ${id} is left to take back.`, ...exceptions].filter(Boolean).join('\n'));
  const lines = [`In ${project}, this takes back: ${preview.changes}.`, ...preview.git, ...exceptions];
  if (!await ask({ title: `Undo run ${id}?`, lines, label: 'Undo' })) return '';
  const { plans } = await post(`/runs/${id}/undo`, { digest: preview.digest });
  return `Undid run ${id}.${plans.length ? ` Rolling back plan ${plans.join(' and ')} takes the undo back.` : ''}`;
}

// outputView asks only for what is new. Its pieces stay apart, so that a selection in one lasts.
async function outputView(run, state) {
  const known = state.output ?? { pieces: [], next: 0, cut: false };
  const { text, next, running, truncated } = await get(`/runs/${run.id}/output`, { from: known.next, tail: true });
  const pieces = [...(truncated ? [] : known.pieces), text].filter(Boolean);
  let cut = known.cut || truncated;
  for (let size = pieces.join('').length; size > maxOutput; cut = true) size -= pieces.shift().length;
  state.output = { pieces, next, cut };
  if (!pieces.length) return empty('No output', running ? 'It appears here as the run prints it.' : 'The run printed nothing, or its output was not kept.');
  return [cut && caution(`This is only the end. \`sbx output ${run.id}\` prints all of it.`), transcript(pieces)];
}

async function changesView(run, state) {
  if (!run.changes && run.state !== 'running') return empty('No diff', 'What this run changed is not on record.');
  const changes = state.changes ?? await get(`/runs/${run.id}/diff`).catch(refusal);
  const held = run.plans.filter((plan) => plan.origin !== 'undo')
    .map((plan) => h('p', {}, h('a', { href: `#/plans/${plan.id}` }, `Plan ${plan.id}`), ` has changes of this run, and is ${plan.state}.`));
  if (held.length && !changes.files?.length && !changes.git?.length) return card('', held);
  if (changes.error) return empty('No diff', changes.error);
  if (run.state !== 'running') state.changes = changes; // it is final
  if (!changes.files.length && !changes.git.length) return empty('No diff', `The run has changed nothing${run.state === 'running' ? ' so far' : ''}.`);
  const files = changes.files.map((file) => ({ ...file, note: [file.change !== 'changed' && file.change, file.note].filter(Boolean).join(', ') }));
  return card(['Changes', changes.changes], held, changes.git.map(note), diff(state, { files }),
    changes.more_files > 0 && note(`And ${count(changes.more_files, 'more file')}, which \`sbx diff --stat ${run.id}\` lists.`));
}

const traffic = ({ bytes_up: up, bytes_down: down }) => `${bytes(up)} sent, ${bytes(down)} received`;

async function networkView(run, state, query) {
  if (!run.hosts.length) return empty('No requests', 'This run has asked for nothing on the network.');
  const rows = run.hosts.toSorted((a, b) => b.denied - a.denied).map((host) => h('li', { class: 'row', 'data-key': target(host) },
    h('span', { class: 'mono' }, target(host)),
    line(host.denied > 0 && h('span', { class: 'bad' }, `${number(host.denied)} denied`),
      host.allowed > 0 && `${number(host.allowed)} allowed`, host.allowed > 0 && traffic(host))));
  return [
    card('Hosts', line(`${run.mode} mode`, `profile ${run.profile}`, run.lists?.join(', '), traffic(run)), list(rows.slice(0, hostsAtFirst)),
      rows.length > hostsAtFirst && h('details', {}, h('summary', {}, count(rows.length - hostsAtFirst, 'more host')), list(rows.slice(hostsAtFirst)),
        run.more_hosts > 0 && note(`Not shown: ${count(run.more_hosts, 'host')} with fewer requests.`))),
    await requestsCard(run, query),
  ];
}

async function requestsCard(run, query) {
  const path = `/runs/${run.id}`;
  const filter = { view: 'Network', q: query.get('q') ?? '', denied: query.get('denied') ?? '' };
  const found = [];
  let cursor = query.get('cursor'), calls = callsPerPage;
  do {
    const page = await get('/requests', { run: run.id, q: filter.q, denied: filter.denied === 'true', cursor, limit: pageSize - found.length });
    found.push(...page.requests);
    cursor = page.next;
  } while (cursor && found.length < pageSize && --calls > 0);
  return card('Requests',
    search(path, filter, 'A URL, or words of one',
      choice('Verdict', filter.denied, [['', 'All requests'], ['true', 'Only denied']], (denied) => { location.hash = address(path, { ...filter, denied }); })),
    found.length ? list(found.map(requestRow)) : note(cursor ? 'None so far.' : 'No request in the log matches.'),
    pager(query.get('cursor') && ['Newest', address(path, filter)], cursor && ['Older', address(path, { ...filter, cursor })]));
}

function requestRow(request) {
  const passed = request.verdict !== 'denied';
  const lookUp = request.kind === 'dns';
  const time = new Date(request.time).toLocaleString([], { month: 'short', day: 'numeric', hour: '2-digit', minute: '2-digit', second: '2-digit' });
  return h('li', { 'data-key': request.time },
    h('div', { class: 'row' }, h('span', { class: 'mono' }, target(request)), badge(request.verdict, { allowed: 'good', denied: 'bad' }[request.verdict] ?? 'warn')),
    request.method && h('div', { class: 'mono' }, `${request.method} ${request.path}`, passed && request.status > 0 && ` → ${request.status}`),
    line(time, lookUp && 'look-up', (!passed || !request.rule) && request.reason !== request.verdict && request.reason, request.rule && `rule ${request.rule}`,
      request.count > 1 && count(request.count, 'time'),
      passed && !lookUp && (request.open ? 'open' : traffic(request)),
      passed && lasted(request.duration_ms), request.error),
    request.stray && h('p', { class: 'caution' }, `It carried the placeholder of ${request.stray}.`));
}
