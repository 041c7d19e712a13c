// Talking to the appliance.

const REQUEST_TIMEOUT_MS = 12000;

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** The appliance has answered, and said no. Any other error means that no answer came. */
export class Refusal extends Error {
  constructor(message, code) {
    super(message);
    this.code = code;
  }
}

export const reasonOf = (error) => (error instanceof Refusal ? error.message : "the appliance does not answer");

export async function request(path, options = {}) {
  // `location` is used because fetch refuses a base address with a login in it.
  const address = new URL(path, location.origin + location.pathname);
  // With this, a refusal opens no password dialog of the browser's own.
  const headers = { "linewatch-page": "true", ...options.headers };
  const response = await fetch(address, { signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS), ...options, headers });
  // These come from a proxy in front, which cannot know what the appliance has done.
  if ([502, 504].includes(response.status)) throw new Error(response.statusText);
  if (!response.ok) throw new Refusal((await response.text()) || response.statusText, response.status);
  return response;
}

/** Leaves out what is empty. */
export const queryOf = (fields) => new URLSearchParams(Object.entries(fields).filter(([, value]) => value));

export const get = async (path, fields = {}) => (await request(`${path}?${queryOf(fields)}`)).json();

export const post = (path, body, options = {}) =>
  request(path, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(body),
    ...options,
  });

export const newId = () => `page-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(36)}`;

/** The ids of the commands that may have reached the appliance, and have had no reply. */
const unanswered = new Set();

/** Gives a command's reply once it has been carried out. Under the same `id`, it does not run again. */
export async function command(fields, id = newId()) {
  for (;;) {
    const wasSent = unanswered.has(id);
    unanswered.add(id);
    const response = await post("api/command", { id, ...fields }).catch((error) => {
      // A sign-in that has ended says nothing of what became of the earlier request.
      if (wasSent) throw new Error(error.message);
      if (error instanceof Refusal) unanswered.delete(id);
      throw error;
    });
    const reply = await response.json();
    if (reply.running) continue;
    unanswered.delete(id);
    if (reply.ok) return reply;
    throw new Refusal(reply.error, 200);
  }
}

/** Repeats `step` with a pause between until `signal` ends it, and not at all in a hidden tab. */
export async function repeat(pauseMs, step, signal) {
  while (!signal?.aborted) {
    if (!document.hidden) await step().catch(reportError);
    await sleep(document.hidden ? Math.min(pauseMs, 500) : pauseMs);
  }
}
