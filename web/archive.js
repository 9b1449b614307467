// The export file. An imported one may come from anyone, so only what is checked is taken from it.
import {filesOf, newId} from './chat.js';
import {element} from './dom.js';
import {readText} from './files.js';
import {notify} from './notices.js';
import {chats as knownChats, fileData, loadFiles, save} from './store.js';

const FORMAT = 'sankan-chats', VERSION = 1;
const STATES = ['unfinished', 'done', 'stopped', 'cut', 'failed'];
const STATS = ['prompt', 'cached', 'tokens', 'speed', 'promptSpeed', 'reasoningSeconds'];
const IMAGE_URL = /^data:image\/(png|jpeg|webp);base64,/;

function download(json, name) {
    const href = URL.createObjectURL(new Blob([json], {type: 'application/json'}));
    element('a', {href, download: name}).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export async function exportChats(chats, name) {
    // An export is the remedy for broken storage, so it goes on with what is in memory.
    await Promise.allSettled(chats.map(loadFiles));
    const files = chats.flatMap(filesOf).map(({id}) => [id, fileData.get(id)]);
    const nLost = files.filter(([, data]) => data === undefined).length;
    if (nLost) notify('export', `The export lacks attachments that could not be read: ${nLost}.`);
    const archive = {format: FORMAT, version: VERSION, chats, files: Object.fromEntries(files)};
    try {
        download(JSON.stringify(archive, null, 1), `${name}.json`);
    } catch {
        // Browsers limit a string, Chromium to 512 MiB.
        notify('export', 'The export is too large for one file. Export the chats one at a time.');
    }
}

function check(sound, what) {
    if (!sound) throw new Error(`it is damaged: ${what} is missing or wrong`);
}

const TYPES = {
    list: Array.isArray,
    object: value => typeof value === 'object' && value !== null,
    string: value => typeof value === 'string',
    // 1e999 is read as Infinity, which the next export could not spell.
    number: Number.isFinite,
    // A chat's goes into its address.
    id: value => typeof value === 'string' && value !== '' && value.isWellFormed(),
};

function take(holder, key, type) {
    check(TYPES[type](holder?.[key]), `"${key}"`);
    return holder[key];
}

function takeOneOf(holder, key, choices) {
    check(choices.includes(holder?.[key]), `"${key}"`);
    return holder[key];
}

function readFile(file) {
    const kind = takeOneOf(file, 'kind', ['image', 'text']);
    return {id: take(file, 'id', 'id'), kind, name: take(file, 'name', 'string')};
}

function readMessage(message, earlierIds) {
    const id = take(message, 'id', 'id'), {parent} = message;
    check(!earlierIds.has(id), '"id"');
    check(parent === null || earlierIds.has(parent), '"parent"');
    earlierIds.add(id);
    const role = takeOneOf(message, 'role', ['user', 'assistant']);
    const text = take(message, 'text', 'string'), updated = take(message, 'updated', 'number');
    const shared = {id, parent, role, text, updated};
    if (role === 'user') return {...shared, files: take(message, 'files', 'list').map(readFile)};
    const given = STATS.filter(key => Number.isFinite(message.stats?.[key]));
    return {
        ...shared,
        reasoning: take(message, 'reasoning', 'string'),
        state: takeOneOf(message, 'state', STATES),
        error: take(message, 'error', 'string'),
        model: take(message, 'model', 'string'),
        stats: Object.fromEntries(given.map(key => [key, message.stats[key]])),
    };
}

function readChat(chat) {
    const ids = new Set();
    const messages = take(chat, 'messages', 'list').map(message => readMessage(message, ids));
    check(ids.has(chat.leaf), '"leaf"');
    return {
        id: take(chat, 'id', 'id'),
        title: take(chat, 'title', 'string'),
        updated: take(chat, 'updated', 'number'),
        ...('renamed' in chat && {renamed: take(chat, 'renamed', 'number')}),
        leaf: chat.leaf,
        messages,
    };
}

// Attachments are found by their id alone, and two files may each have numbered theirs from 1.
function renameTaken(chats, data) {
    const owners = new Map();
    for (const chat of knownChats.values())
        for (const {id} of filesOf(chat)) owners.set(id, chat.id);
    for (const chat of chats)
        for (const file of filesOf(chat)) {
            if ((owners.get(file.id) ?? chat.id) === chat.id) continue;
            const id = newId();
            if (data.has(file.id)) data.set(id, data.get(file.id));
            file.id = id;
        }
}

// Adds all of the file's chats or none, and gives their number. Known chats are merged.
export async function importChats(file) {
    const archive = await readText(file).then(JSON.parse).catch(() => {
        throw new Error('it is not JSON, or is cut short');
    });
    if (archive?.format !== FORMAT) throw new Error('it is not an export of this page');
    if (take(archive, 'version', 'number') > VERSION)
        throw new Error(`it has version ${archive.version}, which needs a newer sankan`);
    const chats = take(archive, 'chats', 'list').map(readChat);
    const data = new Map(Object.entries(take(archive, 'files', 'object')));
    renameTaken(chats, data);
    const files = chats.flatMap(filesOf).filter(({id}) => data.has(id));
    for (const {id, kind, name} of files)
        check(
            typeof data.get(id) === 'string' && (kind === 'text' || IMAGE_URL.test(data.get(id))),
            `the attachment "${name}"`);
    for (const {id} of files)
        if (!fileData.has(id)) fileData.set(id, data.get(id));
    await save(...chats);
    return chats.length;
}
