// Now: what waits for a person, and then what is at work.
import { h, api, action, card, badge, empty, ago, bytes, count, duration, money, prose, agentSays } from './ui.js';
import { flowCost, folder } from './work.js';

export const live = true;

export async function render() {
  const now = await api('GET', '/now');
  const runs = new Map(now.runs.map((run) => [run.id, run]));
  const atGate = (flow) => flow.gate && !flow.gate.approved;
  const gates = now.flows.filter(atGate);
  const waiting = now.questions.length + gates.length + now.plans.length + now.more_plans;
  const sections = [
    section('Connections on hold', now.questions.map((q) => questionRow(q, runs.get(q.run)))),
    section('Flows at a gate', gates.map(gateRow)),
    section('Plans to review', now.plans.map(planRow), now.more_plans > 0
      && h('div', { class: 'actions' }, h('a', { href: '#/plans' }, `${count(now.more_plans, 'older plan')} to review`))),
    section('Flows', now.flows.filter((flow) => !atGate(flow)).map(flowRow)),
    section('Forks', now.forks.map(batchRow)),
    section('Runs', now.runs.map(runRow)),
  ].filter(Boolean);
  const status = waiting ? `${waiting} waiting for you` : 'Nothing waits for you';
  announce(status);
  document.title = `${waiting ? `(${waiting}) ` : ''}Now · sbx`;
  return h('div', {},
    h('div', { class: 'row' }, h('h1', {}, 'Now'), badge(status, waiting ? 'warn' : '')),
    now.warnings.map((text) => h('p', { class: 'caution' }, prose(text))),
    sections.length ? sections : card('', empty('All is quiet',
      'Runs, forks and flows appear here while they work. In ask mode, a run waits here for your answer before it reaches a new host.',
      'sbx run --mode ask -- claude')));
}

// announce tells a screen reader of a change, from outside what is redrawn.
function announce(text) {
  const region = document.getElementById('news');
  if (region.textContent !== text) region.textContent = text;
}

const section = (title, rows, after) => rows.length > 0 && card(title, h('ul', { class: 'list' }, rows), after);
const heading = (href, title, ...aside) => h('div', { class: 'row lead' }, h('a', { href }, h('strong', { class: 'clamp' }, title)), aside);
const details = (...parts) => h('p', { class: 'muted' }, parts.filter(Boolean).join(' · '));
const progress = (done, total, label) => h('progress', { value: done, max: total, 'aria-label': label });

function questionRow(q, run) {
  const target = q.host.includes(':') ? `[${q.host}]:${q.port}` : `${q.host}:${q.port}`;
  const answer = (label, verb, span, kind) => action(label,
    async () => (await api('POST', `/questions/${q.id}/${verb}`, { for: span })).message, { kind });
  return h('li', { 'data-key': `question ${q.id}` },
    h('div', { class: 'row lead' }, h('strong', { class: 'mono' }, target),
      badge(`${duration((new Date(q.deadline) - Date.now()) / 1000)} left`, 'warn')),
    details(`${count(q.requests, 'request')} from run ${run?.name || q.run}`, run && folder(run.project)),
    q.agent_reason !== '' && agentSays(q.agent_reason),
    q.cautions.map((text) => h('p', { class: 'caution' }, h('strong', {}, 'Be careful: '), text)),
    h('div', { class: 'actions' },
      answer('Approve', 'approve', 'once', q.cautions.length ? undefined : 'primary'), answer('Deny', 'deny', 'once', 'danger')),
    h('details', {}, h('summary', {}, 'Remember the answer'),
      h('div', { class: 'actions' },
        answer('Allow for this run', 'approve', 'run'),
        q.list !== '' && [answer('Allow for 2 hours', 'approve', '2h'), answer('Allow always', 'approve', 'always')],
        answer('Deny for this run', 'deny', 'run', 'danger'))));
}

function gateRow(flow) {
  const { digest, stage, text } = flow.gate;
  const answer = (verb, outcome) => async () => {
    await api('POST', `/flows/${flow.id}/${verb}`, { digest });
    return outcome;
  };
  return h('li', { 'data-key': `gate ${digest}` },
    heading(`#/flows/${flow.id}`, flow.goal, badge(stage, 'warn')),
    details(`flow ${flow.id}`, folder(flow.target), flowCost(flow), ago(flow.updated)),
    h('pre', { class: 'scroll excerpt' }, text),
    details(`${count(text.trimEnd().split('\n').length, 'line')} in all`),
    h('div', { class: 'actions' },
      h('a', { class: 'button primary', href: `#/flows/${flow.id}` }, 'Read all'),
      action('Approve', answer('approve', `Approved. \`sbx flow resume ${flow.id}\` goes on from here.`)),
      action('Reject', answer('reject', `Rejected flow ${flow.id}.`), { kind: 'danger', confirm: `End flow ${flow.id} for good?` })));
}

function planRow(plan) {
  const answer = (verb, outcome) => async () => {
    await api('POST', `/plans/${plan.id}/${verb}`, { digest: plan.digest });
    return `${outcome} plan ${plan.id}.`;
  };
  return h('li', { 'data-key': `plan ${plan.id} ${plan.digest}` },
    heading(`#/plans/${plan.id}`, plan.description || `Plan ${plan.id}`, badge(plan.state, plan.state === 'failed' ? 'bad' : 'warn')),
    h('p', { class: 'muted mono' }, plan.root),
    details(count(plan.operations, 'operation'), plan.bytes > 0 && bytes(plan.bytes), ago(plan.created)),
    plan.deletions > 0 && h('p', { class: 'caution' }, `It makes ${count(plan.deletions, 'deletion')}.`),
    plan.problem_count > 0 && h('p', { class: 'caution' }, `Its dry run found ${count(plan.problem_count, 'problem')}.`),
    plan.reason !== '' && h('p', { class: 'caution' }, plan.reason),
    h('div', { class: 'actions' },
      h('a', { class: 'button primary', href: `#/plans/${plan.id}` }, 'See the diff'),
      plan.problem_count === 0 && action('Apply', answer('apply', 'Applied'),
        plan.deletions > 0 ? { confirm: `Plan ${plan.id} makes ${count(plan.deletions, 'deletion')}. Apply it?` } : {}),
      action('Reject', answer('reject', 'Rejected'), { kind: 'danger', confirm: `Reject plan ${plan.id} for good?` })));
}

function flowRow(flow) {
  const done = flow.stages.filter((stage) => stage.state === 'done').length;
  return h('li', { 'data-key': `flow ${flow.id}` },
    heading(`#/flows/${flow.id}`, flow.goal, flow.gate ? badge('approved', 'warn') : badge(flow.stage, 'good')),
    progress(done, flow.stages.length, 'Stages done'),
    details(`${done} of ${count(flow.stages.length, 'stage')} done`, flowCost(flow), folder(flow.target), `began ${ago(flow.created)}`),
    flow.gate && h('p', { class: 'muted' }, prose(`It goes on with \`sbx flow resume ${flow.id}\`.`)));
}

function batchRow({ id, repo, url, started, forks, totals }) {
  const having = (status) => forks.filter((fork) => fork.status === status).length;
  const ended = forks.length - having('running') - having('waiting');
  return h('li', { 'data-key': `batch ${id}` },
    heading(`#/forks/${id}`, forks[0]?.prompt || `Batch ${id}`, badge(`${having('running')} running`, 'good')),
    progress(ended, forks.length, 'Forks ended'),
    details(`${ended} of ${count(forks.length, 'fork')} ended`, money(totals.cost_usd), folder(url || repo), `began ${ago(started)}`));
}

function runRow(run) {
  return h('li', { 'data-key': `run ${run.id}` },
    heading(`#/runs/${run.id}`, run.name || run.command.join(' '), run.denied > 0 && badge(`${run.denied.toLocaleString('en')} denied`, 'bad')),
    details(run.id, folder(run.project), `${run.mode} mode`, `${run.allowed.toLocaleString('en')} allowed`, duration(run.duration_ms / 1000)));
}
