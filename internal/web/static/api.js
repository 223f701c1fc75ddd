// Calls the server, and knows its clock.

const getTimeout = 8000;
const postTimeout = 30000;
const keptReplies = 16;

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

  // The last three come from a proxy in front.
  get unanswered() {
    return [0, 502, 503, 504].includes(this.status);
  }
}

export const explain = (error) => (error.hint ? `${error.message}\n${error.hint}` : error.message);

let skew = 0;

// now is the server's time, to a second or so.
export const now = () => Date.now() + skew;

function setClock(date) {
  const seen = Date.parse(date) + 500 - Date.now();
  if (Math.abs(seen - skew) > 2000) skew = seen;
}

const replies = new Map(); // by path, so that the server need not send one again

async function call(method, path, body) {
  const known = method === 'GET' && replies.get(path);
  const headers = { 'Content-Type': 'application/json' };
  if (session.token()) headers.Authorization = `Bearer ${session.token()}`;
  if (known) headers['If-None-Match'] = known.tag;
  let response, text;
  try {
    response = await fetch(`/api/v1${path}`, { method, headers, body, cache: 'no-store', signal: AbortSignal.timeout(body ? postTimeout : getTimeout) });
    text = await response.text();
  } catch {
    throw new APIError(0, { error: 'sbx does not answer', hint: 'check the connection, and that `sbx serve` is running' });
  }
  setClock(response.headers.get('Date'));
  if (response.status === 304) return known.reply;
  const reply = text && response.headers.get('Content-Type')?.includes('json') ? JSON.parse(text) : null;
  if (!response.ok) throw new APIError(response.status, reply?.error ? reply : { error: `the server answered with status ${response.status}` });
  if (response.headers.has('ETag')) replies.set(path, { tag: response.headers.get('ETag'), reply });
  if (replies.size > keptReplies) replies.delete(replies.keys().next().value);
  return reply;
}

// get asks a route below /api/v1. It leaves out absent values, and repeats the name for a list.
export function get(path, values = {}) {
  const pairs = Object.entries(values).flatMap(([name, value]) => [value ?? []].flat().map((one) => [name, one]));
  return call('GET', pairs.length ? `${path}?${new URLSearchParams(pairs)}` : path);
}

export const post = (path, body = {}) => call('POST', path, JSON.stringify(body));

// whenReady asks until the server has worked the answer out. Each try waits there, so it needs no pause.
export async function whenReady(path, values) {
  const here = location.hash;
  for (const end = Date.now() + 120000; Date.now() < end && location.hash === here;) {
    const answer = await get(path, values);
    if (answer.ready) return answer;
  }
  throw new Error('sbx is still working on this.');
}

// refusal is for catch: it turns an error about one part of a page into { error }.
export function refusal(error) {
  if (error.unanswered || error.status === 401) throw error;
  return { error: explain(error) };
}
