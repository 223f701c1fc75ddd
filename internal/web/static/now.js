// Now: what waits for a person, what is at work, and what has lately ended.
import { action, actions, decide } from './actions.js';
import { get } from './api.js';
import { h } from './dom.js';
import { buttons, flowCost, isStuck, stageLog, stateOf } from './flows.js';
import { address, ago, count, duration, folder, left, money, number, target } from './format.js';
import { planButtons, planRow } from './plans.js';
import { agentSays, badge, card, caution, empty, line, list } from './ui.js';
import { bare, commandLine, heading, runBadge, runLink, stateBadge } from './work.js';

export async function render({ state }) {
  const now = await get('/now');
  const { gates = [], stuck = [], going = [] } = Object.groupBy(now.flows, (flow) => (flow.gate ? 'gates' : isStuck(flow) ? 'stuck' : 'going'));
  const { held = [], plans = [] } = Object.groupBy(now.plans, (plan) => (plan.origin === 'held' ? 'held' : 'plans'));
  const waiting = now.questions.length + gates.length + stuck.length + now.more_flows + now.plans.length + now.more_plans;
  const older = (n, noun, href) => n > 0 && h('p', { 'data-key': noun }, h('a', { href }, count(n, `older ${noun}`)));
  const sections = [
    section('Connections on hold', now.questions.map(questionRow)),
    section('Flows at a gate', gates.map(gateRow)),
    section('Flows that have stopped', await Promise.all(stuck.map((flow) => stuckRow(flow, state)))),
    older(now.more_flows, 'flow', '#/flows'),
    section('Held changes to protected paths', held.map((plan) => openPlanRow(plan, false))),
    section('Plans to review', plans.map((plan) => openPlanRow(plan, true))),
    older(now.more_plans, 'plan', '#/plans'),
    section('At work', [...going.map(flowRow), ...now.forks.map(batchRow), ...now.runs.filter((run) => !run.parent).map(runRow)]),
    section('Questions that timed out', now.timed_out.map(timedOutRow)),
    section(['Ended', 'in the last 24 hours'], now.ended.map(endedRow)),
    now.more_ended && h('p', { 'data-key': 'ended' }, 'More has ended. ', h('a', { href: '#/runs?only=failed' }, 'All runs that did not end well')),
  ].filter(Boolean);
  return h('div', {},
    h('div', { class: 'row' }, h('h1', {}, 'Now'),
      h('span', { role: 'status' }, badge(waiting ? `${waiting} waiting for you` : 'Nothing waits for you', waiting ? 'warn' : ''))),
    now.warnings.map(caution),
    sections.length ? sections : card('', empty('All is quiet',
      'Runs, forks and flows appear here while they work. In ask mode, a run waits here for your answer before it reaches a new host.',
      'sbx run --mode ask -- claude')));
}

const section = (title, rows) => rows.length > 0 && card(title, list(rows));
const progress = (done, total, label) => h('progress', { value: done, max: total, 'aria-label': label });
const asker = (q) => [folder(q.project), q.run_name, runLink(q.run)];

function questionRow(q) {
  const answer = (label, verb, span, kind) => action(label, () => decide(`/questions/${q.id}/${verb}`, { for: span }), { kind });
  return h('li', { 'data-key': `question ${q.id}` },
    h('div', { class: 'row lead' }, h('strong', { class: 'mono' }, target(q)), badge(left(q.deadline), 'warn')),
    line(...asker(q), count(q.requests, 'request')),
    agentSays(q.agent_reason),
    q.cautions.map((text) => h('p', { class: 'caution' }, h('strong', {}, 'Be careful: '), text)),
    actions('once', answer('Approve', 'approve', 'once', q.cautions.length ? undefined : 'primary'), answer('Deny', 'deny', 'once', 'danger')),
    h('details', {}, h('summary', {}, 'Remember the answer'),
      q.list !== '' && line(`Beyond this run, it goes to ${q.list}.toml.`),
      actions('longer',
        answer('Allow for this run', 'approve', 'run'),
        q.list !== '' && [answer('Allow for 2 hours', 'approve', '2h'), answer('Allow always', 'approve', 'always')],
        answer('Deny for this run', 'deny', 'run', 'danger'))));
}

function timedOutRow(q) {
  return h('li', { 'data-key': `timed out ${q.id}` },
    h('div', { class: 'row lead' }, h('a', { href: address('/denied', { run: q.run }) }, h('strong', { class: 'mono' }, target(q)))),
    line(...asker(q), `asked ${ago(q.asked)}`), agentSays(q.agent_reason));
}

const flowLine = (flow) => line(folder(flow.target), `flow ${flow.id}`, flowCost(flow), ago(flow.updated));

// gateRow offers to approve only a text that it shows whole.
function gateRow(flow) {
  const { digest, stage, text, approved } = flow.gate;
  const whole = !flow.gate_cut && text.split('\n').length <= 14;
  return h('li', { 'data-key': `gate ${digest}` },
    heading(`#/flows/${flow.id}`, flow.goal, badge(approved ? 'approved' : stage, 'warn')), flowLine(flow),
    h('pre', { class: whole ? 'transcript' : 'transcript scroll excerpt' }, text, flow.gate_cut && '…'),
    actions('gate', !whole && !approved && h('a', { class: 'button primary', href: `#/flows/${flow.id}` }, 'Read and decide'), buttons(flow, whole)));
}

async function stuckRow(flow, state) {
  const stage = flow.stages.find(({ name }) => name === flow.stage);
  return h('li', { 'data-key': `stuck ${flow.id} ${flow.updated}` },
    heading(`#/flows/${flow.id}`, flow.goal, stateBadge(stateOf(flow))), flowLine(flow),
    caution(`In ${flow.stage}: ${flow.cause}`),
    stage && await stageLog(state, flow, stage),
    actions('stuck', buttons(flow)));
}

function openPlanRow(plan, quick) {
  const { apply, reject } = planButtons(plan, plan.changes, quick && plan.problem_count === 0);
  if (apply) apply.className = '';
  return planRow(plan, actions('plan', h('a', { class: 'button primary', href: `#/plans/${plan.id}` }, 'See the diff'), apply, reject));
}

function flowRow(flow) {
  const done = flow.stages.filter((stage) => stage.state === 'done').length;
  return h('li', { 'data-key': `flow ${flow.id}` },
    heading(`#/flows/${flow.id}`, flow.goal, badge(flow.stage, 'warn')),
    progress(done, flow.stages.length, 'Stages done'),
    line(folder(flow.target), `${done} of ${count(flow.stages.length, 'stage')} done`, flowCost(flow), `began ${ago(flow.created)}`));
}

function batchRow({ id, repo, url, started, forks, totals, result }) {
  const ended = forks.filter((fork) => !['running', 'waiting'].includes(fork.status)).length;
  return h('li', { 'data-key': `batch ${id}` },
    heading(`#/forks/${id}`, forks[0]?.prompt || `Batch ${id}`, badge(result, 'warn')),
    progress(ended, forks.length, 'Forks ended'),
    line(folder(url || repo), money(totals.cost_usd), `began ${ago(started)}`));
}

const denials = (n) => n > 0 && h('span', { class: 'bad' }, `${number(n)} denied`);

function runRow(run) {
  return h('li', { 'data-key': `run ${run.id}` },
    heading(`#/runs/${run.id}`, run.name || commandLine(run), runBadge(run)),
    line(folder(run.project), `run ${run.id}`, duration(run.duration_ms / 1000), money(run.cost_usd), `${number(run.allowed)} allowed`, denials(run.denied)));
}

function endedRow(work) {
  const page = { run: 'runs', batch: 'forks', flow: 'flows' }[work.kind];
  return h('li', { 'data-key': `ended ${work.kind} ${work.id}` },
    heading(`#/${page}/${work.id}`, work.title || `${work.kind} ${work.id}`, badge(bare(work.result), work.well ? 'good' : 'bad')),
    line(folder(work.project), `${work.kind} ${work.id}`, ago(work.ended), work.changes, money(work.cost_usd), denials(work.denied)),
    caution(work.loss && `It deleted ${work.loss}.`));
}
