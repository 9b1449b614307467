// Telling the user things.
import {byId, element, icon, iconButton, textButton} from './dom.js';

const MAX_ANNOUNCED = 2000, ANNOUNCED_MS = 60_000;
const notices = new Map();

// For screen readers alone. A new node is read out even if its words are the last one's.
export function announce(text) {
    const more = text.length > MAX_ANNOUNCED ? '… The rest is in the conversation.' : '';
    const words = element('p', {}, text.slice(0, MAX_ANNOUNCED) + more);
    byId('announcer').replaceChildren(words);
    setTimeout(() => words.remove(), ANNOUNCED_MS);
}

export function dismiss(topic) {
    notices.get(topic)?.remove();
    notices.delete(topic);
}

// Shows a line above the composer, in place of the last one on that topic. `remedy` is a button's
// {label, action}.
export function notify(topic, text, remedy) {
    if (notices.get(topic)?.firstChild.textContent === text) return;
    dismiss(topic);
    const notice = element('div', {className: 'notice'}, element('p', {}, text));
    if (remedy) notice.append(textButton(remedy.label, remedy.action));
    notice.append(iconButton('close', 'Dismiss', () => {
        dismiss(topic);
        byId('draft').focus();
    }));
    notices.set(topic, notice);
    byId('notices').append(notice);
}

async function copy(text) {
    if (navigator.clipboard) return navigator.clipboard.writeText(text);
    // Over plain HTTP from another machine there is only the old way.
    const focused = document.activeElement;
    const field = element('textarea', {className: 'unseen', value: text, readOnly: true});
    document.body.append(field);
    field.select();
    const copied = document.execCommand('copy');
    field.remove();
    focused.focus();
    if (!copied) throw new Error('the browser refused');
}

export function copyButton(label, getText) {
    const SHOW_MS = 1500;
    const button = iconButton('copy', label, async () => {
        try {
            await copy(getText());
        } catch (error) {
            notify('copy', `Nothing was copied: ${error.message}`);
            return;
        }
        announce('Copied');
        button.replaceChildren(icon('check'));
        setTimeout(() => button.replaceChildren(icon('copy')), SHOW_MS);
    });
    return button;
}
