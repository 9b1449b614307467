// Calls to the server. Paths are relative, so the page also works under a proxy's prefix.
import {setting} from './settings.js';

// The server speaks every two seconds. A connection that has died may never say so.
const SILENCE_MS = 60_000;

export class ServerError extends Error {
    constructor(status, {message, code, n_prompt_tokens, n_ctx}) {
        if (status === 401) message = 'The server needs its API key, which goes in the settings.';
        if (code === 'context_length_exceeded')
            message = `This chat has ${n_prompt_tokens.toLocaleString()} tokens, and the context ` +
                      `holds ${n_ctx.toLocaleString()}. Shorten a message, or start a new chat.`;
        super(message[0].toUpperCase() + message.slice(1));
        this.status = status;
    }
}

async function call(path, body, signal) {
    const key = setting('key');
    const request = {
        method: body ? 'POST' : 'GET',
        headers: {'Content-Type': 'application/json', ...(key && {Authorization: `Bearer ${key}`})},
        body: body && JSON.stringify(body),
        signal,
    };
    const response = await fetch(path, request).catch(() => {
        throw new Error('The server cannot be reached.');
    });
    if (response.ok) return response;
    // A proxy's error is not JSON.
    const answer = await response.json().catch(() => null);
    const error = answer?.error?.message ? answer.error :
                                           {message: `The server answered ${response.status}.`};
    throw new ServerError(response.status, error);
}

const callForJson = async (path, body) =>
    (await call(path, body, AbortSignal.timeout(SILENCE_MS))).json();

export const fetchProps = () => callForJson('props');

export const endReasoning = id =>
    callForJson('v1/chat/completions/control', {id, action: 'reasoning_end'});

// Yields a completion's chunks as they come, and throws unless it ends properly.
export async function* streamCompletion(body, signal) {
    const response = await call('v1/chat/completions', {...body, stream: true}, signal);
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = '';;) {
        const watchdog = setTimeout(() => reader.cancel(), SILENCE_MS);
        const {value} = await reader.read().catch(() => ({}));
        clearTimeout(watchdog);
        if (value === undefined) throw new Error('The connection to the server was lost.');
        const lines = (rest + value).split('\n');
        rest = lines.pop();
        for (const line of lines) {
            if (!line.startsWith('data: ')) continue;
            const data = line.slice('data: '.length);
            if (data === '[DONE]') return;
            const chunk = JSON.parse(data);
            if (chunk.error) throw new ServerError(500, chunk.error);
            yield chunk;
        }
    }
}

// Within the server's limits, even at three bytes a character.
const MAX_TEXTS = 1024, MAX_CHARACTERS = 300_000;
let batch = null;

// A text's tree, or null if it is too tangled. Texts asked for together go in one request.
export async function parseMarkdown(text) {
    if (!batch || batch.texts.length === MAX_TEXTS ||
        batch.characters + text.length > MAX_CHARACTERS) {
        const texts = [];
        const answer = Promise.resolve().then(() => {
            batch = null;
            return callForJson('markdown', {texts});
        });
        batch = {texts, answer, characters: 0};
    }
    batch.characters += text.length;
    const index = batch.texts.push(text) - 1;
    return (await batch.answer).trees[index];
}
