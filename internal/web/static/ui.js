// What every page is built from. Text only ever becomes text nodes, so nothing that an agent wrote can be markup.

const svgTags = new Set(['svg', 'g', 'path', 'rect', 'line', 'circle', 'polyline', 'polygon', 'text', 'tspan', 'title', 'desc']);
// Variation selectors and fillers draw nothing, so a run of them can hide a program. An emoji's one U+FE0F may stay.
const unseen = /(?![\n\t]|\ufe0f(?!\ufe0f))[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu;

// spell writes out the characters that would hide or reorder the text around them.
function spell(text) {
  return String(text).replace(unseen, (c) => {
    const code = c.codePointAt(0).toString(16);
    return c === '\r' ? '\\r' : code.length > 4 ? `\\U${code.padStart(8, '0')}` : `\\u${code.padStart(4, '0')}`;
  });
}

const absent = (value) => value === undefined || value === null || value === false;

// h makes an element. Absent attributes and children are left out, and links stay within the page.
export function h(tag, attributes, ...children) {
  const node = svgTags.has(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (absent(value) || (name === 'href' && !String(value).startsWith('#'))) continue;
    if (name.startsWith('on')) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value === true && !name.startsWith('aria-') ? '' : spell(value));
  }
  if (node.classList.contains('scroll')) node.tabIndex = 0; // so that the arrow keys can move it
  for (const child of children.flat(Infinity)) {
    if (!absent(child)) node.append(child instanceof Node ? child : spell(child));
  }
  return node;
}

// The token is no cookie: cookies ignore ports, so a page published from a sandbox would be sent one.
export const session = {
  token: () => localStorage.getItem('sbx.token'),
  begin: (token) => localStorage.setItem('sbx.token', token),
  end: () => localStorage.removeItem('sbx.token'),
};

// An APIError has the reply's body and its status, which is 0 when there was no reply.
export class APIError extends Error {
  constructor(status, body) {
    super(body.error);
    Object.assign(this, { status, body, hint: body.hint });
  }
}

// api calls a route below /api/v1 and returns its JSON.
export async function api(method, path, body) {
  const token = session.token();
  const request = { method, headers: token ? { Authorization: `Bearer ${token}` } : {}, cache: 'no-store' };
  if (method === 'GET') {
    request.signal = AbortSignal.timeout(15000);
  } else {
    request.headers['Content-Type'] = 'application/json';
    request.body = JSON.stringify(body ?? {});
  }
  let response, text;
  try {
    response = await fetch(`/api/v1${path}`, request);
    text = await response.text();
  } catch {
    throw new APIError(0, { error: 'sbx does not answer', hint: 'check the connection, and that `sbx serve` is running' });
  }
  const reply = text && response.headers.get('Content-Type')?.includes('json') ? JSON.parse(text) : null;
  if (response.ok) return reply;
  throw new APIError(response.status, reply?.error ? reply : { error: `the server answered with status ${response.status}` });
}

// prose sets the `commands` in one of sbx's own messages as code.
export function prose(text) {
  return String(text).split('`').map((part, i) => (i % 2 ? h('code', {}, part) : part));
}

let messageTimer;

// say shows a message and has it read out. A failure stays until it is dismissed or replaced.
export function say(text, failed = false) {
  const region = document.getElementById('message');
  const clear = () => region.replaceChildren();
  clearTimeout(messageTimer);
  if (!text) return clear();
  region.replaceChildren(h('div', { class: failed ? 'toast bad' : 'toast' }, h('p', {}, prose(text)),
    failed && h('button', { type: 'button', onclick: clear }, 'Dismiss')));
  if (!failed) messageTimer = setTimeout(clear, 6000);
}

export const explain = (error) => (error.hint ? `${error.message}\n${error.hint}` : error.message);

// action is a button that runs work, says what work returns, and has the page drawn again.
// It rests with aria-disabled, since a disabled button would lose the keyboard's focus.
export function action(label, work, { kind, confirm: question } = {}) {
  const button = h('button', { type: 'button', class: kind, onclick: press }, label);
  async function press() {
    if (button.matches('[aria-disabled], [aria-busy]') || (question && !confirm(spell(question)))) return;
    button.setAttribute('aria-busy', 'true');
    let stale = true;
    try {
      say(await work());
    } catch (error) {
      say(explain(error), true);
      stale = error.status > 400; // after bad input, what was typed stays
    }
    const redrawn = new Promise((done) => (stale ? dispatchEvent(new CustomEvent('sbx:changed', { detail: done })) : done()));
    await redrawn;
    button.removeAttribute('aria-busy');
  }
  return button;
}

export function card(title, ...children) {
  return h('section', { class: 'card' }, title ? h('h2', {}, title) : null, children);
}

export function badge(text, tone = '') {
  return h('span', { class: `badge ${tone}` }, text);
}

export function empty(title, help, command) {
  return h('div', { class: 'empty' }, h('h2', {}, title),
    help ? h('p', {}, typeof help === 'string' ? prose(help) : help) : null,
    command ? h('code', { class: 'command' }, command) : null);
}

// facts lists labelled values, without the empty ones.
export function facts(values) {
  return h('dl', { class: 'facts' }, Object.entries(values).filter(([, value]) => !absent(value) && value !== '')
    .map(([label, value]) => h('div', { class: value.length > 28 && 'wide' }, h('dt', {}, label), h('dd', {}, value))));
}

// diff colours a unified diff. It counts each hunk's lines, so that a file's text cannot pass for a heading.
export function diff(text) {
  let before = 0, after = 0;
  function kind(line) {
    const hunk = /^@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@/.exec(line);
    if (hunk) {
      [before, after] = [Number(hunk[1] ?? 1), Number(hunk[2] ?? 1)];
      return 'hunk';
    }
    if (line[0] === '\\') return 'hunk';
    if (before <= 0 && after <= 0) return 'head';
    if (line[0] !== '+') before--;
    if (line[0] !== '-') after--;
    return { '+': 'add', '-': 'del' }[line[0]];
  }
  return h('pre', { class: 'diff' }, text.replace(/\n$/, '').split('\n').map((line) => h('span', { class: kind(line) }, `${line}\n`)));
}

// tabs links to the views of a page, given as [label, href], and marks the current one.
export function tabs(name, current, views) {
  return h('nav', { class: 'tabs', 'aria-label': name }, views.map(([label, href]) => h('a', { href, 'aria-current': label === current && 'page' }, label)));
}

// duration is a number of seconds in its largest unit.
export function duration(seconds) {
  const [size, unit] = [[86400, 'd'], [3600, 'h'], [60, 'min']].find(([size]) => seconds >= 2 * size) ?? [1, 's'];
  return `${Math.round(Math.max(seconds, 0) / size)}\u00a0${unit}`;
}

// ago is "5 min ago", or "in 5 min" for a time to come.
export function ago(time) {
  if (!time) return 'never';
  const seconds = (Date.now() - new Date(time)) / 1000;
  if (Math.abs(seconds) < 10) return 'just now';
  return seconds > 0 ? `${duration(seconds)} ago` : `in ${duration(-seconds)}`;
}

export function bytes(n) {
  const units = ['B', 'kB', 'MB', 'GB', 'TB'];
  let size = n ?? 0, i = 0;
  for (; size >= 999.5 && i < units.length - 1; i++) size /= 1000;
  return `${size.toFixed(i && size < 10 ? 1 : 0)}\u00a0${units[i]}`;
}

// money is empty for a cost that is not known.
export function money(usd) {
  if (absent(usd)) return '';
  return usd > 0 && usd < 0.005 ? '<$0.01' : `$${usd.toFixed(2)}`;
}

export function count(n, noun) {
  return `${n.toLocaleString('en')} ${noun}${n === 1 ? '' : 's'}`;
}

// An agent's words are quoted, so that they cannot pass for sbx's advice.
export const agentSays = (reason) => h('p', {}, 'The agent says: ', h('q', {}, reason));
