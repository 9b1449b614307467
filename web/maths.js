// Formulas. KaTeX typesets them if the server has it; otherwise they stay as they were written.
import {element} from './dom.js';

// Macros that can keep KaTeX busy without end.
const DEFINITION = /\\([egx]?def|(future)?let|(re|provide)?(new)?command)\b/;
let loading = null;

async function load() {
    await import('./katex/katex.min.js');
    document.head.append(element('link', {rel: 'stylesheet', href: 'page/katex/katex.min.css'}));
    return globalThis.katex;
}

async function typeset(node, tex, displayMode) {
    if (!loading) loading = load();
    const katex = await loading, typeset = element('span');
    katex.render(tex, typeset, {displayMode, maxSize: 20, strict: 'ignore'});
    // It sizes drawings by an attribute, which the page's policy ignores.
    for (const svg of typeset.querySelectorAll('svg[style]'))
        svg.style.cssText = svg.getAttribute('style');
    node.replaceChildren(typeset);
    node.classList.remove('source');
}

export function formula({tex, source, display}) {
    const node = element('span', {className: `math source ${display ? 'display' : ''}`}, source);
    if (!DEFINITION.test(tex)) typeset(node, tex, display).catch(() => {});
    return node;
}
