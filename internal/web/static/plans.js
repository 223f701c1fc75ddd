// The plans: their list, and one plan's changes with the buttons that decide it.
import { action, actions, ask, decision } from './actions.js';
import { get, post } from './api.js';
import { fileFolds } from './diff.js';
import { h } from './dom.js';
import { address, ago, bytes, count, number } from './format.js';
import { badge, card, empty, facts, line, list, note, pager, refresh } from './ui.js';
import { heading } from './work.js';

const tones = { pending: 'warn', approved: 'warn', applied: 'good', failed: 'bad', unreadable: 'bad' };
const origins = { host: 'this machine', stage: 'a staged run', inbox: 'an inbox', api: 'the API', undo: 'an undo', held: 'a run’s held changes' };

// From the gravest, as in `sbx plan show`.
const effects = { deleted: 'Deleted', overwritten: 'Overwritten', moved: 'Moved', created: 'Created', permissions: 'Other permissions' };
const batch = 200; // changes that are drawn at once

const isOpen = (plan) => ['pending', 'approved', 'failed'].includes(plan.state);
const stateOf = (plan, problems) => (problems > 0 ? badge('cannot be applied', 'bad') : badge(plan.state, tones[plan.state] ?? ''));
const texts = (all) => list(all.map((text) => h('li', {}, text)));

export function render({ args: [id], query, state }) {
  return id ? planPage(id, query.has('full'), state) : listPage(query.get('before'));
}

async function listPage(before) {
  const { plans, next } = await get('/plans', { before });
  const group = (title, some) => some.length > 0 && card(title, list(some.map((plan) => planRow(plan))));
  return h('div', {},
    h('h1', {}, 'Plans'),
    !plans.length && empty('No plans yet', 'A plan holds the changes that an agent wants to make to your files, until you apply them.', 'sbx run --stage -- COMMAND'),
    group('Waiting', plans.filter(isOpen)),
    group('Decided', plans.filter((plan) => !isOpen(plan))),
    pager(before && ['Newest', '#/plans'], next && ['Older', address('/plans', { before: next })]));
}

export function planRow(plan, ...more) {
  if (plan.state === 'unreadable') return h('li', { 'data-key': plan.id }, `${plan.id} `, stateOf(plan), line(plan.reason));
  return h('li', { 'data-key': `plan ${plan.id} ${plan.digest}` },
    heading(`#/plans/${plan.id}`, plan.description.slice(0, 200) || `Plan ${plan.id}`, stateOf(plan, plan.problem_count)),
    line(h('span', { class: plan.changes.includes('DELETED') && 'bad' }, plan.changes || count(plan.operations, 'operation')),
      `from ${origins[plan.origin]}`, ago(plan.created), plan.id),
    h('div', { class: 'muted mono' }, plan.root),
    isOpen(plan) && [plan.problem, plan.reason].filter(Boolean).map((text) => h('p', { class: 'caution' }, text)), more);
}

const send = (plan, verb, more) => post(`/plans/${plan.id}/${verb}`, { digest: plan.digest, ...more });

// planButtons decide an open plan, of which changes are the words. Each sends the digest of what is on the page.
export function planButtons(plan, changes, valid) {
  const button = (label, verb, done, options) => action(label, ({ reason }) => send(plan, verb, { reason }).then(() => `Plan ${plan.id} is ${done}.`), options);
  const ifDestroys = (verb) => plan.deletions > 0 && { title: `${verb} plan ${plan.id}?`, lines: [`In ${plan.root}: ${changes || 'it deletes or overwrites files'}.`] };
  return {
    apply: valid && button('Apply', 'apply', 'applied', { kind: 'primary', confirm: ifDestroys('Apply') }),
    approve: valid && plan.state !== 'approved' && button('Approve', 'approve', 'approved', { confirm: ifDestroys('Approve') }),
    reject: button('Reject', 'reject', 'rejected',
      { kind: 'danger', confirm: { title: `Reject plan ${plan.id}?`, lines: ['It can then never be applied.'], withReason: true } }),
  };
}

async function planPage(id, full, state) {
  const { plan, summary, changes, counts, problems, kept, left_out: leftOut, left_out_dir: leftOutDir } = await get(`/plans/${encodeURIComponent(id)}`, { full });
  const labelled = (label, text) => text && h('p', {}, h('span', { class: 'muted' }, label), h('br'), text);
  const valid = problems.length === 0;
  return h('div', {},
    h('div', { class: 'row' }, h('h1', {}, `Plan ${plan.id}`), stateOf(plan, problems.length)),
    card('', labelled('Its author says', summary.description), labelled('Reason for its state', plan.reason), labelled('Folder', h('span', { class: 'mono' }, plan.root)),
      facts({
        'In all': isOpen(plan) && valid ? changes : count(plan.operations, 'operation'), Written: bytes(plan.bytes), Made: ago(plan.created),
        From: plan.run ? h('a', { href: `#/runs/${plan.run}` }, origins[plan.origin]) : origins[plan.origin],
      }),
      h('p', { class: 'muted' }, 'Digest ', h('span', { class: 'mono' }, plan.digest)),
      note(standing(plan, valid)),
      plan.state === 'applied' && !plan.pruned && actions('applied', rollBack(plan))),
    !valid && card('It cannot be applied', list(problems.map(problemRow))),
    leftOut.length > 0 && card('Changes that the plan does not hold', texts(leftOut), labelled('Their files are kept in', leftOutDir && h('span', { class: 'mono' }, leftOutDir))),
    kept.length > 0 && card('Later edits that were in the way are kept here', texts(kept)),
    Object.keys(effects).map((effect) => changeCard(state, effect, counts[effect], summary.changes.filter((change) => change.effect === effect))),
    summary.git.length > 0 && card('Git’s own records', texts(summary.git.map(describeGit))),
    summary.shortened && h('p', {}, 'Some text is left out. ', h('a', { href: `#/plans/${plan.id}?full=1` }, 'Show all of it')),
    isOpen(plan) && decision(plan.digest, Object.values(planButtons(plan, changes, valid))));
}

function standing(plan, valid) {
  if (isOpen(plan)) return valid ? 'Nothing has been changed yet. Apply changes the files now; Approve leaves that to the worker.' : 'Nothing has been changed.';
  const pruned = plan.state === 'applied' && plan.pruned ? ' Its backups were pruned, so it cannot be rolled back.' : '';
  return `Below is what the plan asked for. It is not compared with the files as they are now.${pruned}`;
}

function rollBack(plan) {
  async function work() {
    try {
      await send(plan, 'rollback');
    } catch (error) {
      const paths = error.body?.conflicts;
      if (!paths) throw error;
      const lines = ['sbx moves the later edits aside, keeps them, and says where.', ...paths.slice(0, 100)];
      if (!await ask({ title: `${count(paths.length, 'path')} changed since the plan was applied`, lines, label: 'Force the rollback' })) return '';
      await send(plan, 'rollback', { force: true });
    }
    return `Plan ${plan.id} is rolled back.`;
  }
  return action('Roll back', work,
    { kind: 'danger', confirm: { title: `Roll plan ${plan.id} back?`, lines: ['The files go back to how they were, and the plan cannot be applied again.'] } });
}

function problemRow({ operation, cause, hint }) {
  return h('li', {}, h('div', {}, operation ? `Operation ${operation}: ${cause}` : cause), note(hint));
}

function describeGit({ folder, effects: counts }) {
  return `${folder}: ${Object.entries(counts).map(([effect, n]) => `${n} ${effect}`).join(', ')}`;
}

function changeCard(state, effect, total, changes) {
  if (!changes.length) return null;
  const drawn = state[effect] ?? batch;
  function showMore() {
    state[effect] = drawn + batch;
    refresh();
  }
  const section = card([effects[effect], number(total)], fileFolds(state, changes.slice(0, drawn).map(asFile), effect),
    changes.length > drawn && actions('more', h('button', { type: 'button', onclick: showMore }, `Show more (${number(changes.length - drawn)} left)`)));
  section.classList.toggle('plan-loss', effect === 'deleted' || effect === 'overwritten');
  return section;
}

function asFile(change) {
  const { op, path, to, effect, loss } = change;
  const lines = (change.diff ?? []).map((one) => one.text);
  const unnamed = loss?.names && loss.files - loss.names.length;
  return {
    path: effect === 'moved' ? `${path} → ${to}` : op === 'move' || op === 'copy' ? to : path,
    note: [...details(change), change.note].filter(Boolean).join(' · '),
    added: lines.filter((text) => text[0] === '+').length,
    removed: lines.filter((text) => text[0] === '-').length,
    diff: lines.join('\n'),
    names: loss?.names && [...loss.names, ...(unnamed > 0 ? [`and ${number(unnamed)} more`] : [])],
    marks: [change.carries && [' ', badge('protected', 'bad'), ` It takes along ${change.carries}`],
      change.faulty && [' ', badge(`operation ${change.operation} has a problem`, 'bad')]],
  };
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
