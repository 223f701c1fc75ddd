// The frame: signs in, shows the page that the address names, and keeps it up to date.
//
// A page is a module whose render({ args, query, state }) asks the server and returns a whole
// view. It is called again every few seconds. state lasts while the address's path stays.
import { clearOutcome, say, showOutcome } from './actions.js';
import { explain, get, post, session } from './api.js';
import { h } from './dom.js';
import { count, target } from './format.js';
import { redraw, steadily } from './steady.js';
import { empty } from './ui.js';
// All pages load at once: a browser does not ask again for a module that it failed to get.
import * as denied from './denied.js';
import * as flows from './flows.js';
import * as forks from './forks.js';
import * as now from './now.js';
import * as plans from './plans.js';
import * as rules from './rules.js';
import * as runs from './runs.js';

const titles = new Map(Object.entries({
  now: 'Now', denied: 'Denied', rules: 'Allowlists', runs: 'Runs', forks: 'Forks', flows: 'Flows', plans: 'Plans',
}));
const pages = { now, denied, rules, runs, forks, flows, plans };
const pace = 2000;
const restFactor = 5; // a page that is slow to work out is asked for less often

const main = document.querySelector('main');
const nav = document.querySelector('nav');
const signOut = document.getElementById('sign-out');

let latestDraw = 0; // a drawing that a later one has overtaken is dropped
let timer;
let shown; // the path, query and state of the address
let drawnAt; // when main last got that page
let questions = [];
const scrolls = new Map(); // by address

function locate() {
  const [, path, search] = /^#?\/?([^?]*)\??(.*)$/.exec(location.hash);
  const [name = 'now', ...args] = path.split('/').filter(Boolean);
  return { path, name, args, query: new URLSearchParams(search) };
}

function setText(id, text) {
  const node = document.getElementById(id);
  if (node.textContent !== text) steadily(main, () => node.replaceChildren(...h('span', {}, text || null).childNodes));
}

const rowOf = (question) => main.querySelector(`[data-key="question ${question?.id}"]`);

function inSight(question) {
  const box = rowOf(question)?.getBoundingClientRect();
  return box?.top >= 0 && box.top < innerHeight - 100 && !document.querySelector('dialog');
}

function frame() {
  const name = session.token() && shown?.name;
  nav.hidden = signOut.hidden = !session.token();
  document.title = `${questions.length ? `(${questions.length}) ` : ''}${titles.has(name) ? `${titles.get(name)} · ` : ''}sbx`;
  for (const link of nav.children) link.ariaCurrent = link.dataset.pages.split(' ').includes(name) ? 'page' : null;
  const unseen = questions.filter((question) => !inSight(question));
  setText('asking', unseen.length ? `${count(unseen.length, 'connection')} on hold: ${target(unseen[0])}` : '');
}

// watchQuestions has a timer of its own, so that no page and no other request can hide one.
async function watchQuestions() {
  if (!session.token()) return;
  const known = new Set(questions.map(({ id }) => id));
  questions = await get('/questions').then((reply) => reply.questions, () => questions); // the page says that it is out of date
  frame();
  if (shown?.name === 'now' && questions.some(({ id }) => !known.has(id))) draw();
}

function showSignedOut(why) {
  latestDraw++;
  [questions, drawnAt] = [[], undefined];
  frame();
  setText('offline', '');
  main.replaceChildren(h('div', { 'data-key': 'signed out' }, h('h1', {}, 'Signed out'),
    empty(why ?? 'Sign in with a link', 'Run this where sbx is serving, and open the link that it prints.', 'sbx serve login')));
}

function showFailure(error) {
  if (error.status === 401) {
    session.end();
    showSignedOut('This login has ended');
  } else if (drawnAt) {
    setText('offline', `Out of date since ${drawnAt.toLocaleTimeString()}: ${error.message}. Trying again…`);
  } else {
    redraw(main, empty(error.status === 404 ? 'Not found' : 'This page cannot be shown', explain(error)));
  }
}

async function draw() {
  if (!session.token()) return showSignedOut();
  const [mine, began] = [++latestDraw, performance.now()];
  let wait = pace;
  clearTimeout(timer);
  try {
    const { name, args, query } = locate();
    if (!titles.has(name)) throw Object.assign(new Error('There is no page at this address.'), { status: 404 });
    const view = await pages[name].render({ args: args.map(decodeURIComponent), query, state: shown.state });
    if (mine !== latestDraw) return;
    view.dataset.key = `page ${shown.path}`;
    redraw(main, view);
    setText('offline', '');
    [drawnAt, wait] = [new Date(), Math.min(Math.max(pace, restFactor * (performance.now() - began)), 10 * pace)];
  } catch (error) {
    if (mine === latestDraw) showFailure(error);
  } finally {
    if (mine === latestDraw) {
      main.inert = false;
      frame();
      timer = setTimeout(poll, wait);
    }
  }
}

function poll() {
  if (!document.hidden && session.token() && shown) draw();
}

// signIn trades a login link's code for a token. The code leaves the address and the tab's history first.
async function signIn(code) {
  history.replaceState(null, '', '#/');
  try {
    session.begin((await post('/login', { code })).token);
  } catch (error) {
    return session.token() ? undefined : explain(error);
  }
}

const pageOf = (query) => ['cursor', 'before', 'offset'].map((name) => query.get(name)).join();

async function navigate(event) {
  if (event) scrolls.set(new URL(event.oldURL).hash, scrollY);
  const code = /^#login=(.*)/.exec(location.hash)?.[1];
  const refused = code !== undefined && await signIn(code);
  const [last, here, address] = [shown, locate(), location.hash];
  const stays = last?.path === here.path;
  shown = { ...here, state: stays ? last.state : {} };
  drawnAt = undefined;
  main.inert = !stays; // the last page's buttons do not belong to this address
  // The search field follows the address now, since the reply may come when more has been typed.
  const field = main.querySelector('input[type=search]');
  if (field && last?.query.get('q') !== here.query.get('q')) field.value = here.query.get('q') ?? '';
  document.querySelector('dialog')?.close();
  clearOutcome();
  say();
  frame();
  // The browser's Back returns to an entry that has been marked.
  const returns = history.state === 'seen';
  history.replaceState('seen', '');
  await draw();
  main.inert = false;
  if (location.hash !== address) return;
  if (returns || !stays || pageOf(last.query) !== pageOf(here.query)) scrollTo(0, (returns && scrolls.get(address)) || 0);
  if (!stays) main.focus({ preventScroll: true });
  if (refused) showOutcome(refused, 'bad');
}

signOut.onclick = async () => {
  const failure = await post('/logout').then(() => undefined, (error) => error.status !== 401 && error);
  if (failure) return showOutcome(`You are still signed in, since the server could not end the session: ${failure.message}`, 'bad');
  session.end();
  showSignedOut();
};
document.getElementById('asking').addEventListener('click', () => {
  rowOf(questions.find((question) => !inSight(question)))?.scrollIntoView({ block: 'center' });
});
addEventListener('scrollend', frame);
history.scrollRestoration = 'manual';
addEventListener('hashchange', navigate);
addEventListener('storage', () => shown && draw()); // another tab signed in or out
addEventListener('online', poll);
addEventListener('sbx:changed', ({ detail: done }) => draw().then(done));
document.addEventListener('visibilitychange', poll);
setInterval(watchQuestions, pace);
navigate().then(watchQuestions);
