// Markdown that may still be growing. Blocks that are over are settled, and only the tail after
// them is parsed and drawn again. So the work for a token does not grow with the reply.
import {parseBlocks, runsOf} from './dialect.js';
import {element, sleep} from './dom.js';
import {patch} from './nodes.js';

// One block can be long too, such as a list, and is then parsed less often.
const LEAST_PAUSE_MS = 40, CHARACTERS_PER_MS = 400;

const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

// The last place where a block seems to start, on a line that is whole; or 0.
function lastBoundary(text) {
    let boundary = 0;
    for (const run of runsOf(text)) {
        if (run.fenced && /^[`~].*\n/.test(run.text)) boundary = run.start;
        if (run.fenced) continue;
        for (const {index} of run.text.matchAll(/\n\n(?=\S.*\n)/g))
            boundary = run.start + index + 2;
    }
    return boundary;
}

// A last line such as "-" or "|--" would flash as a heading or as text before it shows what it is.
function withoutBareMarks(text) {
    const lastLine = text.lastIndexOf('\n') + 1;
    return /^[ \t\-=*_+#>|:`~]*$/.test(text.slice(lastLine)) ? text.slice(0, lastLine) : text;
}

export class MarkdownView {
    constructor() {
        this.node = element('div', {className: 'markdown'});
        this.drawn = [];    // see patch()
        this.tail = [];     // the blocks after the settled ones
        this.nSettled = 0;  // blocks
        this.tailStart = 0; // in the text, as are the next two
        this.parsedEnd = 0;
        this.refusedBoundary = 0;
        this.wanted = {text: '', growing: false};
        this.shown = this.wanted;
        this.busy = this.failed = false;
    }

    // While it is `growing`, each text must start with the last. Settles once the text is drawn.
    show(text, growing) {
        const {wanted} = this;
        if (text !== wanted.text || (wanted.growing && !growing) || (this.failed && !this.busy)) {
            this.wanted = {text, growing};
            if (!this.busy) this.drawing = this.catchUp();
        }
        return this.drawing;
    }

    async catchUp() {
        this.busy = true;
        while (this.shown !== this.wanted) {
            this.shown = this.wanted;
            const nParsed = await this.draw(this.shown);
            if (this.wanted.growing && this.shown.text)
                await sleep(Math.max(LEAST_PAUSE_MS, nParsed / CHARACTERS_PER_MS));
        }
        this.busy = false;
    }

    async draw({text, growing}) {
        this.failed = false;
        try {
            return await (growing ? this.drawTail(withoutBareMarks(text)) : this.drawWhole(text));
        } catch {
            // Without the server, what has not been parsed is still shown.
            this.failed = true;
            const rest = text.slice(this.parsedEnd);
            this.drawBlocks(rest ? [...this.tail, ['p', {}, rest]] : this.tail);
            return 0;
        }
    }

    drawBlocks(blocks) {
        patch(this.node, this.drawn, blocks, this.nSettled);
    }

    // Once at the end, since a late line can define an early link.
    async drawWhole(text) {
        this.tail = await parseBlocks(text);
        this.nSettled = this.tailStart = 0;
        this.parsedEnd = text.length;
        this.drawBlocks(this.tail);
        return text.length;
    }

    async drawTail(text) {
        const source = text.slice(this.tailStart);
        const opening = /^```.*\n/.exec(source)?.[0];
        const code = source.slice(opening?.length);
        const staysCode = opening && this.tail[0]?.[0] === 'pre' &&
                          this.parsedEnd >= this.tailStart + opening.length &&
                          !code.includes('```');
        if (staysCode) {
            this.tail = [['pre', this.tail[0][1], code]];
            this.drawBlocks(this.tail);
        } else {
            await this.parseTail(source);
        }
        this.parsedEnd = text.length;
        return staysCode ? 0 : source.length;
    }

    // A boundary is real if the two sides give, on their own, what they give together.
    async parseTail(source) {
        const cut = lastBoundary(source), boundary = this.tailStart + cut;
        const sides = cut && boundary !== this.refusedBoundary ?
                          [source.slice(0, cut), source.slice(cut)] :
                          [];
        const [whole, before, after] = await Promise.all([source, ...sides].map(parseBlocks));
        this.drawBlocks(whole);
        this.tail = whole;
        if (!before) return;
        if (same(whole, before.concat(after))) {
            this.nSettled += before.length;
            this.tailStart = boundary;
            this.tail = after;
        } else {
            this.refusedBoundary = boundary;
        }
    }
}
