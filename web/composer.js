// The box that messages are written in. Each chat has its own draft, whose words outlast a reload.
import {byId, setText} from './dom.js';
import {equip, fitHeight, isComposing} from './editor.js';
import {readAttachment, showFiles} from './files.js';
import {announce, dismiss, notify} from './notices.js';
import {changeSettings, setting, settingsEvents} from './settings.js';
import {fileData} from './store.js';

const DRAFT_PREFIX = 'sankan.v1.draft.';
const field = byId('draft'), effort = byId('effort');
const drafts = new Map();
let draft = null;
let modelSees = true; // until the server has said
let reading = Promise.resolve();

function rememberWords() {
    draft.text = field.value;
    try {
        sessionStorage.setItem(draft.key, draft.text);
    } catch {
        // They are still on screen.
    }
}

function rememberedWords(key) {
    try {
        return sessionStorage.getItem(key) ?? '';
    } catch {
        return '';
    }
}

function detach(file) {
    draft.files = draft.files.filter(other => other !== file);
    fileData.delete(file.id);
    field.focus();
}

function drawFiles() {
    showFiles(byId('attached'), draft.files, detach);
}

// `name` is a chat's id, or '' for the chat that has not begun.
export function showDraft(name) {
    const key = DRAFT_PREFIX + name;
    if (!drafts.has(key)) drafts.set(key, {key, text: rememberedWords(key), files: []});
    draft = drafts.get(key);
    field.value = draft.text;
    fitHeight(field);
    drawFiles();
}

export const hasUnsentFiles = () => [...drafts.values()].some(({files}) => files.length);

async function attachTo(target, files) {
    const refusals = [];
    for (const file of files) {
        try {
            const [attachment, data] = await readAttachment(file, modelSees);
            fileData.set(attachment.id, data);
            target.files.push(attachment);
            drawFiles();
            announce(`Attached ${file.name}`);
        } catch (error) {
            refusals.push(`"${file.name}" was not attached: ${error.message}.`);
        }
    }
    if (refusals.length) notify('attach', refusals.join('\n'));
}

function attach(fileList) {
    const target = draft, files = [...fileList];
    dismiss('attach');
    reading = reading.then(() => attachTo(target, files));
    field.focus();
}

function acceptFiles() {
    const picker = byId('file-picker'), hint = byId('drop-hint');
    byId('attach').onclick = () => picker.click();
    picker.onchange = () => {
        attach(picker.files);
        picker.value = '';
    };
    // Spreadsheets copy a picture of the cells along with their text, which is what is meant.
    document.addEventListener('paste', event => {
        const {files, types} = event.clipboardData;
        if (!files.length || (types.includes('text/html') && types.includes('text/plain'))) return;
        event.preventDefault();
        attach(files);
    });
    const onFiles = (type, act) => document.addEventListener(type, event => {
        if (!event.dataTransfer.types.includes('Files')) return;
        event.preventDefault();
        hint.hidden = type !== 'dragover';
        act?.(event.dataTransfer.files);
    });
    onFiles('dragover');
    onFiles('drop', attach);
    hint.ondragleave = () => hint.hidden = true;
}

function showEffort() {
    const chosen = setting('effort');
    effort.value = chosen;
    // A tier that was chosen for another model turns this one's reasoning on.
    if (effort.selectedIndex < 0) effort.value = 'medium';
}

export function showAbilities({modalities, chat_template_caps: caps}) {
    modelSees = modalities.vision;
    const on = caps.supports_reasoning_effort ? {low: 'low', medium: 'medium', xhigh: 'high'} :
                                                {medium: 'on'};
    const choices = Object.entries({'': 'default', off: 'off', ...on});
    effort.replaceChildren(...choices.map(([value, label]) => new Option(label, value)));
    byId('effort-label').hidden = !caps.supports_thinking;
    showEffort();
}

export function showContext(used, size) {
    const context = byId('context'), [meter, label] = context.children;
    context.hidden = !size || !used;
    if (context.hidden) return;
    meter.ariaValueNow = Math.round(100 * used / size);
    meter.style.setProperty('--used', `${meter.ariaValueNow}%`);
    setText(label, `${used.toLocaleString()} / ${size.toLocaleString()}`);
    context.title = 'Tokens of the context that this chat uses';
}

export function showReplying(replying) {
    const send = byId('send'), stop = byId('stop');
    if (send.hidden === replying) return;
    if ([send, stop].includes(document.activeElement)) field.focus();
    send.hidden = replying;
    stop.hidden = !replying;
}

// `send` takes {text, files}.
export function startComposer({send, stop, editLast}) {
    equip(field);
    acceptFiles();
    field.addEventListener('input', rememberWords);
    field.addEventListener('keydown', event => {
        if (event.key !== 'ArrowUp' || field.value || isComposing(event)) return;
        event.preventDefault();
        editLast();
    });
    addEventListener('resize', () => fitHeight(field));
    byId('stop').onclick = stop;
    byId('composer').onsubmit = async event => {
        event.preventDefault();
        const submitted = draft;
        await reading;
        const {files} = draft, text = field.value;
        if (draft !== submitted || byId('send').hidden || !(text.trim() || files.length)) return;
        draft.files = [];
        field.value = '';
        rememberWords();
        fitHeight(field);
        drawFiles();
        dismiss('attach');
        send({text, files});
    };
    effort.onchange = () => changeSettings({effort: effort.value});
    settingsEvents.addEventListener('change', showEffort);
}
