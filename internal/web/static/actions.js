// Buttons that change something: they ask first, say what came of it, and have the page drawn again.
import { explain, post } from './api.js';
import { h } from './dom.js';
import { lastTap, rest, steadily } from './steady.js';
import { prose, refresh } from './ui.js';

const main = document.querySelector('main');
const restOfQuestion = 600;
const lostReply = 'No reply came from sbx, so this may or may not have been done. The page shows which as soon as sbx answers.';

let toastTimer;

// say shows good news for a moment, and has it read out. Taps go through it.
export function say(text) {
  const region = document.getElementById('message');
  clearTimeout(toastTimer);
  region.replaceChildren(...(text ? [h('p', { class: 'toast' }, prose(text))] : []));
  toastTimer = setTimeout(() => region.replaceChildren(), 6000);
}

export function clearOutcome() {
  main.querySelector('.outcome')?.remove();
}

// surroundings lists the places for a message about a button, in case its own row goes.
function surroundings(button) {
  const places = [];
  for (let node = button.closest('.actions') ?? button; node && node !== main; node = node.parentElement) {
    places.push(node, node.previousElementSibling);
  }
  return places;
}

// showOutcome puts a failure or a warning into the page, where it covers nothing, until it is dismissed.
export function showOutcome(text, tone, places = []) {
  const box = h('div', { class: `outcome ${tone}`, role: 'alert' }, h('p', {}, prose(text)),
    h('button', { type: 'button', onclick: () => steadily(main, clearOutcome) }, 'Dismiss'));
  const place = places.find((node) => node?.isConnected && node.parentElement !== main);
  steadily(main, () => {
    clearOutcome();
    if (!place) main.prepend(box);
    else if (place.matches('.decision')) place.prepend(box);
    else place.after(box);
    box.scrollIntoView({ block: 'nearest' });
  });
}

// ask puts a question, in the half of the screen where the finger is not. It gives
// { reason } for a yes, and otherwise nothing.
export function ask({ title, lines = [], label, withReason }) {
  return new Promise((answer) => {
    const reason = withReason && h('input', { name: 'reason', maxlength: 500, placeholder: 'Reason, if you like', 'aria-label': 'Reason' });
    const yes = h('button', { type: 'button', class: 'danger', onclick: () => yes.ariaDisabled || dialog.close('yes') }, label);
    const dialog = h('dialog', { class: lastTap.y > innerHeight / 2 ? 'high' : 'low', 'aria-label': title },
      h('div', { class: 'scroll' }, h('h2', {}, title), lines.filter(Boolean).map((text) => h('p', {}, prose(text)))), reason,
      h('div', { class: 'actions' }, h('button', { type: 'button', autofocus: true, onclick: () => dialog.close() }, 'Cancel'), yes));
    dialog.onclose = () => {
      dialog.remove();
      answer(dialog.returnValue === 'yes' ? { reason: reason?.value } : undefined);
    };
    document.body.append(dialog);
    dialog.showModal();
    rest(yes, restOfQuestion);
  });
}

// decide is post for a route that wants to hear twice that an agent's API is to be denied.
export async function decide(path, body) {
  try {
    return await post(path, body);
  } catch (error) {
    if (error.status !== 409 || !error.hint?.includes('"force"')) throw error;
    return await ask({ title: 'Deny it all the same?', lines: [error.message], label: 'Deny' }) && post(path, { ...body, force: true });
  }
}

// action is a button that calls work with { reason, form }. That returns what to say:
// a text, or a reply with a message and notices. confirm is a question for ask.
export function action(label, work, { kind, confirm } = {}) {
  async function press({ currentTarget: button }) {
    if (button.matches('[aria-disabled], [aria-busy]')) return;
    const answer = confirm ? await ask({ label, ...confirm }) : {};
    if (!answer) return;
    const [here, places] = [location.hash, surroundings(button)];
    let said, failure;
    button.ariaBusy = 'true';
    try {
      said = await work({ ...answer, form: button.closest('form') });
    } catch (error) {
      failure = error.unanswered ? lostReply : explain(error);
    }
    if (location.hash === here) {
      steadily(main, clearOutcome);
      say(said?.message ?? said);
      await refresh();
    }
    button.ariaBusy = null;
    if (location.hash !== here) return;
    if (failure) showOutcome(failure, 'bad', places);
    else if (said?.notices?.length) showOutcome(said.notices.join('\n'), 'warn', places);
  }
  return h('button', { type: 'button', class: kind, onclick: press }, label);
}

// actions is a row of buttons. The key names what they act on.
export const actions = (key, ...buttons) => h('div', { class: 'actions', 'data-key': key }, buttons);

// decision is such a row that stays in reach, however long the page is.
export const decision = (key, ...buttons) => h('div', { class: 'actions decision', 'data-key': key }, buttons);
