// Models write Markdown that md4c does not read: TeX between \( \) or \[ \], and tables with short
// rules or no blank line above. And it would take "$5 to $9" for TeX. So formulas are set aside
// while it parses, and tables are tidied.
import {parseMarkdown} from './api.js';

const either = (patterns, flags) => new RegExp(patterns.map(p => p.source).join('|'), flags);

// A fence may lie in a quote or a list, and lasts to its closing line or to the end of the text.
const OPENING = /^[ \t>]*(?:(?:[-*+]|\d+[.)]) +)?(`{3,}(?=[^`\n]*$)|~{3,})/;
const FENCED = new RegExp(`${OPENING.source}[^]*?(?:\\n[ \\t>]*\\1[\`~]*[ \\t]*$|(?![^]))`, 'gm');

const FORMULA = either(
    [
        /\\\[(?<brackets>(?:\\[^[\]]|[^\\`])+)\\\]/,
        /\$\$(?<dollars>(?:\\[^]|[^\\`$])+)\$\$/,
        /\\\((?<parentheses>(?:\\[^()]|[^\\`\n])+)\\\)/,
        // Pandoc's rule: no space inside the dollars, and no letter or digit after them.
        /\$(?<dollar>(?=\S)(?:\\[^$\n]|[^\\`$\n])+(?<=\S))\$(?!\w)/,
        // Escapes and code are passed over.
        /\\[^]|`[^`\n]+`/,
    ],
    'g');

// The rows are taken along, since one that has only dashes in it looks like another table's rule.
const TABLE =
    /^(?=.*\|)([ \t>]*)([^ \t>\n].*)\n(?=.*\|)(?=.*-)([ \t>]*[|:-][ \t|:-]*)$((?:\n.*\|.*)*)/gm;

// Unicode sets these two characters aside for a program's own use.
const MARK = /\ufdd0(\d+)\ufdd1/g;
const SPACED_MARK = /\n?(\ufdd0(\d+)\ufdd1)\n?/g;

// The text in runs, as {text, start, fenced}.
export function runsOf(text) {
    const runs = [];
    let start = 0;
    for (const {0: code, index} of text.matchAll(FENCED)) {
        runs.push(
            {text: text.slice(start, index), start}, {text: code, start: index, fenced: true});
        start = index + code.length;
    }
    return [...runs, {text: text.slice(start), start}];
}

function tidyTable(_, indent, head, rule, rows) {
    return `${indent}\n${indent}${head}\n${rule.replace(/-+/g, '---')}${rows}`;
}

function setAside(text, formulas) {
    return text.replace(FORMULA, (source, brackets, dollars, parentheses, dollar) => {
        const block = brackets ?? dollars, tex = block ?? parentheses ?? dollar;
        if (!tex) return source;
        return `\ufdd0${formulas.push({tex, source, display: Boolean(block)}) - 1}\ufdd1`;
    });
}

function restore([kind, details, ...nodes], formulas, inCell) {
    const asWritten = text => text.replace(MARK, (_, i) => formulas[i]?.source ?? '');
    if (details.url) details.url = asWritten(details.url);
    if (kind === 'pre' || kind === 'code') return [kind, details, ...nodes.map(asWritten)];
    if (kind === 'td' || kind === 'th') inCell = true;
    const restored = nodes.flatMap(node => {
        if (typeof node !== 'string') return [restore(node, formulas, inCell)];
        // A cell has no other way to spell a line break.
        const text = inCell ? node.replace(/<br ?\/?>/gi, '\n') : node;
        // A displayed formula makes its own.
        const trim = (spaced, mark, i) => formulas[i]?.display ? mark : spaced;
        const toNode = (piece, i) => i % 2 ? formulas[piece] && ['math', formulas[piece]] : piece;
        return text.replace(SPACED_MARK, trim).split(MARK).map(toNode).filter(Boolean);
    });
    return [kind, details].concat(restored);
}

// A text's blocks. One that is too tangled for the server is a plain paragraph.
export async function parseBlocks(text) {
    const formulas = [];
    const prepare = run =>
        run.fenced ? run.text : setAside(run.text, formulas).replace(TABLE, tidyTable);
    const tree = await parseMarkdown(runsOf(text).map(prepare).join(''));
    return tree ? restore(tree, formulas).slice(2) : [['p', {}, text]];
}
