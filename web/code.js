// A code block that can grow to thousands of lines. Each line is an element, in groups that the
// browser lays out apart. A worker colours them, so no code can hold up the page.
import {element, sleep} from './dom.js';
import {copyButton} from './notices.js';

const GROUP_LINES = 64;
// Colouring starts from the top each time, so it rests for a multiple of the time that it took.
const REST_FACTOR = 8;
const PATIENCE_MS = 10_000;

const WORKER_PATH = 'page/highlighter.js';
const workerUrl =
    globalThis.trustedTypes?.createPolicy('highlighter', {createScriptURL: () => WORKER_PATH})
        .createScriptURL('') ??
    WORKER_PATH;
let worker = null;
let turn = Promise.resolve();

// See highlighter.js. A job that takes too long gives null.
function runJob(job) {
    if (!worker) worker = new Worker(workerUrl, {type: 'module'});
    return new Promise(resolve => {
        const timer = setTimeout(() => {
            worker.terminate();
            worker = null;
            resolve(null);
        }, PATIENCE_MS);
        worker.onmessage = ({data}) => {
            clearTimeout(timer);
            resolve(data);
        };
        worker.postMessage(job);
    });
}

function highlight(job) {
    turn = turn.then(() => runJob(job));
    return turn;
}

const drawPiece = ([className, text]) => className ? element('span', {className}, text) : text;

export class CodeBlock {
    constructor(language = '') {
        this.language = language;
        this.text = '';
        this.lines = [];
        this.elements = [];
        this.nColoured = 0; // lines
        this.colouring = false;
        this.code = element('code');
        const copy = copyButton('Copy code', () => this.text.replace(/\n$/, ''));
        this.node = element(
            'div', {className: 'code'},
            element('div', {className: 'row'}, element('bdi', {}, language), copy),
            element('pre', {}, this.code));
    }

    setText(text) {
        if (text === this.text) return;
        const lines = text.replace(/\n$/, '').split('\n');
        let nKept = 0;
        while (nKept < lines.length && lines[nKept] === this.lines[nKept]) nKept++;
        for (const line of this.elements.splice(nKept)) line.remove();
        for (let i = nKept; i < lines.length; i++) {
            const group = this.code.children[Math.floor(i / GROUP_LINES)] ??
                          this.code.appendChild(element('span'));
            this.elements.push(group.appendChild(element('span', {}, `${lines[i]}\n`)));
        }
        Object.assign(this, {text, lines, nColoured: Math.min(this.nColoured, nKept)});
        if (!this.colouring) this.colour();
    }

    // A line that is still being written would flicker.
    get nWhole() {
        return this.lines.length - (this.text.endsWith('\n') ? 0 : 1);
    }

    async colour() {
        this.colouring = true;
        while (this.language && this.nColoured < this.nWhole) {
            const {language, nColoured: first} = this, lines = this.lines.slice(0, this.nWhole);
            const done = await highlight({language, code: lines.join('\n'), first});
            if (!done) return;
            for (let i = first; i < lines.length; i++) {
                // The text may have changed meanwhile.
                if (i !== this.nColoured || lines[i] !== this.lines[i]) break;
                this.elements[i].replaceChildren(...done.lines[i - first].map(drawPiece), '\n');
                this.nColoured++;
                if ((i + 1) % GROUP_LINES === 0) await sleep(0);
            }
            await sleep(REST_FACTOR * done.ms);
        }
        this.colouring = false;
    }
}
