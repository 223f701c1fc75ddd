// The frame: signs in, shows the page that the address names, and keeps a live page up to date.
import { h, api, empty, explain, say, session } from './ui.js';
import { inUse, redraw } from './steady.js';

const titles = new Map(Object.entries({
  now: 'Now', denied: 'Denied', rules: 'Allowlists', runs: 'Runs', forks: 'Forks', flows: 'Flow', plans: 'Plans',
}));
const pace = 2000;

const main = document.querySelector('main');
const nav = document.querySelector('nav');
const offline = document.getElementById('offline');
const signOut = document.getElementById('sign-out');

let latestDraw = 0; // a drawing that a later one has overtaken is dropped
let timer;
let drawn = ''; // the markup last drawn, before anyone opened or pressed anything in it
let showing = false; // whether main holds the page that the address names
let polling = false;

function locate() {
  const [, path, search] = /^#?\/?([^?]*)\??(.*)$/.exec(location.hash);
  const [name = 'now', ...args] = path.split('/').filter(Boolean);
  return { name, args: args.map(decodeURIComponent), query: new URLSearchParams(search) };
}

function frame(name) {
  nav.hidden = signOut.hidden = !session.token();
  document.title = titles.has(name) ? `${titles.get(name)} · sbx` : 'sbx';
  for (const link of nav.children) {
    link.ariaCurrent = link.dataset.pages.split(' ').includes(name) ? 'page' : null;
  }
}

function setOffline(is) {
  const text = is ? 'sbx does not answer, so this may be out of date. Trying again…' : '';
  if (offline.textContent !== text) offline.textContent = text;
}

function showSignedOut(why) {
  latestDraw++;
  showing = polling = false;
  frame();
  setOffline(false);
  main.replaceChildren(h('h1', {}, 'Signed out'),
    empty(why ?? 'Sign in with a link', 'Run this where sbx is serving, and open the link that it prints.', 'sbx serve login'));
}

function showFailure(error) {
  if (error.status === 401) {
    session.end();
    return showSignedOut('This login has ended');
  }
  const unreachable = [0, 502, 503, 504].includes(error.status); // the last three come from a proxy in front
  polling ||= unreachable;
  setOffline(unreachable && showing);
  if (unreachable && showing) return;
  showing = false;
  main.replaceChildren(empty(error.status === 404 ? 'Not found' : 'This page cannot be shown', explain(error)),
    h('div', { class: 'actions centred' }, h('button', { type: 'button', onclick: refresh }, 'Try again')));
}

// draw renders the current page. Unless someone asked for it, it yields to a person who is using the page.
async function draw(asked) {
  if (!session.token()) return showSignedOut();
  const mine = ++latestDraw;
  clearTimeout(timer);
  try {
    const { name, args, query } = locate();
    if (!showing) frame(name);
    if (!titles.has(name)) throw Object.assign(new Error('There is no page at this address.'), { status: 404 });
    const page = await import(`./${name}.js`);
    const view = await page.render({ args, query, refresh });
    if (mine !== latestDraw) return;
    polling = Boolean(page.live);
    setOffline(false);
    const markup = view.outerHTML;
    if (!showing) main.replaceChildren(view);
    else if (asked || (markup !== drawn && !inUse(main))) redraw(main, view);
    if (view.isConnected) drawn = markup;
    showing = true;
  } catch (error) {
    if (mine === latestDraw) showFailure(error);
  } finally {
    if (mine === latestDraw && polling) timer = setTimeout(poll, pace);
  }
}

const refresh = () => draw(true);

function poll() {
  if (polling && !document.hidden) draw(false);
}

// signIn trades a login link's code for a token. The code leaves the address and the tab's history first.
async function signIn(code) {
  history.replaceState(null, '', '#/');
  try {
    session.begin((await api('POST', '/login', { code })).token);
  } catch (error) {
    if (!session.token()) say(explain(error), true);
  }
}

async function navigate() {
  const code = /^#login=(.*)/.exec(location.hash)?.[1];
  if (code !== undefined) await signIn(code);
  const typing = main.querySelector('input:focus')?.name;
  showing = polling = false;
  main.inert = true; // the last page's buttons do not belong to this address
  const address = location.hash;
  await refresh();
  if (location.hash !== address) return;
  main.inert = false;
  scrollTo(0, 0);
  ([...main.querySelectorAll('input')].find(({ name }) => name === typing) ?? main).focus({ preventScroll: true });
}

signOut.addEventListener('click', async () => {
  try {
    await api('POST', '/logout');
  } catch (error) {
    if (error.status !== 401) say(`This browser has forgotten its login, but the server could not end it: ${error.message}`, true);
  }
  session.end();
  showSignedOut();
});
addEventListener('hashchange', navigate);
addEventListener('storage', navigate); // another tab signed in or out
addEventListener('online', poll);
addEventListener('sbx:changed', ({ detail: done }) => refresh().then(done));
document.addEventListener('visibilitychange', poll);
navigate();
