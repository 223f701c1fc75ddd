// The plans: their list, and one plan's changes with the buttons that decide it.
import { h, api, action, card, badge, empty, facts, diff, ago, bytes, count } from './ui.js';

const tones = { pending: 'warn', approved: 'warn', applied: 'good', failed: 'bad', unreadable: 'bad' };
const origins = { host: 'this machine', stage: 'a staged run', inbox: 'an inbox', api: 'the API' };

// From the gravest, as in `sbx plan show`.
const effects = { deleted: 'Deleted', overwritten: 'Overwritten', moved: 'Moved', created: 'Created', permissions: 'Other permissions' };
const batch = 200; // changes that are drawn at once

// The paths that a rollback reported, by plan. They outlive a redraw.
const conflicts = new Map();
const keptEdits = new Map();

const isOpen = (plan) => ['pending', 'approved', 'failed'].includes(plan.state);
const isBusy = (plan) => ['applying', 'rolling-back'].includes(plan.state);
const stateOf = (plan) => badge(plan.state, tones[plan.state] ?? '');

export function render({ args, query, refresh }) {
  return args[0] ? planPage(args[0], query.has('full'), refresh) : listPage(query.get('before'));
}

async function listPage(before) {
  const { plans, next } = await api('GET', before ? `/plans?before=${encodeURIComponent(before)}` : '/plans');
  const waiting = plans.filter(isOpen);
  const others = plans.filter((plan) => !isOpen(plan));
  const group = (title, some) => some.length > 0 && card(title, h('ul', { class: 'list' }, some.map(planRow)));
  return h('div', {},
    h('h1', {}, 'Plans'),
    !plans.length && empty('No plans yet', 'A plan holds the changes that an agent wants to make to your files, until you apply them.', 'sbx run --stage -- COMMAND'),
    group('Waiting', waiting),
    group('Decided', others),
    next && h('nav', { class: 'pager' }, h('a', { href: `#/plans?before=${next}` }, 'Older plans')));
}

function planRow(plan) {
  if (plan.state === 'unreadable') return h('li', {}, h('div', {}, `${plan.id} `, stateOf(plan), h('div', { class: 'muted' }, plan.reason)));
  return h('li', { class: 'plan-row' },
    h('a', { class: 'plan-link', href: `#/plans/${plan.id}` }, plan.description.slice(0, 140) || `Plan ${plan.id}`),
    h('div', {}, stateOf(plan), ' ', plan.deletions ? badge(count(plan.deletions, 'deletion'), 'bad') : ''),
    h('div', { class: 'muted' }, `${plan.id} · ${count(plan.operations, 'operation')} · from ${origins[plan.origin]} · ${ago(plan.created)}`),
    h('div', { class: 'muted mono' }, plan.root));
}

async function planPage(id, full, refresh) {
  const { plan, summary, problems, kept, left_out: leftOut, left_out_dir: leftOutDir } = await api('GET', `/plans/${encodeURIComponent(id)}?full=${full}`);
  const lines = (texts) => h('ul', { class: 'list' }, ...texts.map((text) => h('li', {}, text)));
  const note = (label, text) => text && h('p', {}, h('span', { class: 'muted' }, label), h('br'), text);
  const page = h('div', { 'data-key': plan.id },
    h('h1', {}, `Plan ${plan.id} `, stateOf(plan)),
    card('', note('Its author says', summary.description), note('Reason for its state', plan.reason), note('Folder', h('span', { class: 'mono' }, plan.root)), facts({
      From: plan.run ? h('a', { href: `#/runs/${plan.run}` }, origins[plan.origin]) : origins[plan.origin],
      Made: ago(plan.created),
      Operations: plan.operations.toLocaleString(),
      Written: bytes(plan.bytes),
      'Deleted or overwritten': plan.deletions ? badge(count(plan.deletions, 'file'), 'bad') : !problems.length && 'no files',
    }), h('p', { class: 'muted' }, 'Digest ', h('span', { class: 'mono' }, plan.digest))));
  if (problems.length) page.append(card('It cannot be applied', h('ul', { class: 'list' }, ...problems.map(problemRow))));
  if (leftOut.length) page.append(card('Changes that the plan does not hold', lines(leftOut), note('Their files are kept in', leftOutDir && h('span', { class: 'mono' }, leftOutDir))));
  if (kept.length) page.append(card('Later edits that were in the way are kept here', lines(kept)));
  if (!isOpen(plan)) page.append(h('p', { class: 'muted' }, 'This is what the plan asked for. It is not compared with the files as they are now.'));
  for (const effect of Object.keys(effects)) {
    const changes = summary.changes.filter((change) => change.effect === effect);
    if (changes.length) page.append(changeCard(effect, changes));
  }
  if (summary.git.length) page.append(card("Git's own records", lines(summary.git.map(describeGit))));
  if (summary.shortened) page.append(h('p', {}, 'Some text is left out. ', h('a', { href: `#/plans/${plan.id}?full=1` }, 'Show all of it')));
  page.append(...decision(plan, problems.length === 0));
  if (isBusy(plan)) setTimeout(() => location.hash.startsWith(`#/plans/${plan.id}`) && refresh(), 1000);
  return page;
}

function problemRow({ operation, cause, hint }) {
  return h('li', {}, h('div', {}, operation ? `Operation ${operation}: ${cause}` : cause, h('div', { class: 'muted' }, hint)));
}

function describeGit({ folder, effects: counts }) {
  return `${folder}: ${Object.entries(counts).map(([effect, n]) => `${n} ${effect}`).join(', ')}`;
}

function changeCard(effect, changes) {
  const list = h('ul', { class: 'list' });
  const more = h('button', { type: 'button', onclick: draw });
  function draw() {
    const drawn = list.childElementCount;
    list.append(...changes.slice(drawn, drawn + batch).map(changeRow));
    const left = changes.length - list.childElementCount;
    if (left) more.textContent = `Show more (${left.toLocaleString()} left)`;
    else more.remove();
  }
  const section = card(`${effects[effect]} (${changes.length.toLocaleString()})`, list, more);
  section.classList.toggle('plan-loss', effect === 'deleted' || effect === 'overwritten');
  draw();
  return section;
}

function changeRow(change) {
  const { op, path, to, effect } = change;
  const name = effect === 'moved' ? `${path} → ${to}` : op === 'move' || op === 'copy' ? to : path;
  return h('li', { class: 'plan-row' },
    h('div', { class: 'mono' }, name),
    h('div', { class: 'muted' }, details(change).join(' · ')),
    change.carries ? h('div', {}, badge('protected', 'bad'), ` It takes along ${change.carries}`) : '',
    change.faulty ? h('div', {}, badge(`operation ${change.operation} has a problem`, 'bad')) : '',
    change.diff ? diff(change.diff.map((line) => line.text).join('\n')) : '',
    change.note ? h('div', { class: 'muted' }, `(${change.note})`) : '');
}

function details({ op, path, to, effect, size, loss, mode, old_mode: oldMode }) {
  return [
    op === 'move' && effect !== 'moved' && `${path} is moved here`,
    op === 'copy' && `a copy of ${path}`,
    op === 'symlink' && `a link to ${to}`,
    op === 'mkdir' && 'a folder',
    size !== undefined && bytes(size),
    loss && (effect === 'overwritten' ? `in place of ${describeLoss(loss)}` : describeLoss(loss)),
    mode && mode !== oldMode && `permissions ${oldMode ? `${oldMode} → ` : ''}${mode}`,
  ].filter(Boolean);
}

function describeLoss({ folder, files, size, today }) {
  const what = folder ? `a folder with ${count(files, 'file')}` : size === undefined ? 'a file or link' : bytes(size);
  return today ? `${what}, which today is ${today}` : what;
}

// decision returns the buttons that the plan's state allows. Each sends the
// digest of what is on the page.
function decision(plan, valid) {
  const send = (verb, more) => api('POST', `/plans/${plan.id}/${verb}`, { digest: plan.digest, ...more });
  const button = (label, verb, done, options) => action(label, () => send(verb).then(() => `Plan ${plan.id} is ${done}.`), options);
  const bar = (...buttons) => h('div', { class: 'actions' }, ...buttons.filter(Boolean));
  if (isOpen(plan)) {
    return [
      h('p', { class: 'muted' }, valid ? 'Nothing has been changed yet. Apply changes the files now; Approve leaves that to the worker.' : 'Nothing has been changed.'),
      bar(
        valid && button('Apply', 'apply', 'applied', { kind: 'primary' }),
        valid && plan.state !== 'approved' && button('Approve', 'approve', 'approved'),
        button('Reject', 'reject', 'rejected', { kind: 'danger', confirm: `Reject plan ${plan.id}? It can then never be applied.` })),
    ];
  }
  const kept = keptEdits.get(plan.id);
  if (kept?.length) return [card('Your later edits are kept here', h('ul', { class: 'list mono' }, ...kept.map((path) => h('li', {}, path))))];
  if (plan.state !== 'applied') return [];
  if (plan.pruned) return [h('p', { class: 'muted' }, 'Its backups were pruned, so it cannot be rolled back.')];
  return [conflicts.has(plan.id) ? conflictCard(plan, send) : '', bar(action('Roll back', () => rollBack(plan, send)))];
}

async function rollBack(plan, send) {
  conflicts.delete(plan.id);
  try {
    await send('rollback');
    return `Plan ${plan.id} is rolled back.`;
  } catch (error) {
    if (error.body?.conflicts) conflicts.set(plan.id, error.body.conflicts);
    throw error;
  }
}

function conflictCard(plan, send) {
  const paths = conflicts.get(plan.id);
  const force = async () => {
    const { kept } = await send('rollback', { force: true });
    conflicts.delete(plan.id);
    keptEdits.set(plan.id, kept);
    return `Plan ${plan.id} is rolled back.`;
  };
  const section = card('Changed since the plan was applied',
    h('ul', { class: 'list mono' }, ...paths.map((path) => h('li', {}, path))),
    h('div', { class: 'actions' }, action('Force the rollback', force, {
      kind: 'danger', confirm: `Move the later edits to ${count(paths.length, 'path')} aside, and roll back? sbx keeps them, and says where.`,
    })));
  section.classList.add('plan-loss');
  return section;
}
