// Which chat is open, what the buttons do, and starting up. docs/page.md describes the modules.
import {fetchProps} from './api.js';
import {exportChats, importChats} from './archive.js';
import {addMessage, newChat, pathTo, showBranch} from './chat.js';
import * as composer from './composer.js';
import {ask, byId, decorate, oncePerFrame, setText} from './dom.js';
import {isComposing, isTouchScreen} from './editor.js';
import {announce, dismiss, notify} from './notices.js';
import {replies, Reply} from './reply.js';
import {openSettings, settingsEvents, showDefaults} from './settings.js';
import {closeDrawer, focusSearch, showChats} from './sidebar.js';
import * as store from './store.js';
import {follow, showThread, viewOf} from './thread.js';

const PROGRESS_MS = 250, RECONNECT_MS = 5000;
const NO_STORAGE = 'This browser does not let the page store anything.';
const FULL_STORAGE = 'The browser has no room for more. Deleting old chats makes some.';
let chat = newChat();
let contextSize = 0;
let reconnecting = 0;

const currentReply = () => replies.get(chat.id);
const shownMessages = () => pathTo(chat, chat.leaf);
const exportAll = () => exportChats([...store.chats.values()], 'sankan-chats');

function focusDraft() {
    if (!isTouchScreen()) byId('draft').focus();
}

function showContext() {
    const stats = shownMessages().findLast(message => message.stats?.prompt)?.stats;
    composer.showContext(stats && stats.prompt + (stats.tokens ?? 0), contextSize);
}

function showAll() {
    setText(byId('title'), chat.title || 'New chat');
    document.title = chat.title ? `${chat.title} · sankan` : 'sankan';
    byId('chat-actions').hidden = !chat.messages.length;
    showThread(chat, currentReply(), actions);
    showChats(chat);
    composer.showReplying(Boolean(currentReply()));
    showContext();
    // The chat may have just been opened, or another tab may have added to it.
    store.loadFiles(chat).then(more => more && showAll(), () => {});
}

// All that a token changes.
const showReply = oncePerFrame(() => {
    const reply = currentReply();
    if (!reply) return;
    viewOf(reply.message)?.update(reply);
    showContext();
});

// A second notice, after it has been dismissed, comes only with a new refusal.
let nUnsaved = 0;
function showStorage() {
    const [reason] = store.unsaved.values();
    const cause = reason === 'QuotaExceededError' ? FULL_STORAGE : NO_STORAGE;
    if (store.unsaved.size > nUnsaved)
        notify(
            'storage', `${cause} Export what is not saved before you close this tab.`,
            {label: 'Export', action: exportAll});
    nUnsaved = store.unsaved.size;
    dismiss(nUnsaved ? 'load' : 'storage');
}

// The server may have been started again since, with another model.
async function connect() {
    clearTimeout(reconnecting);
    try {
        const props = await fetchProps();
        contextSize = props.default_generation_settings.n_ctx;
        setText(byId('model'), props.model_alias);
        showDefaults(props.default_generation_settings.params);
        composer.showAbilities(props);
        dismiss('server');
        showAll();
    } catch (error) {
        const needsKey = error.status === 401;
        notify(
            'server', error.message,
            needsKey && {label: 'Enter key', action: () => openSettings('key')});
        clearTimeout(reconnecting);
        if (!needsKey) reconnecting = setTimeout(connect, RECONNECT_MS);
    }
}

// `begun` is a reply to go on from.
async function answer(questionId, begun) {
    const text = begun?.text ?? '', reasoning = begun?.reasoning ?? '';
    const reasoningSeconds = begun?.stats.reasoningSeconds;
    const members = {role: 'assistant', state: 'unfinished', error: '', model: ''};
    const message =
        addMessage(chat, questionId, {...members, text, reasoning, stats: {reasoningSeconds}});
    const reply = new Reply(chat, message), ticking = setInterval(showReply, PROGRESS_MS);
    announce('Replying');
    focusDraft();
    follow();
    const error = await reply.run(showReply);
    clearInterval(ticking);
    if (error) connect();
    if (reply.chat !== chat) return;
    await viewOf(message)?.body.show(message.text, false);
    const words = viewOf(message)?.body.node.innerText;
    announce(error?.message ?? (message.state === 'stopped' ? 'Stopped' : words || 'Done'));
}

const stopReply = () => currentReply()?.stop();

// A chat has one reply under way at a time. While that ends, the user may move on, or click again.
async function inPlaceOfReply(start) {
    const asked = chat;
    await stopReply();
    if (chat === asked && !currentReply()) start();
}

function send(parent, {text, files}) {
    const isFirst = !chat.messages.length;
    const question = addMessage(chat, parent, {role: 'user', text, files});
    if (isFirst) {
        history.replaceState(null, '', `#${chat.id}`);
        composer.showDraft(chat.id);
    }
    answer(question.id);
}

const actions = {
    resend: (message, changes) => inPlaceOfReply(() => send(message.parent, changes)),
    regenerate: message => inPlaceOfReply(() => answer(message.parent)),
    goOn: message => inPlaceOfReply(() => answer(message.parent, message)),
    answerNow() {
        currentReply().answerNow().catch(error => notify('server', error.message));
        focusDraft();
    },
    showVersion(message, buttonName) {
        showBranch(chat, message.id);
        follow(false);
        store.save(chat);
        viewOf(message).versions[buttonName].focus();
    },
};

function openChat() {
    // The browser's Back works behind a dialog, whose question was about the chat that is left.
    for (const id of ['rename-dialog', 'delete-dialog']) byId(id).close();
    const linked =
        [...store.chats.values()].find(({id}) => `#${encodeURIComponent(id)}` === location.hash);
    chat = linked ?? newChat();
    composer.showDraft(linked?.id ?? '');
    showAll();
    follow();
}

function startChat() {
    closeDrawer();
    if (location.hash) history.pushState(null, '', location.pathname + location.search);
    openChat();
    focusDraft();
}

function rename() {
    const dialog = byId('rename-dialog');
    dialog.querySelector('input').value = chat.title;
    ask(dialog, ({name}) => {
        const renamed = Math.max(Date.now(), (chat.renamed ?? 0) + 1);
        store.save(Object.assign(chat, {title: name.value.trim() || chat.title, renamed}));
    });
    dialog.querySelector('input').select();
}

function deleteChat() {
    currentReply()?.discard();
    store.remove(chat).catch(() => notify('delete', `${NO_STORAGE} The chat may come back.`));
    startChat();
}

async function importFile(picker) {
    const [file] = picker.files;
    try {
        const n = await importChats(file);
        notify('import', `Imported ${n} ${n === 1 ? 'chat' : 'chats'}.`);
    } catch (error) {
        notify('import', `"${file.name}" was not imported: ${error.message}.`);
    }
    picker.value = '';
    closeDrawer();
}

function onKey(event) {
    if (isComposing(event) || document.querySelector('dialog[open]')) return;
    const key = event.key.toLowerCase(), command = event.ctrlKey || event.metaKey;
    if (key === 'escape' && !closeDrawer() && event.target !== byId('search')) stopReply();
    const act = command && (event.shiftKey ? key === 'o' && startChat : key === 'k' && focusSearch);
    if (!act) return;
    event.preventDefault();
    act();
}

decorate();
composer.startComposer({
    send: draft => send(chat.leaf, draft),
    stop: stopReply,
    editLast: () => viewOf(shownMessages().findLast(({role}) => role === 'user'))?.edit(),
});
byId('new-chat').onclick = startChat;
byId('rename').onclick = rename;
byId('delete').onclick = () => ask(byId('delete-dialog'), deleteChat);
byId('export').onclick = () => exportChats([chat], chat.title);
byId('export-all').onclick = exportAll;
byId('import').onclick = () => byId('import-picker').click();
byId('import-picker').onchange = ({target}) => importFile(target);
byId('open-settings').onclick = () => openSettings();
document.addEventListener('keydown', onKey);
document.addEventListener('visibilitychange', () => {
    for (const reply of replies.values()) reply.save();
    if (!document.hidden) connect();
});
addEventListener('beforeunload', event => {
    if (replies.size || store.unsaved.size || composer.hasUnsentFiles()) event.preventDefault();
});
addEventListener('hashchange', openChat);
settingsEvents.addEventListener('change', connect);
store.storeEvents.addEventListener('change', () => {
    showAll();
    showStorage();
});

composer.showDraft(location.hash.slice(1));
byId('welcome').hidden = Boolean(location.hash);
focusDraft();
connect();
store.loadChats()
    .catch(() => notify('load', `${NO_STORAGE} Chats last as long as this tab.`))
    .then(() => chat.messages.length || openChat());
