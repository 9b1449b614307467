// A worker around highlight.js. Given {language, code, first}, it answers {lines, ms} with the
// lines from the first on, each a list of [class, text]; or null without the library or the
// language.

const loading = import('./highlight.js/highlight.min.js').then(() => self.hljs, () => null);
const ENTITIES = {
    '&amp;': '&',
    '&lt;': '<',
    '&gt;': '>'
};

// The library writes only spans and these entities. They are taken apart here, and never parsed as
// HTML.
function linesOf(html) {
    const lines = [[]], classes = [];
    for (const [piece, className] of html.matchAll(/<span class="([^"]*)">|<\/span>|\n|[^<\n]+/g)) {
        if (className !== undefined)
            classes.push(className.startsWith('hljs-') ? className : '');
        else if (piece === '</span>')
            classes.pop();
        else if (piece === '\n')
            lines.push([]);
        else
            lines.at(-1).push([classes.at(-1), piece.replace(/&(amp|lt|gt);/g, e => ENTITIES[e])]);
    }
    return lines;
}

self.onmessage = async ({data: {language, code, first}}) => {
    const hljs = await loading, start = performance.now();
    try {
        const lines = linesOf(hljs.highlight(language, code, true).value).slice(first);
        postMessage({lines, ms: performance.now() - start});
    } catch {
        postMessage(null);
    }
};
