// The list of chats, with search. On a narrow screen it is a drawer over the page.
import {byId, element, setChildren, setText} from './dom.js';
import {announce} from './notices.js';
import {replies} from './reply.js';
import {chats} from './store.js';

const DAY_MS = 86_400_000;
const EXCERPT_BEFORE = 12, EXCERPT_AFTER = 60; // characters
const PERIODS = [['Today', 0], ['Yesterday', 1], ['Last 7 days', 7], ['Earlier', Infinity]];
const narrow = matchMedia('(max-width: 800px)');
const search = byId('search');
const headings = PERIODS.map(([name]) => element('h2', {}, name));
const nothing = element('p');
const links = new WeakMap();
let currentChat = null;

function showSidebar(open) {
    document.body.classList.toggle('with-sidebar', open);
    byId('show-chats').ariaExpanded = open;
    document.querySelector('main').inert = open && narrow.matches;
}

// Says whether it was open.
export function closeDrawer() {
    const open = document.querySelector('main').inert;
    if (!open) return false;
    showSidebar(false);
    byId('show-chats').focus();
    return true;
}

export function focusSearch() {
    showSidebar(true);
    search.select();
    search.focus();
}

const patternOf = word => new RegExp(word.replace(/[$()*+.?[\\\]^{|}]/g, '\\$&'), 'i');

// If the chat has every word, the nodes that show where; otherwise null.
function find(chat, words) {
    if (!words.length) return [];
    const texts = chat.messages.flatMap(({text, files = []}) => [text, ...files.map(f => f.name)]);
    if (!words.every(word => word.test(chat.title) || texts.some(text => word.test(text))))
        return null;
    const found = words[0].exec(texts.find(text => words[0].test(text)) ?? '');
    if (!found) return [];
    const {0: match, index, input} = found, end = index + match.length;
    const start = Math.max(0, index - EXCERPT_BEFORE);
    return [
        (start ? '…' : '') + input.slice(start, index),
        element('mark', {}, match),
        input.slice(end, end + EXCERPT_AFTER),
    ];
}

function linkTo(chat, excerpt) {
    if (!links.has(chat)) {
        const href = `#${encodeURIComponent(chat.id)}`;
        links.set(chat, element('a', {href}, element('bdi'), element('small')));
        links.get(chat).addEventListener('click', closeDrawer);
    }
    const link = links.get(chat);
    setText(link.firstChild, chat.title);
    link.lastChild.replaceChildren(...excerpt);
    link.ariaCurrent = chat.id === currentChat.id ? 'page' : null;
    link.classList.toggle('replying', replies.has(chat.id));
    return link;
}

// Gives the number of chats that are listed.
export function showChats(current) {
    currentChat = current;
    const words = search.value.split(/\s+/).filter(Boolean).map(patternOf);
    const midnight = new Date().setHours(0, 0, 0, 0), nodes = new Set();
    let n = 0;
    for (const chat of [...chats.values()].sort((a, b) => b.updated - a.updated)) {
        const excerpt = find(chat, words);
        if (!excerpt) continue;
        nodes.add(
            headings[PERIODS.findIndex(([, days]) => chat.updated >= midnight - days * DAY_MS)]);
        nodes.add(linkTo(chat, excerpt));
        n++;
    }
    setText(nothing, words.length ? 'No chat has those words.' : 'Your chats will be listed here.');
    setChildren(byId('chat-list'), n ? [...nodes] : [nothing]);
    byId('export-all').disabled = !chats.size;
    return n;
}

search.oninput = () => {
    const n = showChats(currentChat);
    announce(n === 1 ? '1 chat' : `${n} chats`);
};
byId('show-chats').onclick = () => {
    showSidebar(true);
    byId('hide-chats').focus();
};
byId('hide-chats').onclick = byId('shade').onclick = () => {
    showSidebar(false);
    byId('show-chats').focus();
};
narrow.onchange = () => showSidebar(!narrow.matches);
showSidebar(!narrow.matches);
