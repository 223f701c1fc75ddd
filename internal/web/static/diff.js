// Diffs: their totals, and a fold for each file.
import { h } from './dom.js';
import { count, number } from './format.js';
import { fold, line } from './ui.js';

const namesAtFirst = 12;
const linesAtFirst = 300; // the files that fit start open

// readHunks calls visit with each line and its kind. It counts a hunk's lines, so that a file's text cannot pass for a heading.
function readHunks(text, visit) {
  let before = 0, after = 0;
  for (const line of text.replace(/\n$/, '').split('\n')) {
    const hunk = /^@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@/.exec(line);
    if (hunk) [before, after] = [Number(hunk[1] ?? 1), Number(hunk[2] ?? 1)];
    if (hunk || line[0] === '\\') {
      visit(line, 'hunk');
    } else if (before <= 0 && after <= 0) {
      visit(line, 'head');
    } else {
      if (line[0] !== '+') before--;
      if (line[0] !== '-') after--;
      visit(line, { '+': 'add', '-': 'del' }[line[0]]);
    }
  }
}

export function hunks(text) {
  const lines = [];
  readHunks(text, (line, kind) => lines.push(h('span', { class: `line ${kind ?? ''}` }, `${line}\n`)));
  return h('pre', { class: 'diff' }, lines);
}

// readPatch splits git's patch into files. Every line is kept, but for a binary file's data and what the name repeats.
export function readPatch(text) {
  const files = [];
  let file, inData = false;
  readHunks(text, (line, kind) => {
    if (!file || (kind === 'head' && line.startsWith('diff --git '))) {
      const names = line.replace(/^diff --git /, '');
      files.push(file = { path: /^("?)a\/(.*) \1b\/\2$/.exec(names)?.[2].replace(/"$/, '') ?? names, notes: [], added: 0, removed: 0, diff: '' });
      inData = false;
    } else if (kind !== 'head') {
      file.diff += `${line}\n`;
      if (kind === 'add') file.added++;
      if (kind === 'del') file.removed++;
    } else if (/^(GIT binary patch|Binary files .* differ)$/.test(line)) {
      file.notes.push('binary');
      inData = true;
    } else if (!/^(index |--- |\+\+\+ |$)/.test(line) && !(inData && /^((literal|delta) \d+|[A-Za-z]\S+)$/.test(line))) {
      file.notes.push(line.replace(/^(new|deleted) file mode 100644$/, '$1'));
    }
  });
  return files.map(({ notes, ...rest }) => ({ ...rest, note: notes.join('; ') }));
}

export const plusMinus = ({ added, removed }) => added + removed > 0 && h('span', { class: 'counts' },
  h('span', { class: 'good' }, `+${number(added)}`), '\u00a0', h('span', { class: 'bad' }, `−${number(removed)}`));

// fileFolds takes files with path, note, added, removed and diff. One with nothing to unfold is a line.
export function fileFolds(state, files, key = 'file') {
  let room = linesAtFirst;
  return h('div', { class: 'files' }, files.map((file, i) => {
    const label = [h('span', { class: 'mono' }, file.path), ' ', plusMinus(file), Boolean(file.note) && h('span', { class: 'muted' }, ` ${file.note}`), file.marks];
    if (!file.diff && !file.names) return h('div', { class: 'file', 'data-key': `${key} ${i} ${file.path}` }, label);
    const body = () => (file.diff ? hunks(file.diff) : h('pre', {}, file.names.join('\n')));
    const lines = file.diff ? file.diff.split('\n').length : Infinity;
    const fits = lines <= room;
    if (fits) room -= lines;
    return fold(state, `${key} ${i} ${file.path}`, label, body, fits);
  }));
}

export function diff(state, files, key) {
  const sum = (name) => files.reduce((total, file) => total + file[name], 0);
  const index = files.length > 1 && files.some((file) => file.diff)
    && line(...files.slice(0, namesAtFirst).map((file) => file.path), files.length > namesAtFirst && '…');
  return [h('p', {}, h('strong', {}, count(files.length, 'file')), ' ', plusMinus({ added: sum('added'), removed: sum('removed') })), index, fileFolds(state, files, key)];
}
