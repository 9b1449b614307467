// From the server's trees to elements. Only the kinds named here exist, and their details are never
// taken for attributes.
import {CodeBlock} from './code.js';
import {element} from './dom.js';
import {formula} from './maths.js';

const SAFE_SCHEMES = ['http:', 'https:', 'mailto:'];
const PLAIN_TAGS = ['blockquote', 'code', 'del', 'em', 'hr', 'strong', 'tbody', 'thead', 'tr'];

function link(url, className) {
    const address = URL.canParse(url) && new URL(url);
    if (!SAFE_SCHEMES.includes(address.protocol)) return element('span', {className});
    const {href} = address;
    return element('a', {className, href, title: href, target: '_blank', rel: 'noreferrer'});
}

function listItem({checked}) {
    if (checked === undefined) return element('li');
    const ariaLabel = checked ? 'Done' : 'To do';
    const box = element('input', {type: 'checkbox', checked, disabled: true, ariaLabel});
    return element('li', {className: 'task'}, box);
}

// Each gives {node}, with `inner` if the children go deeper, or `setText` if they are only text.
const MAKERS = {
    ...Object.fromEntries(PLAIN_TAGS.map(tag => [tag, () => ({node: element(tag)})])),
    p: () => ({node: element('p', {dir: 'auto'})}),
    ul: () => ({node: element('ul', {dir: 'auto'})}),
    ol: ({start}) => ({node: element('ol', {dir: 'auto', start})}),
    li: details => ({node: listItem(details)}),
    th: ({align}) => ({node: element('th', {className: align ?? ''})}),
    td: ({align}) => ({node: element('td', {className: align ?? ''})}),
    // Levels 1 and 2 are the page's and the message's.
    heading: ({level}) => ({node: element(`h${Math.min(level + 2, 6)}`, {dir: 'auto'})}),
    link: ({url}) => ({node: link(url, '')}),
    // Loading an image would tell its host what the model put in the address.
    image: ({url}) => ({node: link(url, 'image')}),
    math: details => ({node: formula(details)}),
    pre: ({language}) => new CodeBlock(language),
    table() {
        const inner = element('table');
        return {node: element('div', {className: 'table'}, inner), inner};
    },
};

const shapeOf = tree => typeof tree === 'string' ? '' : tree[0] + JSON.stringify(tree[1]);

function make(tree, shape) {
    if (!shape) return {node: document.createTextNode(''), shape};
    return Object.assign(MAKERS[tree[0]](tree[1]), {shape, children: []});
}

// Appending keeps a selection.
function update(made, tree) {
    const {node} = made;
    if (made.setText)
        made.setText(tree[2] ?? '');
    else if (made.shape)
        patch(made.inner ?? node, made.children, tree.slice(2));
    else if (!tree.startsWith(node.data))
        node.data = tree;
    else if (tree.length > node.length)
        node.appendData(tree.slice(node.length));
}

// Makes the parent's children, from `start` on, show the trees, and touches only what differs.
// `drawn` is this function's record of them, and starts as [].
export function patch(parent, drawn, trees, start = 0) {
    trees.forEach((tree, i) => {
        const old = drawn[start + i], shape = shapeOf(tree);
        if (old?.shape === shape) return update(old, tree);
        const made = drawn[start + i] = make(tree, shape);
        update(made, tree);
        if (old)
            old.node.replaceWith(made.node);
        else
            parent.append(made.node);
    });
    for (const {node} of drawn.splice(start + trees.length)) node.remove();
}
