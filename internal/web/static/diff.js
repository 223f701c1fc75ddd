// Diffs: their totals, and a fold for each file.
import { h } from './dom.js';
import { count, number } from './format.js';
import { caution, fold, line } from './ui.js';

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

function hunks(text) {
  const lines = [];
  readHunks(text, (line, kind) => lines.push(h('span', { class: `line ${kind ?? ''}` }, `${line}\n`)));
  return h('pre', { class: 'diff' }, lines);
}

const gitHeader = /^((old|new|new file|deleted file) mode|(dis)?similarity index|(rename|copy) (from|to)) /;
const blankFile = (path, note = '') => ({ path, note, added: 0, removed: 0, diff: '' });

// readPatch splits git's patch into files, and remarks: the lines that are of none. It drops
// only a binary file's data, and the headers that repeat a file's name.
export function readPatch(text) {
  const files = [], remarks = [];
  let inData = false;
  readHunks(text, (line, kind) => {
    const file = files.at(-1);
    const annotate = (words) => { file.note += file.note ? `; ${words}` : words; };
    if (kind === 'head' && line.startsWith('diff --git ')) {
      const names = line.slice('diff --git '.length);
      files.push(blankFile(/^("?)a\/(.*) \1b\/\2$/.exec(names)?.[2].replace(/"$/, '') ?? names));
      inData = false;
    } else if (file && kind !== 'head') {
      file.diff += `${line}\n`;
      if (kind === 'add') file.added++;
      if (kind === 'del') file.removed++;
    } else if (file && /^(GIT binary patch|Binary files .* differ)$/s.test(line)) {
      annotate('binary');
      inData = true;
    } else if (file && gitHeader.test(line)) {
      annotate(line.replace(/^(new|deleted) file mode 100644$/, '$1'));
    } else if (line && !(inData ? /^((literal|delta) \d+|[A-Za-z]\S+)$/ : file?.diff === '' ? /^(index|---|\+\+\+) / : /^$/).test(line)) {
      remarks.push(line);
    }
  });
  return { files, remarks };
}

// readOutputs is readPatch for the outputs of a data room: each has a heading, and its lines start with "+".
export function readOutputs(text) {
  const files = [];
  for (const line of text.replace(/\n$/, '').split('\n')) {
    const file = files.at(-1);
    if (!file || line.startsWith('=== ')) {
      files.push(blankFile(line.replace(/^=== /, '').replace(/, SHA-256 \w+\)$/, ')')));
    } else if (line[0] === '+') {
      file.added++;
      file.diff += `${line}\n`;
    } else {
      file.note += line;
    }
  }
  return { files: files.map((file) => ({ ...file, diff: file.diff && `@@ -0,0 +1,${file.added} @@\n${file.diff}` })), remarks: [] };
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

export function diff(state, { files, remarks = [] }, key) {
  const sum = (name) => files.reduce((total, file) => total + file[name], 0);
  const index = files.length > 1 && files.some((file) => file.diff)
    && line(...files.slice(0, namesAtFirst).map((file) => file.path), files.length > namesAtFirst && '…');
  return [remarks.map(caution), h('p', {}, h('strong', {}, count(files.length, 'file')), ' ', plusMinus({ added: sum('added'), removed: sum('removed') })), index, fileFolds(state, files, key)];
}
