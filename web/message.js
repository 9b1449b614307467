// One message on screen. `actions` are main.js's.
import {element, iconButton, setChildren, setText, textButton} from './dom.js';
import {equip, fitHeight, isComposing} from './editor.js';
import {showFiles} from './files.js';
import {MarkdownView} from './markdown.js';
import {copyButton} from './notices.js';
import {fileData} from './store.js';

const GLIMPSE_LENGTH = 160;
const ENDINGS = {
    unfinished: 'This reply is unfinished.',
    stopped: 'You stopped this reply.',
    cut: 'This reply reached its limit, or the end of the context.',
};

const count = n => n.toLocaleString();
const rate = n => n.toLocaleString([], {maximumFractionDigits: n < 100 ? 1 : 0});

function duration(seconds) {
    const whole = Math.max(1, Math.round(seconds));
    return whole < 60 ? `${whole} s` : `${Math.floor(whole / 60)} min ${whole % 60} s`;
}

// "‹ 2 / 3 ›". Its buttons are never disabled, so that the focus can stay on them.
class Versions {
    constructor(message, actions) {
        const step = (by, name) => () => {
            const other = this.versions[this.versions.indexOf(message) + by];
            if (other) actions.showVersion(other, name);
        };
        this.message = message;
        this.previous = iconButton('left', 'Previous version', step(-1, 'previous'));
        this.next = iconButton('right', 'Next version', step(1, 'next'));
        this.label = element('span');
        this.node =
            element('span', {className: 'row versions'}, this.previous, this.label, this.next);
    }

    show(versions) {
        const index = versions.indexOf(this.message);
        this.versions = versions;
        this.node.hidden = versions.length < 2;
        this.previous.ariaDisabled = index === 0;
        this.next.ariaDisabled = index === versions.length - 1;
        setText(this.label, `${index + 1} / ${versions.length}`);
    }
}

function article(className, speaker, ...children) {
    const heading = element('h2', {className: 'unseen'}, speaker);
    return element('article', {className, ariaLabel: speaker}, heading, ...children);
}

export class QuestionView {
    constructor(message, actions) {
        this.message = message;
        this.actions = actions;
        this.versions = new Versions(message, actions);
        this.editButton = iconButton('edit', 'Edit message', () => this.edit());
        this.files = element('ul', {className: 'files', ariaLabel: 'Attachments'});
        this.sent = element(
            'div', {className: 'sent'}, this.files,
            element('p', {className: 'bubble', dir: 'auto', hidden: !message.text}, message.text),
            element(
                'div', {className: 'row tools'}, this.versions.node,
                copyButton('Copy message', () => message.text), this.editButton));
        this.node = article('question', 'You', this.sent);
    }

    // The files of a chat come a moment after its words.
    update() {
        const {files} = this.message, nLoaded = files.filter(({id}) => fileData.has(id)).length;
        if (nLoaded === this.nLoaded) return;
        this.nLoaded = nLoaded;
        showFiles(this.files, files);
    }

    edit() {
        if (this.sent.hidden) return this.node.querySelector('textarea').focus();
        const files = new Set(this.message.files);
        const field = element('textarea', {rows: 1, dir: 'auto', ariaLabel: 'Edited message'});
        const list = element('ul', {className: 'files', ariaLabel: 'Attachments'});
        showFiles(list, [...files], file => {
            files.delete(file);
            field.focus();
        });
        const close = () => {
            form.remove();
            this.sent.hidden = false;
            this.editButton.focus();
        };
        const form = element(
            'form', {className: 'editor'}, list, field,
            element(
                'div', {className: 'row end'}, textButton('Cancel', close),
                element('button', {className: 'primary'}, 'Resend')));
        form.onkeydown = event => {
            if (event.key !== 'Escape' || isComposing(event)) return;
            event.stopPropagation();
            close();
        };
        form.onsubmit = event => {
            event.preventDefault();
            if (!field.value.trim() && !files.size) return;
            close();
            this.actions.resend(this.message, {text: field.value, files: [...files]});
        };
        this.sent.hidden = true;
        this.node.append(form);
        field.value = this.message.text;
        equip(field);
        fitHeight(field);
        field.focus();
        form.scrollIntoView({block: 'nearest'});
    }
}

// Folded, it shows its last words and parses nothing.
class Reasoning {
    constructor(message, actions) {
        this.message = message;
        this.label = element('span');
        this.glimpse = element('span');
        this.body = new MarkdownView();
        const glimpse = element('span', {className: 'glimpse', ariaHidden: 'true'}, this.glimpse);
        this.fold = element(
            'details', {ontoggle: () => this.update(this.reply)},
            element('summary', {}, this.label, glimpse), this.body.node);
        this.hurry = textButton('Answer now', actions.answerNow);
        this.node = element('div', {className: 'reasoning'}, this.fold, this.hurry);
    }

    update(reply) {
        const {reasoning, stats} = this.message, active = Boolean(reply?.isReasoning);
        const time = duration(stats.reasoningSeconds ?? 0);
        this.reply = reply;
        this.node.hidden = !reasoning;
        this.node.classList.toggle('active', active);
        this.hurry.hidden = !active || reply.hurried;
        setText(this.label, active ? `Reasoning… ${time}` : `Reasoned for ${time}`);
        setText(this.glimpse, active && !this.fold.open ? reasoning.slice(-GLIMPSE_LENGTH) : '');
        if (this.fold.open) this.body.show(reasoning, active);
    }
}

function describeProgress({total, cache}, {share, seconds}) {
    const cached = cache ? ` (${count(cache)} more cached)` : '';
    const left = seconds >= 0 ? ` · about ${duration(seconds)} left` : '';
    return `Reading ${count(total - cache)} tokens${cached} · ${Math.floor(100 * share)}%${left}`;
}

function describeStats({tokens, speed, prompt, cached}) {
    const facts = [
        speed && `${rate(speed)} tokens/s`,
        tokens && `${count(tokens)} ${tokens === 1 ? 'token' : 'tokens'}`,
        tokens && prompt && `${count(cached ?? 0)} of ${count(prompt)} cached`,
    ];
    return facts.filter(Boolean).join(' · ');
}

export class AnswerView {
    constructor(message, actions) {
        this.message = message;
        this.versions = new Versions(message, actions);
        this.reasoning = new Reasoning(message, actions);
        this.body = new MarkdownView();
        this.bar = element('progress', {ariaLabel: 'Reading the prompt'});
        this.barLabel = element('span');
        this.waiting = element('div', {className: 'waiting'}, this.bar, this.barLabel);
        this.endingText = element('p');
        this.goOn = textButton('', () => actions.goOn(message));
        this.ending = element('div', {className: 'ending'}, this.endingText, this.goOn);
        this.copy = copyButton('Copy reply', () => message.text);
        this.buttons = [
            this.versions.node,
            this.copy,
            iconButton('redo', 'Regenerate', () => actions.regenerate(message)),
        ];
        this.stats = element('span', {className: 'stats'});
        this.tools = element('div', {className: 'row tools'});
        this.node = article(
            'answer', 'Assistant', this.reasoning.node, this.body.node, this.waiting, this.ending,
            this.tools);
    }

    showWaiting(reply) {
        this.waiting.hidden = !reply || reply.writing;
        if (this.waiting.hidden) return;
        if (!reply.progress) {
            setText(this.barLabel, reply.id ? 'Waiting for the model…' : 'Sending…');
            return;
        }
        const estimate = reply.estimate();
        this.bar.value = estimate.share;
        setText(this.barLabel, describeProgress(reply.progress, estimate));
    }

    // `reply` is the one that is writing this message, if any.
    update(reply) {
        const {text, reasoning, state, error, stats, model} = this.message;
        this.node.ariaBusy = Boolean(reply);
        this.reasoning.update(reply);
        this.body.show(text, Boolean(reply));
        this.showWaiting(reply);
        this.ending.hidden = Boolean(reply) || state === 'done';
        this.ending.classList.toggle('failed', state === 'failed');
        setText(this.endingText, ENDINGS[state] ?? error);
        setText(this.goOn, text || reasoning ? 'Continue' : 'Try again');
        this.copy.hidden = !text;
        setText(this.stats, describeStats(stats));
        if (!reply && stats.promptSpeed)
            this.stats.title = `${model} read the prompt at ${rate(stats.promptSpeed)} tokens/s`;
        setChildren(this.tools, reply ? [this.stats] : [...this.buttons, this.stats]);
    }
}
