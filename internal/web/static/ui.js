// What every page is built from.
import { h, absent } from './dom.js';
import { address } from './format.js';

// refresh has the page drawn again, and resolves when it has been.
export const refresh = () => new Promise((done) => dispatchEvent(new CustomEvent('sbx:changed', { detail: done })));

// prose sets the `commands` in one of sbx's own messages as code.
export function prose(text) {
  return String(text).split('`').map((part, i) => (i % 2 ? h('code', {}, part) : part));
}

export const note = (text) => Boolean(text) && h('p', { class: 'muted' }, prose(text));
export const caution = (text) => Boolean(text) && h('p', { class: 'caution' }, prose(text));
export const command = (text) => Boolean(text) && h('p', {}, h('code', { class: 'command' }, text));
export const badge = (text, tone = '') => h('span', { class: `badge ${tone}` }, text);
export const list = (...rows) => h('ul', { class: 'list' }, rows);

// An agent's words are quoted, so that they cannot pass for sbx's advice.
export const agentSays = (reason) => Boolean(reason) && h('p', {}, 'The agent says: ', h('q', {}, reason));

// card takes a title, or a title and an aside. The title tells it from others in a redraw.
export function card(heading, ...children) {
  const [title, aside] = [heading].flat();
  return h('section', { class: 'card', 'data-key': title }, Boolean(title) && h('h2', {}, title, Boolean(aside) && h('span', { class: 'muted' }, ` ${aside}`)), children);
}

export function empty(title, help, sample) {
  return h('div', { class: 'empty' }, h('h2', {}, title), Boolean(help) && h('p', {}, prose(help)), command(sample));
}

// line joins the parts that are there into a line of small print.
export function line(...parts) {
  return h('div', { class: 'muted' }, parts.filter(Boolean).flatMap((part, i) => (i ? [' · ', part] : [part])));
}

// facts lists labelled values, without the empty ones.
export function facts(values) {
  return h('dl', { class: 'facts' }, Object.entries(values).filter(([, value]) => !absent(value) && value !== '')
    .map(([label, value]) => h('div', { class: value.length > 28 && 'wide', 'data-key': label }, h('dt', {}, label), h('dd', {}, value))));
}

// tabs links to the views of a page, given as [label, href], and marks the current one.
export function tabs(name, current, views) {
  return h('nav', { class: 'tabs', 'aria-label': name }, views.map(([label, href]) => h('a', { href, 'aria-current': label === current && 'page' }, label)));
}

// pager takes two links as [label, href], of which either may be absent.
export function pager(back, on) {
  const link = (to) => (to ? h('a', { href: to[1] }, to[0]) : h('span'));
  return Boolean(back || on) && h('nav', { class: 'pager', 'aria-label': 'Pages' }, link(back), link(on));
}

// fold makes its body only while it is open. If body is async, so is the result. state is the page's.
export function fold(state, key, label, body, atFirst = false) {
  const open = (state.folds ??= new Map()).get(key) ?? atFirst;
  state.folds.set(key, open);
  function ontoggle({ currentTarget: details }) {
    if (details.open === state.folds.get(key)) return;
    state.folds.set(key, details.open);
    refresh();
  }
  const wrap = (content) => h('details', { 'data-key': key, open, ontoggle }, h('summary', {}, label), content);
  const content = open && body();
  return content instanceof Promise ? content.then(wrap) : wrap(content);
}

// choice is a menu of [value, label] pairs.
export function choice(name, current, options, choose) {
  return h('select', { 'aria-label': name, 'data-key': `${name} ${current}`, onchange: (event) => choose(event.target.value) },
    options.map(([value, label]) => h('option', { value, selected: value === current, 'data-key': value }, label)));
}

// search is a form whose word becomes q in the address, beside values.
export function search(path, values, placeholder, ...more) {
  function onsubmit(event) {
    event.preventDefault();
    location.hash = address(path, { ...values, q: event.target.q.value });
  }
  return h('form', { role: 'search', onsubmit },
    h('input', { type: 'search', name: 'q', value: values.q, maxlength: 256, placeholder, 'aria-label': placeholder, autocapitalize: 'off' }),
    h('button', {}, 'Search'), more);
}

// transcript shows a log, and keeps its end in view as it grows.
export const transcript = (...text) => h('div', { class: 'scroll log' }, h('pre', { class: 'transcript' }, text));
