// Building elements. Strings only ever become text nodes.

export const byId = id => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
    const node = Object.assign(document.createElement(tag), properties);
    node.append(...children);
    return node;
}

// Assigning the same text would still drop the reader's selection in it.
export function setText(node, text) {
    if (node.textContent !== text) node.textContent = text;
}

// Unlike replaceChildren, this leaves what is in place alone, with its focus and scrolling.
export function setChildren(parent, children) {
    const wanted = new Set(children);
    for (const child of [...parent.childNodes])
        if (!wanted.has(child)) child.remove();
    let next = parent.firstChild;
    for (const child of children) {
        if (child === next)
            next = next.nextSibling;
        else
            parent.insertBefore(child, next);
    }
}

// Strokes on a grid of 24.
const ICONS = {
    bulb: 'M9 21h6M9 17v-2a6.5 6.5 0 1 1 6 0v2z',
    check: 'M5 13l4.5 4.5L19 7',
    clip: 'M20 11l-8 8a5 5 0 0 1-7-7l8-8a3.3 3.3 0 0 1 4.7 4.7l-8 8a1.6 1.6 0 0 1-2.3-2.3L15 7',
    close: 'M6 6l12 12M18 6L6 18',
    copy: 'M9 9h11v11H9zM5 15H4V4h11v1',
    down: 'M12 5v14M6 13l6 6 6-6',
    download: 'M12 4v11M7 10l5 5 5-5M4 17v3h16v-3',
    edit: 'M4 20l1-5L16 4l4 4L9 19zM14 6l4 4',
    file: 'M6 3h8l5 5v13H6zM14 3v5h5',
    left: 'M15 6l-6 6 6 6',
    plus: 'M12 5v14M5 12h14',
    redo: 'M20 4v5h-5M20 9a8.4 8.4 0 1 0 0 6',
    right: 'M9 6l6 6-6 6',
    sidebar: 'M3 5h18v14H3zM9 5v14',
    sliders: 'M4 7h9M17 7h3M4 17h3M11 17h9M15 5a2 2 0 1 0 .01 0M9 15a2 2 0 1 0 .01 0',
    stop: 'M7 7h10v10H7z',
    trash: 'M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13',
    up: 'M12 19V5M6 11l6-6 6 6',
    upload: 'M12 15V4M7 9l5-5 5 5M4 17v3h16v-3',
};

export function icon(name) {
    const [svg, path] =
        ['svg', 'path'].map(tag => document.createElementNS('http://www.w3.org/2000/svg', tag));
    svg.setAttribute('viewBox', '0 0 24 24');
    svg.setAttribute('class', `icon ${name}`);
    svg.ariaHidden = 'true';
    path.setAttribute('d', ICONS[name]);
    svg.append(path);
    return svg;
}

export function iconButton(name, label, onclick) {
    return element('button', {type: 'button', ariaLabel: label, title: label, onclick}, icon(name));
}

export function textButton(label, onclick) {
    return element('button', {type: 'button', className: 'outlined', onclick}, label);
}

// Completes the elements that index.html declares.
export function decorate() {
    for (const node of document.querySelectorAll('[data-icon]')) {
        node.prepend(icon(node.dataset.icon));
        if (node.ariaLabel) node.title = node.ariaLabel;
    }
    for (const button of document.querySelectorAll('dialog .cancel'))
        button.onclick = () => button.closest('dialog').close();
}

// Opens a dialog, and calls `accept` with the fields of its form if that is submitted.
export function ask(dialog, accept) {
    dialog.onsubmit = event => {
        event.preventDefault();
        dialog.close();
        accept(event.target.elements);
    };
    dialog.showModal();
}

export const sleep = ms => new Promise(resolve => setTimeout(resolve, ms));

// Calls `work` once before the next frame, however often the result is called.
export function oncePerFrame(work) {
    let due = false;
    return () => {
        if (due) return;
        due = true;
        requestAnimationFrame(() => {
            due = false;
            work();
        });
    };
}
