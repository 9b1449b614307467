// What the user has chosen. Each setting is a string under a key of its own, so that two tabs never
// undo each other's changes. '' is the default.
import {ask, byId} from './dom.js';
import {notify} from './notices.js';

const PREFIX = 'sankan.v1.';
const dialog = byId('settings');
const fields = [...dialog.querySelectorAll('[name]')];
const numberFields = fields.filter(field => field.type === 'number');

// What the browser would not keep.
const unsaved = new Map();

// Sends 'change' after a change here or in another tab.
export const settingsEvents = new EventTarget();

export function setting(name) {
    try {
        return unsaved.get(name) ?? localStorage.getItem(PREFIX + name) ?? '';
    } catch {
        return '';
    }
}

export function changeSettings(changes) {
    for (const [name, value] of Object.entries(changes)) {
        try {
            localStorage.setItem(PREFIX + name, value);
            unsaved.delete(name);
        } catch {
            unsaved.set(name, value);
            notify(
                'settings',
                'The browser will not keep your settings. They last as long as this tab.');
        }
    }
    applyChange();
}

function applyChange() {
    document.documentElement.dataset.theme = setting('theme');
    settingsEvents.dispatchEvent(new Event('change'));
}

// As members of a request.
export function requestSettings() {
    const chosen = numberFields.map(field => field.name).filter(setting);
    return {
        ...Object.fromEntries(chosen.map(name => [name, Number(setting(name))])),
        reasoning_effort: setting('effort') || undefined,
    };
}

export function showDefaults(params) {
    for (const field of numberFields)
        if (field.name in params) field.placeholder = params[field.name];
    dialog.querySelector('[name=max_tokens]').placeholder =
        params.n_predict < 0 ? 'none' : params.n_predict;
}

export function openSettings(focusName = 'system') {
    for (const field of fields) field.value = setting(field.name);
    const before = fields.map(field => field.value);
    ask(dialog, () => {
        const changed = fields.filter((field, i) => field.value !== before[i]);
        changeSettings(Object.fromEntries(changed.map(field => [field.name, field.value.trim()])));
    });
    fields.find(field => field.name === focusName).focus();
}

addEventListener('storage', applyChange);
applyChange();
