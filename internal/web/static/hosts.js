// The denied hosts of a report, with the buttons that decide them.
import { action, decide, decision } from './actions.js';
import { post } from './api.js';
import { h } from './dom.js';
import { address, ago, count, folder, target } from './format.js';
import { agentSays, badge, caution, choice, line, note, refresh } from './ui.js';

const spans = [['', 'for good'], ['2h', 'for 2 hours'], ['1d', 'for a day'], ['7d', 'for 7 days'], ['30d', 'for 30 days']];

export const tally = (t) => `${count(t.count, 'time')}, last ${ago(t.last)}`;

export function runLinks(ids) {
  const links = ids.slice(0, 3).map((id, i) => [i > 0 && ', ', h('a', { href: `#/runs/${id}` }, id)]);
  return [ids.length === 1 ? 'run ' : 'runs ', links, ids.length > 3 && ` and ${ids.length - 3} more`];
}

// A Hosts draws the entries of one report. scope has its since or run, and state is the page's.
export class Hosts {
  constructor(state, scope, project) {
    Object.assign(this, { state, scope, project, ticked: [] });
    state.ticks ??= new Set();
    state.ttl ??= '';
    this.span = spans.find(([ttl]) => ttl === state.ttl)[1];
  }

  send(verb, hosts, more) {
    return async () => {
      const reply = await decide(`/report/${verb}`, { ...this.scope, hosts, ...more });
      if (reply) this.state.lastChange = reply.change;
      return reply;
    };
  }

  // allow asks first if anything speaks against one of the choices.
  allow(label, choices, kind) {
    const lines = choices.flatMap(({ entry }) => (entry.cautions ?? []).map((c) => `${entry.host}: ${c.reason}`));
    return action(label, this.send('allow', choices.map((c) => c.host), { ttl: this.state.ttl }),
      { kind, confirm: lines.length > 0 && { title: 'Allow all the same?', lines, label: 'Allow' } });
  }

  row(e) {
    const projects = (e.projects ?? []).filter((p) => !this.project || p.project === this.project);
    const apart = Map.groupBy(projects, (p) => p.lists.join()).size > 1 || this.project;
    return h('li', { 'data-key': `${e.host} ${e.digest}` },
      h('div', { class: 'row' }, h('h3', { class: 'mono' }, target(e)), h('span', {}, e.telemetry && badge('telemetry'), ' ', e.new && badge('new', 'warn'))),
      h('p', { class: 'muted' }, tally(e), !this.scope.run && [', in ', runLinks(e.runs)], e.ports.length > 1 && `, on ${count(e.ports.length, 'port')}`),
      (e.agent_reasons ?? []).map(agentSays),
      (e.cautions ?? []).map((c) => caution(c.reason)),
      e.telemetry && note('It is safe to leave denied.'),
      e.notes.map((text) => (text.startsWith('be careful') ? caution(text) : note(text))),
      apart ? projects.map((p) => this.verdicts(e, [p], { project: p.project }, p.command)) : this.verdicts(e, projects, {}, e.command),
      e.command_for_all && !this.project && h('div', { class: 'actions' }, this.allow('Allow in every project', [{ entry: e, host: { host: e.host, digest: e.digest, all: true } }])),
      e.omitted_siblings > 0 && h('p', {}, h('a', { href: address('/denied', { ...this.scope, domain: e.domain }) }, `${count(e.omitted_siblings, 'more host')} below ${e.domain}`)));
  }

  // verdicts has the buttons for the projects that share their lists.
  verdicts(entry, projects, where, command) {
    const host = { host: entry.host, digest: entry.digest, ...where };
    const key = JSON.stringify(host);
    const files = (projects[0]?.lists ?? []).map((name) => `${name}.toml`).join(' and ');
    const { ticks, ttl } = this.state;
    const preset = entry.preset && `@${entry.preset.replace(/^@/, '')}`;
    if (ticks.has(key)) this.ticked.push({ entry, host });
    function tick({ target: box }) {
      ticks[box.checked ? 'add' : 'delete'](key);
      refresh();
    }
    return h('div', { class: 'verdict', 'data-key': key },
      line(h('strong', {}, projects.map((p) => folder(p.project)).join(', ')), files ? `goes to ${files}` : 'its runs read no list of yours'),
      Boolean(command) && h('div', { class: 'muted' }, h('code', {}, command)),
      h('div', { class: 'actions', role: 'group', 'aria-label': entry.host },
        Boolean(command) && [
          h('label', {}, h('input', { type: 'checkbox', checked: ticks.has(key), onchange: tick, 'aria-label': `Select ${entry.host}` })),
          this.allow(ttl ? `Allow ${this.span}` : 'Allow', [{ entry, host }])],
        Boolean(files) && action('Deny', this.send('deny', [host]), { kind: 'danger' }),
        Boolean(command && preset) && !ttl && action(`Allow ${preset}`, this.send('allow', [host], { preset: true }))));
  }

  // bar comes after the rows, of which there are n.
  bar(n) {
    const { state, ticked } = this;
    const undo = () => post('/rules/undo', { id: state.lastChange }).finally(() => delete state.lastChange);
    function choose(ttl) {
      state.ttl = ttl;
      refresh();
    }
    return Boolean(n || state.lastChange) && decision('hosts',
      n > 0 && choice('Allow for how long', state.ttl, spans.map(([ttl, words]) => [ttl, `How long: ${words}`]), choose),
      ticked.length > 0 && this.allow(`Allow ${count(ticked.length, 'host')}`, ticked, 'primary'),
      Boolean(state.lastChange) && action('Undo the last', undo));
  }
}
