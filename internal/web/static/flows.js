// The list of flows, and one flow with its stages and what waits at its gate.
import { action, decision } from './actions.js';
import { get, post, refusal } from './api.js';
import { diff, readOutputs, readPatch } from './diff.js';
import { h } from './dom.js';
import { address, ago, clipped, folder, lasted, money } from './format.js';
import { card, caution, empty, facts, fold, line, list, note, pager, transcript } from './ui.js';
import { listing, runLink, stateBadge, stopButton, task } from './work.js';

export const stateOf = (flow) => (flow.gate?.approved ? 'approved' : flow.state);
export const isStuck = (flow) => ['failed', 'interrupted'].includes(flow.state);

export function flowCost({ stages }) {
  const known = stages.filter((stage) => stage.cost_usd !== null);
  return known.length > 0 && money(known.reduce((sum, stage) => sum + stage.cost_usd, 0));
}

export async function render({ args: [id], query, state }) {
  return id ? showFlow(await get(`/flows/${encodeURIComponent(id)}`), state) : showList(query.get('before'));
}

async function showList(before) {
  const { flows, next, warning } = await get('/flows', { before });
  const row = (flow) => h('li', { 'data-key': flow.id },
    h('div', { class: 'row' }, h('a', { href: `#/flows/${flow.id}` }, h('strong', {}, flow.flow), ` ${flow.id}`), stateBadge(stateOf(flow))),
    h('div', {}, clipped(flow.goal)),
    line(ago(flow.created), folder(flow.target), flow.state === 'done' ? flow.branch : flow.stage, flowCost(flow)));
  return listing('Flows', caution(warning),
    flows.length ? card('', list(flows.map(row))) : empty('No flows yet', 'A flow takes a goal through stages, and waits for you at its gates.', 'sbx flow run refactor GOAL'),
    pager(before && ['Newest', '#/flows'], next && ['Older', address('/flows', { before: next })]));
}

// buttons returns those that the flow's state allows. An answer at a gate is bound to its digest.
export function buttons(flow, canApprove = true) {
  const { id, gate } = flow;
  const send = (verb, said, body) => ({ reason }) => post(`/flows/${id}/${verb}`, { ...body, reason }).then(() => said);
  const end = (label, verb, body) => action(label, send(verb, `Flow ${id} has ended.`, body),
    { kind: 'danger', confirm: { title: `End flow ${id} for good?`, lines: ['Nothing of its work is delivered.'], withReason: true } });
  const resume = (label) => action(label, send('resume', `Flow ${id} goes on.`), { kind: 'primary' });
  if (isStuck(flow)) return [resume('Retry'), end('Give up', 'abandon')];
  if (!gate) return flow.state === 'running' && stopButton('flow', id);
  const approve = action('Approve', send('approve', `Approved. Flow ${id} goes on.`, { digest: gate.digest, resume: true }), { kind: 'primary' });
  return [gate.approved ? resume('Go on') : canApprove && approve, end('Reject', 'reject', { digest: gate.digest })];
}

export function stageLog(state, flow, stage, open) {
  return fold(state, `log ${flow.id} ${stage.name}${open ? ' at a failure' : ''}`, `Log of ${stage.name}`, async () => {
    const { text, truncated, error } = await get(`/flows/${flow.id}/stages/${encodeURIComponent(stage.name)}/log`).catch(refusal);
    return [truncated && note(`This is only the end. All of it is in ${stage.dir}.`), text ? transcript(text) : note(error ?? 'It is empty.')];
  }, open);
}

// obstacle says what would keep the flow from going on. The check takes the flow's lease, so it is seldom repeated.
async function obstacle(flow, state) {
  if (!flow.gate && !isStuck(flow)) return null;
  if (state.check?.of !== flow.updated || (state.check.problem && performance.now() > state.check.due)) {
    state.check = { ...await post(`/flows/${flow.id}/check`).catch(refusal), of: flow.updated, due: performance.now() + 10000 };
  }
  return caution(state.check.problem && `It cannot go on from here: ${state.check.problem}\n${state.check.hint}`);
}

async function showFlow(flow, state) {
  const stageRow = async (stage) => h('li', { 'data-key': stage.name },
    h('div', { class: 'row' }, h('strong', {}, stage.name), stateBadge(stage.state)),
    stage.summary && h('div', { class: 'own-words' }, stage.summary),
    line(stage.role !== stage.name && stage.role, stage.try > 1 && `try ${stage.try}`, lasted(stage.duration_ms), money(stage.cost_usd), ...stage.runs.map(runLink)),
    stage.try > 0 && await stageLog(state, flow, stage, isStuck(flow) && stage.name === flow.stage));
  const [inTheWay, ...stages] = await Promise.all([obstacle(flow, state), ...flow.stages.map(stageRow)]);
  const plain = (text) => Boolean(text) && h('p', { class: 'caution own-words' }, text);
  return h('div', {},
    h('div', { class: 'row' }, h('h1', {}, `Flow ${flow.id}`), stateBadge(stateOf(flow))),
    inTheWay,
    card('', task(flow.goal),
      facts({
        Flow: flow.flow, Over: flow.target, Started: ago(flow.created), Cost: flowCost(flow), Branch: flow.branch, Patch: flow.patch,
        Files: flow.files.join(', '), Plan: flow.plan && h('a', { href: `#/plans/${flow.plan}` }, flow.plan),
      }),
      caution(flow.cause),
      plain(flow.protected.length > 0 && `It changes ${flow.protected.join(', ')}, from which the host can run code.`),
      plain(flow.kept && `Some work was not delivered, and stays in ${flow.kept}.`)),
    flow.gate && gateCard(flow.gate, state),
    card('Stages', list(stages)),
    decision(`${flow.state} ${flow.gate?.digest}`, buttons(flow)));
}

// gateCard shows all of a gate's text, and the diff that it may end in.
function gateCard({ approved, stage, text, digest }, state) {
  // sbx marks each further line of an agent's words, so they cannot hold this heading.
  const heading = '\n\nChanges:\n';
  const at = text.indexOf(heading);
  const [words, changes] = at < 0 ? [text, ''] : [text.slice(0, at), text.slice(at + heading.length)];
  return card([approved ? 'Approved' : 'To approve', `at the gate of ${stage}`],
    h('pre', { class: 'transcript' }, words),
    Boolean(changes) && diff(state, (changes.startsWith('=== ') ? readOutputs : readPatch)(changes), digest),
    note(`Approval holds for this text only (digest ${digest.slice(0, 12)}).`));
}
