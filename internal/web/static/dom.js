// Makes elements. Text only ever becomes text nodes, so nothing that an agent wrote can be markup.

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

export const absent = (value) => value === undefined || value === null || value === false;

// h makes an element. Absent attributes and children are left out, and links stay within the page.
export function h(tag, attributes, ...children) {
  const node = svgTags.has(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (absent(value) || (name === 'href' && !String(value).startsWith('#'))) continue;
    if (name.startsWith('on')) node[name] = value; // a property, which a redraw can copy
    else node.setAttribute(name, value === true && !name.startsWith('aria-') ? '' : spell(value));
  }
  if (node.classList.contains('scroll')) node.tabIndex = 0; // so that the arrow keys can move it
  for (const child of children.flat(Infinity)) {
    if (!absent(child)) node.append(child instanceof Node ? child : spell(child));
  }
  return node;
}
