// Redraws a page in place, so that what is selected, typed, opened or scrolled stays as it is.

const handlers = ['onclick', 'onchange', 'onsubmit', 'ontoggle'];
const liveAttributes = new Set(['open', 'aria-busy', 'aria-disabled']); // a person or a timer sets these
const restAfterMove = 1500;
const tapMemory = 5000;

export const lastTap = { x: 0, y: 0, time: -Infinity };
addEventListener('pointerdown', ({ clientX: x, clientY: y }) => Object.assign(lastTap, { x, y, time: performance.now() }), true);

// rest has a button ignore taps for a moment. A disabled one would lose the keyboard's focus.
export function rest(button, ms) {
  button.ariaDisabled = 'true';
  setTimeout(() => { button.ariaDisabled = null; }, ms);
}

// A node stands for another of the same identity. So a button never changes what it acts on:
// that is in its label, or in the data-key of something around it.
function identity(node) {
  if (!(node instanceof Element)) return '';
  return `${node.tagName} ${node.dataset.key ?? (node.matches('button') ? node.textContent : node.classList[0])}`;
}

function patchChildren(parent, wanted) {
  const old = [...parent.childNodes].filter((node) => !node.matches?.('.outcome'));
  const spare = Map.groupBy(old.toReversed(), identity);
  const nodes = wanted.map((fresh) => patch(spare.get(identity(fresh))?.pop(), fresh));
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    while (next?.matches?.('.outcome')) next = next.nextSibling;
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function patch(node, fresh) {
  if (!node) return fresh;
  if (node instanceof Text) {
    if (node.data !== fresh.data) node.data = fresh.data;
    return node;
  }
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (liveAttributes.has(name) || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  for (const name of handlers) node[name] = fresh[name];
  if (node.type === 'checkbox') node.checked = fresh.checked;
  patchChildren(node, [...fresh.childNodes]);
  return node;
}

function buttonsInSight(root) {
  return new Map([...root.querySelectorAll('button')].map((button) => [button, button.getBoundingClientRect()])
    .filter(([, box]) => box.height > 0 && box.bottom > 0 && box.top < innerHeight));
}

const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;

// steadily makes a change below root. A button that lands on the place of another, or of
// the last tap, then rests, so that a tap which was meant for the old page does nothing.
export function steadily(root, change) {
  const before = buttonsInSight(root);
  change();
  const { x, y, time } = lastTap;
  const aims = performance.now() - time < tapMemory ? [...before, [null, { left: x - 1, right: x + 1, top: y - 1, bottom: y + 1 }]] : [...before];
  for (const [button, box] of buttonsInSight(root)) {
    const was = before.get(button);
    const moved = !was || Math.hypot(was.x - box.x, was.y - box.y) > 4;
    if (moved && aims.some(([other, place]) => other !== button && overlap(place, box))) rest(button, restAfterMove);
  }
}

export const redraw = (root, ...views) => steadily(root, () => patchChildren(root, views));
