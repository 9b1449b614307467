// What the composer and the editor of a sent message have in common.

export const isTouchScreen = () => matchMedia('(pointer: coarse)').matches;

// Safari ends a composition before it sends the key that ended it, and marks that key with 229.
export const isComposing = event => event.isComposing || event.keyCode === 229;

export function fitHeight(field) {
    field.style.height = 'auto';
    field.style.height = `${field.scrollHeight}px`;
}

// Enter submits, and Shift+Enter breaks the line. A touch screen has no Shift, so there Enter does.
export function equip(field) {
    field.addEventListener('input', () => fitHeight(field));
    field.addEventListener('keydown', event => {
        if (event.key !== 'Enter' || event.shiftKey || isComposing(event)) return;
        if (isTouchScreen() && !event.ctrlKey && !event.metaKey) return;
        event.preventDefault();
        field.form.requestSubmit();
    });
}
