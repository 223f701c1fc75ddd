// The daily report: what was denied and needs a decision, and what else to look at.
import { h, api, action, card, badge, empty, ago, bytes, money, count, tabs, agentSays } from './ui.js';
import { chart } from './chart.js';
import { edit, note, whenReady } from './lists.js';

const periods = { '24h': '24 hours', '7d': '7 days', '30d': '30 days' };

export async function render({ query }) {
  const since = Object.hasOwn(periods, query.get('since')) ? query.get('since') : '24h';
  const [report, traffic] = await Promise.all([
    whenReady('/report', { since }),
    api('GET', `/traffic?days=${since === '30d' ? 30 : 14}`),
  ]);
  const { allowed, learned, denied } = report.requests;
  const section = (title, name, row) => report[name].length > 0 && card(title, rows(report, name, row));
  const folded = (title, name) => report[name].length > 0 && h('details', {},
    h('summary', {}, `${title} (${report[name].length + (report.more[name] ?? 0)})`), rows(report, name, decided));
  const past = [folded('Allowed since', 'allowed_since'), folded('Settled', 'settled'), folded('Hidden, and still denied', 'dismissed')];

  return h('div', {},
    h('div', { class: 'row' }, h('h1', {}, 'Denied'),
      tabs('Period', periods[since], Object.entries(periods).map(([value, label]) => [label, `#/denied?since=${value}`]))),
    h('p', { class: 'muted' }, `${count(denied, 'request')} denied and ${(allowed + learned).toLocaleString('en')} allowed, in ${count(report.runs, 'run')}.`),
    report.notices.map(caution),
    section('Secrets sent to the wrong host', 'strays', stray),
    section('Unusual uploads', 'uploads', upload),
    section('Protected files that a run changed', 'protected', touch),
    undecided(report, since),
    traffic.days.some((day) => day.allowed + day.denied > 0) && card('Requests a day', chart(traffic.days)),
    section('Refused for what they asked', 'refused', refusal),
    section('Grants about to expire', 'expiring', grant),
    report.learned.length > 0 && card('Passed in learn mode',
      note('No rule covers these yet. `sbx learn` proposes some.'), rows(report, 'learned', (l) => heading(l.host, count(l.count, 'request')))),
    report.spend.length > 0 && card('Spend', rows(report, 'spend', spend)),
    past.some(Boolean) && card('Needs no decision', past));
}

const caution = (text) => h('p', { class: 'caution' }, text);
const command = (text) => Boolean(text) && h('p', {}, h('code', { class: 'command' }, text));
const target = ({ host, port }) => (port ? `${host.includes(':') ? `[${host}]` : host}:${port}` : host);
const heading = (name, aside) => h('div', { class: 'row' }, h('strong', { class: 'mono' }, name), h('span', { class: 'muted' }, aside));
const tally = (t) => `${count(t.count, 'time')}, last ${ago(t.last)}`;

function runs(ids) {
  const links = ids.slice(0, 3).map((id, i) => [i > 0 && ', ', h('a', { href: `#/runs/${id}` }, id)]);
  return [ids.length === 1 ? 'run ' : 'runs ', links, ids.length > 3 && ` and ${ids.length - 3} more`];
}

function rows(report, name, row) {
  return h('ul', { class: 'list' }, report[name].map((item) => h('li', {}, row(item))),
    report.more[name] > 0 && h('li', {}, note(`And ${report.more[name]} more, which \`sbx report --all\` shows.`)));
}

function undecided({ denied, omitted, runs: ran }, since) {
  const flood = omitted.requests > 0 && caution(`${count(omitted.requests, 'request')} came in a flood, and their names were not kept.`);
  if (denied.length === 0) {
    return card('', flood, ran > 0
      ? empty('Nothing to decide', `No host that was denied in the last ${periods[since]} is waiting for you.`)
      : empty(`No runs in the last ${periods[since]}`, 'When a sandbox is denied a host, it appears here with advice.', 'sbx run -- claude'));
  }
  return card(`${count(denied.length + omitted.hosts, 'host')} to decide`, flood,
    h('ul', { class: 'list' }, denied.map((e) => entry(e, since)),
      omitted.hosts > 0 && h('li', {}, note(`And ${omitted.hosts} more, which \`sbx report --all\` shows.`))));
}

function entry(e, since) {
  const decide = (verb, ttl) => () => edit(`/report/${verb}`, { host: e.host, digest: e.digest, since, ttl });
  const cautions = (e.cautions ?? []).map((c) => c.reason);
  const ask = { confirm: cautions.length > 0 && `Allow ${e.host}?\n\n${cautions.join('\n')}` };
  return h('li', { 'data-key': e.host },
    h('div', { class: 'row' }, h('h3', { class: 'mono' }, target(e)),
      h('span', {}, e.telemetry && badge('telemetry'), ' ', e.new && badge('new', 'warn'))),
    h('p', { class: 'muted' }, tally(e), ', in ', runs(e.runs), e.ports.length > 1 && `, on ${count(e.ports.length, 'port')}`),
    (e.agent_reasons ?? []).map(agentSays),
    cautions.map(caution),
    e.telemetry && note('It is safe to leave denied.'),
    e.notes.map((text) => (text.startsWith('be careful') ? caution(text) : note(text))),
    e.preset ? note(`It belongs to the preset \`@${e.preset.replace(/^@/, '')}\`.`) : null,
    e.omitted_siblings > 0 && note(`${count(e.omitted_siblings, 'more host')} below ${e.domain}.`),
    e.command ? h('p', { class: 'muted' }, 'Allow is the same as ', h('code', {}, e.command)) : null,
    h('div', { class: 'actions verdicts', role: 'group', 'aria-label': e.host },
      e.command ? [action('Allow', decide('allow'), ask), action('Allow for 2 hours', decide('allow', '2h'), ask)] : null,
      action('Deny', decide('deny'), { kind: 'danger' })));
}

const decided = (e) => [heading(target(e), tally(e)), e.notes.map(note), (e.agent_reasons ?? []).map(agentSays)];

const stray = (s) => [heading(target(s) || 'unnamed hosts', tally(s)),
  h('p', { class: 'muted' }, `It was sent the placeholder of ${s.secret}, not its value, in `, runs(s.runs))];

const upload = (u) => [heading(u.host, u.day),
  h('p', { class: 'muted' }, `${bytes(u.bytes)} sent, against at most ${bytes(u.usual)} a day in the week before, in `, runs(u.runs))];

const touch = (t) => [heading(t.path, t.change),
  h('p', { class: 'muted' }, `In ${t.project}, by `, runs([t.run]), t.moved_to && `; moved to ${t.moved_to}`)];

const refusal = (r) => [heading(target(r), tally(r)),
  r.method && h('p', { class: 'mono' }, `${r.method} ${r.path ?? ''}`), note(r.note), command(r.command)];

const grant = (g) => [heading(g.rule, `expires ${ago(g.expires)}`), note(g.origin), command(g.command)];

const spend = (s) => heading(s.day, `${money(s.cost_usd) || 'no known cost'} in ${count(s.runs, 'run')}${s.unknown > 0 ? `, ${s.unknown} not counted` : ''}`);
