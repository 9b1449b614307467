// A reply under way. It writes into its message as it comes, whichever chat is on screen, so
// whatever ends it leaves all that was received.
import {endReasoning, streamCompletion} from './api.js';
import {pathTo, touch} from './chat.js';
import {contentOf} from './files.js';
import {requestSettings, setting} from './settings.js';
import {loadFiles, save} from './store.js';

const SAVE_MS = 2000;
// A speed that is measured on less says little.
const TELLING_MS = 250, TELLING_PROMPT = 64;

// By the id of their chat.
export const replies = new Map();

// The last that was measured, in tokens a second: a guess for a prompt's first step.
let promptSpeed = 0;

function requestFor(chat, reply) {
    const messages = [];
    if (setting('system')) messages.push({role: 'system', content: setting('system')});
    // A reply that has words already is sent too, and the model goes on from them.
    for (const message of pathTo(chat, reply.id)) {
        const {role, text, reasoning} = message;
        if (role === 'user')
            messages.push({role, content: contentOf(message)});
        else if (text || reasoning)
            messages.push({role, content: text, reasoning_content: reasoning || undefined});
    }
    return {
        messages,
        ...requestSettings(),
        reasoning_format: 'auto',
        return_progress: true,
        timings_per_token: true,
    };
}

export class Reply {
    constructor(chat, message) {
        this.chat = chat;
        this.message = message;
        this.aborter = new AbortController();
        this.id = null;       // the server's
        this.progress = null; // through the prompt; null while the request waits
        this.writing = false;
        this.hurried = false;
        this.earlierSeconds = message.stats.reasoningSeconds ?? 0;
    }

    get isReasoning() {
        return this.writing && !this.message.text;
    }

    // The share of the uncached prompt that is read, and the seconds left, or NaN. The server
    // reports once a step, which can take many seconds, so the time since then is counted in.
    estimate() {
        const {total, cache, processed, time_ms, at} = this.progress;
        const speed =
            processed > cache && time_ms ? 1000 * (processed - cache) / time_ms : promptSpeed;
        const guessed = speed * (performance.now() - at) / 1000;
        const done = processed + Math.min(guessed, 0.95 * (total - processed));
        const seconds = speed ? (total - done) / speed : NaN;
        return {share: (done - cache) / Math.max(total - cache, 1), seconds};
    }

    // Settles when the reply has ended.
    stop() {
        this.aborter.abort();
        return this.ended;
    }

    async answerNow() {
        this.hurried = true;
        await endReasoning(this.id).catch(error => {
            this.hurried = false;
            throw error;
        });
    }

    takeTimings(timings, final) {
        const {stats} = this.message;
        Object.assign(stats, {
            prompt: timings.cache_n + timings.prompt_n,
            cached: timings.cache_n,
            tokens: timings.predicted_n,
            speed: final || timings.predicted_ms >= TELLING_MS ? timings.predicted_per_second : 0,
            promptSpeed: timings.prompt_per_second,
        });
        if (this.isReasoning)
            stats.reasoningSeconds = this.earlierSeconds + timings.predicted_ms / 1000;
        if (timings.prompt_n >= TELLING_PROMPT) promptSpeed = timings.prompt_per_second;
    }

    take({id, model, choices: [{delta, finish_reason}], prompt_progress, timings}) {
        const {message} = this;
        this.id = id;
        message.model = model;
        message.reasoning += delta.reasoning_content ?? '';
        message.text += delta.content ?? '';
        if (delta.reasoning_content || delta.content) this.writing = true;
        if (prompt_progress) {
            this.progress = {...prompt_progress, at: performance.now()};
            message.stats.prompt = prompt_progress.total;
            message.stats.cached = prompt_progress.cache;
        }
        if (timings) this.takeTimings(timings, finish_reason);
        if (finish_reason) message.state = finish_reason === 'length' ? 'cut' : 'done';
    }

    save() {
        touch(this.message);
        if (!this.discarded) save(this.chat);
    }

    // Stops, and stores no more: the chat is being deleted.
    discard() {
        this.discarded = true;
        this.stop();
    }

    // Calls `changed` after each piece. Gives the error that ended the reply, if one did.
    run(changed) {
        this.ended = this.receive(changed);
        return this.ended;
    }

    async receive(changed) {
        const {chat, message, aborter: {signal}} = this;
        replies.set(chat.id, this);
        this.save();
        const saving = setInterval(() => this.save(), SAVE_MS);
        try {
            await loadFiles(chat);
            for await (const chunk of streamCompletion(requestFor(chat, message), signal)) {
                this.take(chunk);
                changed();
            }
        } catch (error) {
            if (message.state !== 'unfinished') return;
            message.state = signal.aborted ? 'stopped' : 'failed';
            if (signal.aborted) return;
            message.error = error.message;
            return error;
        } finally {
            this.aborter.abort();
            clearInterval(saving);
            replies.delete(chat.id);
            this.save();
        }
    }
}
