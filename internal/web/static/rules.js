// The allowlists: each rule with its use, the presets, the proposal to tighten, and the history.
import { action, actions, decide, decision } from './actions.js';
import { get, now, post, refusal, whenReady } from './api.js';
import { h } from './dom.js';
import { address, ago, count, left } from './format.js';
import { badge, card, caution, choice, empty, fold, list, note, pager, refresh, search, tabs } from './ui.js';

const views = { Rules: rulesView, Tighten: tightenView, History: historyView };

export async function render({ query, state }) {
  const name = query.get('list') || 'default';
  const view = Object.hasOwn(views, query.get('view')) ? query.get('view') : 'Rules';
  const [{ lists, presets }, last] = await Promise.all([get('/lists'), get('/rules/undo', { list: name }).catch(refusal)]);
  const body = await views[view]({ name, query, state, presets, last: last.change }).catch(refusal);
  return h('div', {},
    h('div', { class: 'row' }, h('h1', {}, 'Allowlists'), (lists.length > 1 || !lists.includes(name)) && choice('List', name,
      [...new Set([...lists, name])].map((one) => [one, `${one}.toml`]), (one) => { location.hash = address('/rules', { list: one, view }); })),
    tabs('View', view, Object.keys(views).map((one) => [one, address('/rules', { list: name, view: one })])),
    h('div', { 'data-key': `${name} ${view}` }, body.error ? [card(`${name}.toml cannot be read`, caution(body.error)), lastChange(name, last.change)] : body));
}

function changeRow({ time, command, why, lines = [] }) {
  return [h('p', { class: 'muted' }, h('code', {}, command), `, ${ago(time)}`, why && `: ${why}`),
    lines.length > 0 && h('pre', { class: 'diff' }, lines.slice(0, 20).map((text) => h('span', { class: text[0] === '+' ? 'add' : 'del' }, `${text}\n`))),
    lines.length > 20 && note(`And ${count(lines.length - 20, 'more line')}.`)];
}

function lastChange(name, change) {
  return Boolean(change) && card('Last change', changeRow(change), actions(change.id, action('Undo', () => post('/rules/undo', { list: name, id: change.id }),
    { confirm: { title: 'Take the last change back?', lines: change.lines?.slice(0, 20) } })));
}

async function rulesView({ name, query, state, presets, last }) {
  const q = query.get('q') ?? '';
  const page = await whenReady('/rules', { list: name, q, offset: query.get('offset') });
  const { total, offset, limit } = page;
  const to = (from) => address('/rules', { list: name, q, offset: Math.max(from, 0) });
  return [
    page.notices.map(caution), adder(name), presetsCard(name, page.includes, presets), lastChange(name, last),
    total === 0 && !q ? card('', empty(`${name}.toml has no rules`, 'A sandbox with only this list reaches just its agent’s own hosts.'))
      : card(['Rules', `${total}, with their use in ${page.use_days} days`], search('/rules', { list: name, q }, 'Host, preset or note'),
        total === 0 && empty('No rule matches', 'The search looks for part of a rule, of its list’s name or of its note.'),
        list(page.rules.map((r) => rule(state, r))),
        pager(offset > 0 && ['Previous', to(Math.min(offset, total) - limit)], offset + limit < total && ['Next', to(offset + limit)])),
  ];
}

function rule(state, r) {
  const named = { list: r.list, action: r.action, rule: r.scope };
  const key = Object.values(named).join(' ');
  const keep = (label, how) => action(label, () => post('/rules/keep', { ...named, ...how }));
  const time = r.expires && (r.expired || new Date(r.expires) <= now() ? badge('expired', 'bad') : badge(left(r.expires), 'warn'));
  const marks = [r.action === 'deny' && badge('deny', 'bad'), time, r.private && badge('private', 'warn'), r.pinned && badge('pinned')];
  const summary = h('div', {},
    h('div', {}, h('strong', { class: 'mono' }, r.scope), marks.filter(Boolean).map((mark) => [' ', mark])),
    h('div', { class: 'muted' }, `${r.origin} · ${r.requests > 0 ? `${count(r.requests, 'request')}, last ${ago(r.last_used)}` : 'not used'}`),
    r.reason && h('div', { class: 'muted' }, r.reason));
  return h('li', { class: 'rule', 'data-key': key }, !r.file ? summary : fold(state, key, summary, () => actions(key,
    r.expires && [keep('Keep for a day', { ttl: '1d' }), keep('Keep for 7 days', { ttl: '7d' }), keep('Keep for good', { permanent: true })],
    !r.pinned && keep('Pin', { pin: true }),
    action('Remove', () => post('/rules/remove', named), { kind: 'danger', confirm: { title: `Remove the ${r.action} rule ${r.scope} from ${r.list}.toml?` } }))));
}

const stay = (event) => event.preventDefault();

function adder(name) {
  const add = (verb, ttl) => async ({ form }) => {
    const reply = await decide('/rules', { list: name, action: verb, rule: form.rule.value, ttl });
    if (reply) form.reset();
    return reply;
  };
  return card('Add a rule', note('A host, `*.example.com`, or `example.com:22`. It is in force at once, also in running sandboxes.'),
    h('form', { onsubmit: stay }, h('input', { name: 'rule', placeholder: 'docs.python.org', 'aria-label': 'Host', autocapitalize: 'none', spellcheck: 'false' }),
      actions('add', action('Allow', add('allow')), action('Allow for 2 hours', add('allow', '2h')), action('Deny', add('deny'), { kind: 'danger' }))));
}

function presetsCard(name, includes, presets) {
  const edit = (path, preset) => post(path, { list: name, action: 'allow', rule: preset });
  const included = (one) => h('li', { class: 'row', 'data-key': one }, h('a', { class: 'mono', href: address('/rules', one[0] === '@' ? { list: name, q: one } : { list: one }) }, one),
    one[0] === '@' && action('Remove', () => edit('/rules/remove', one), { confirm: { title: `Remove ${one} from ${name}.toml?` } }));
  const others = presets.map((one) => `@${one}`).filter((one) => !includes.includes(one));
  const add = ({ form }) => form.preset.value && edit('/rules', form.preset.value);
  return card('Presets and includes', list(includes.map(included)), h('form', { onsubmit: stay },
    h('select', { name: 'preset', 'aria-label': 'Preset' }, ['', ...others].map((one) => h('option', { value: one, 'data-key': one }, one || 'Choose a preset'))),
    action('Add', add)));
}

async function tightenView({ name, state }) {
  const p = await whenReady('/tighten', { list: name });
  if (state.proposal !== p.digest) Object.assign(state, { proposal: p.digest, spared: new Set() });
  const entry = (e) => `${e.deny ? 'deny ' : ''}${e.entry}${e.private ? ', private' : ''}${e.expires ? `, expires ${ago(e.expires)}` : ''}`;
  const diffLine = (sign, e) => h('span', { class: sign === '+' ? 'add' : 'del' }, `${sign} ${entry(e)}\n`, h('small', {}, e.why));
  const short = p.short_history && note('Rules are judged by their use once the list has been in force for 7 days, with a run in the last 30.');
  const kept = p.kept.length > 0 && h('details', {}, h('summary', {}, `Left alone (${p.kept.length + p.more_kept})`),
    list(p.kept.map((k) => h('li', {}, h('div', { class: 'mono' }, entry(k)), note(k.why)))));
  if (p.changes.length === 0) return card('Nothing to tighten', short || note(`Judged by ${count(p.runs, 'run')} in 30 days.`), kept);

  const tick = (i) => ({ target: box }) => {
    state.spared[box.checked ? 'delete' : 'add'](i);
    refresh();
  };
  const only = [...p.changes.keys()].filter((i) => !state.spared.has(i));
  return [
    card(['Proposal', p.summary], short,
      p.changes.map((c, i) => h('label', { class: 'change', 'data-key': `${p.digest} ${i}` },
        h('input', { type: 'checkbox', checked: !state.spared.has(i), onchange: tick(i), 'aria-label': `Change ${c.entry}` }),
        h('pre', { class: 'diff' }, diffLine('-', c), (c.into ?? []).map((into) => diffLine('+', into))))),
      p.more_changes > 0 && note(`${count(p.more_changes, 'more change')} will be shown when these are applied.`),
      note(`Replayed ${count(p.replay.requests, 'request')} that passed in 30 days: none would now be denied.`), kept),
    only.length > 0 && decision(p.digest,
      action(`Apply ${count(only.length, 'change')}`, () => post('/tighten/apply', { list: p.list, digest: p.digest, only }), { kind: 'primary' })),
  ];
}

async function historyView({ name, query, last }) {
  const offset = Number(query.get('offset'));
  const { changes, total, limit } = await get('/rules/history', { list: name, offset });
  const to = (from) => address('/rules', { list: name, view: 'History', offset: Math.max(from, 0) });
  if (total === 0) return empty('No history yet', 'Changes that are made through sbx are listed here.');
  return [offset === 0 && lastChange(name, last),
    card(['All changes', String(total)], list(changes.map((change) => h('li', { 'data-key': change.id }, changeRow(change)))),
      pager(offset > 0 && ['Newer', to(offset - limit)], offset + limit < total && ['Older', to(offset + limit)]))];
}
