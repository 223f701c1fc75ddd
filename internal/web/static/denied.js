// The daily report: what was denied and needs a decision, and what else to look at.
import { whenReady } from './api.js';
import { chart, total, traffic } from './chart.js';
import { h } from './dom.js';
import { address, ago, bytes, count, folder, money, number, target } from './format.js';
import { Hosts, runLinks, tally } from './hosts.js';
import { agentSays, card, caution, choice, command, empty, list, note, pager, tabs } from './ui.js';

const periods = { '24h': '24 hours', '7d': '7 days', '30d': '30 days' };
const pageSize = 50;

export async function render({ query, state }) {
  const since = Object.hasOwn(periods, query.get('since')) ? query.get('since') : '24h';
  const [run, project, domain, offset] = ['run', 'project', 'domain', 'offset'].map((name) => query.get(name) || undefined);
  const scope = run ? { run } : { since };
  const filter = { ...scope, project, domain, offset };
  const report = await whenReady('/report', filter);
  const whole = !(run || project || domain || offset);
  const counted = whole && await traffic(new Date(report.since));
  const hosts = new Hosts(state, scope, project);
  const projects = [...new Set([...report.projects, ...(project ? [project] : [])])];

  return h('div', {},
    h('div', { class: 'row' }, h('h1', {}, 'Denied'),
      tabs('Period', !run && periods[since], Object.entries(periods).map(([value, label]) => [label, address('/denied', { since: value, project })]))),
    whole && h('p', { class: 'muted headline' },
      `${count(total(counted.bars, 'denied'), 'request')} denied and ${number(total(counted.bars, 'allowed'))} allowed, in ${count(report.runs, 'run')}.`),
    (projects.length > 1 || Boolean(project)) && choice('Project', project ?? '', [['', 'All projects'], ...projects.map((path) => [path, `${folder(path)} (${path})`])],
      (path) => { location.hash = address('/denied', { ...scope, project: path }); }),
    !whole && h('p', { class: 'muted' }, 'Only hosts to decide', domain && ` below ${domain}`, run && ` of run ${run}`, '. ',
      h('a', { href: address('/denied', { since }) }, 'The whole report')),
    report.notices.map(caution),
    whole && warnings(report),
    undecided(report, hosts, filter),
    whole && background(report, counted),
    hosts.bar(report.denied.length));
}

const heading = (name, aside) => h('div', { class: 'row' }, h('strong', { class: 'mono' }, name), h('span', { class: 'muted' }, aside));

function rows(report, name, row) {
  return list(report[name].map((item) => h('li', {}, row(item))),
    report.more[name] > 0 && h('li', {}, note(`And ${report.more[name]} more, which \`sbx report --all\` shows.`)));
}

const section = (report, title, name, row) => report[name].length > 0 && card(title, rows(report, name, row));

const warnings = (report) => [
  section(report, 'Secrets sent to the wrong host', 'strays', stray),
  section(report, 'Unusual uploads', 'uploads', upload),
  section(report, 'Protected files that a run changed', 'protected', touch),
];

function background(report, { unit, bars }) {
  const folded = (title, name) => report[name].length > 0 && h('details', { 'data-key': name },
    h('summary', {}, `${title} (${report[name].length + (report.more[name] ?? 0)})`), rows(report, name, decided));
  const past = [folded('Allowed since', 'allowed_since'), folded('Settled', 'settled'), folded('Hidden, and still denied', 'dismissed')];
  return [
    bars.some((bar) => bar.allowed + bar.denied > 0) && card(['Requests', `by the ${unit}`], chart(bars)),
    section(report, 'Refused for what they asked', 'refused', refusal),
    section(report, 'Grants about to expire', 'expiring', grant),
    report.learned.length > 0 && card('Passed in learn mode',
      note('No rule covers these yet. `sbx learn` proposes some.'), rows(report, 'learned', (l) => heading(l.host, count(l.count, 'request')))),
    report.spend.length > 0 && card(['Spend', 'by days in UTC'], rows(report, 'spend', spend)),
    past.some(Boolean) && card('Needs no decision', past),
  ];
}

function undecided({ denied, omitted, runs }, hosts, filter) {
  const flood = omitted.requests > 0 && caution(`${count(omitted.requests, 'request')} came in a flood, and their names were not kept.`);
  const from = Number(filter.offset ?? 0);
  const page = (offset) => address('/denied', { ...filter, offset: String(Math.max(offset, 0)) });
  // The first view leaves out hosts from the middle, so the pages start anew.
  const paged = filter.offset || filter.project || filter.domain;
  const more = omitted.hosts > 0 && (paged ? ['Next', page(from + pageSize)] : [`All ${number(denied.length + omitted.hosts)} hosts`, page(0)]);
  const pages = pager(from > 0 && ['Previous', page(from - pageSize)], more);
  if (denied.length === 0) {
    return card('', flood, runs > 0 ? empty('Nothing to decide', 'No denied host is waiting for you here.')
      : empty(`No runs in the last ${periods[filter.since]}`, 'When a sandbox is denied a host, it appears here with advice.', 'sbx run -- claude'), pages);
  }
  return card(['To decide', count(from + denied.length + omitted.hosts, 'host')], flood, list(denied.map((e) => hosts.row(e))), pages);
}

const decided = (e) => [heading(target(e), tally(e)), e.notes.map(note), (e.agent_reasons ?? []).map(agentSays)];

const stray = (s) => [heading(target(s), tally(s)),
  h('p', { class: 'muted' }, `It was sent the placeholder of ${s.secret}, not its value, in `, runLinks(s.runs))];

const upload = (u) => [heading(u.host, u.day),
  h('p', { class: 'muted' }, `${bytes(u.bytes)} sent, against at most ${bytes(u.usual)} a day in the week before, in `, runLinks(u.runs))];

const touch = (t) => [heading(t.path, t.change),
  h('p', { class: 'muted' }, `In ${t.project}, by `, runLinks([t.run]), t.moved_to && `; moved to ${t.moved_to}`)];

const refusal = (r) => [heading(target(r), tally(r)),
  r.method && h('p', { class: 'mono' }, `${r.method} ${r.path ?? ''}`), note(r.note), command(r.command)];

const grant = (g) => [heading(g.rule, `expires ${ago(g.expires)}`),
  h('p', { class: 'muted' }, h('a', { href: address('/rules', { list: g.origin.replace(/\.toml.*/, ''), q: g.rule }) }, g.origin))];

const spend = (s) => heading(s.day, `${money(s.cost_usd) || 'no known cost'} in ${count(s.runs, 'run')}${s.unknown > 0 ? `, ${s.unknown} not counted` : ''}`);
