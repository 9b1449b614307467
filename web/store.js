// The chats. Memory is what the page shows; IndexedDB follows it when it can, and a channel tells
// other tabs to look. Attachments lie apart, so that saving a growing reply does not rewrite them.
import {filesOf, merge} from './chat.js';

const DATABASE = 'sankan', VERSION = 1;

export const chats = new Map();
// By an attachment's id: a text, or an image's data URL. Those of chats that have been opened.
export const fileData = new Map();
// The chats that the browser has refused to keep, with its reason.
export const unsaved = new Map();
// Sends 'change'.
export const storeEvents = new EventTarget();

const channel = new BroadcastChannel(DATABASE);
let connection = null;

const changed = () => storeEvents.dispatchEvent(new Event('change'));
const keysOfFiles = id => IDBKeyRange.bound([id], [id, []]);

function result(request) {
    return new Promise((resolve, reject) => {
        request.onsuccess = () => resolve(request.result);
        request.onerror = () => reject(request.error);
    });
}

async function connect() {
    const request = indexedDB.open(DATABASE, VERSION);
    request.onupgradeneeded = () => {
        request.result.createObjectStore('chats', {keyPath: 'id'});
        request.result.createObjectStore('files'); // by [chat id, attachment id]
    };
    const database = await result(request);
    database.onclose = database.onversionchange = () => {
        database.close();
        connection = null;
    };
    return database;
}

// Gives the result of work(chats, files), once all of it has been committed.
async function transact(mode, work) {
    if (!connection) connection = connect();
    const database = await connection.catch(error => {
        connection = null;
        throw error;
    });
    const transaction = database.transaction(['chats', 'files'], mode);
    const committed = new Promise((resolve, reject) => {
        transaction.oncomplete = resolve;
        transaction.onabort = () => reject(transaction.error);
    });
    const working = work(transaction.objectStore('chats'), transaction.objectStore('files'));
    return (await Promise.all([working, committed]))[0];
}

// The one object that stands for this chat, brought up to date.
function adopt(chat) {
    const known = chats.get(chat.id);
    chats.set(chat.id, known && known !== chat ? merge(known, chat) : chat);
    return chats.get(chat.id);
}

export async function loadChats() {
    for (const chat of await transact('readonly', store => result(store.getAll()))) adopt(chat);
}

// Says whether there are more of them in memory now.
export async function loadFiles(chat) {
    const missing = filesOf(chat).filter(({id}) => !fileData.has(id));
    if (!missing.length) return false;
    await transact('readonly', async (_, files) => {
        for (const {id} of missing) {
            const data = await result(files.get([chat.id, id]));
            if (data !== undefined) fileData.set(id, data);
        }
    });
    return missing.some(({id}) => fileData.has(id));
}

// Reading and writing in one transaction keeps what another tab has added.
async function write(chat) {
    try {
        await transact('readwrite', async (store, files) => {
            const stored = await result(store.get(chat.id));
            const keys = await result(files.getAllKeys(keysOfFiles(chat.id)));
            if (!chats.has(chat.id)) return;
            const kept = new Set(keys.map(([, id]) => id));
            for (const {id} of filesOf(chat))
                if (!kept.has(id) && fileData.has(id)) files.put(fileData.get(id), [chat.id, id]);
            store.put(stored ? merge(chat, stored) : chat);
        });
        unsaved.delete(chat.id);
        channel.postMessage(chat.id);
    } catch (error) {
        if (chats.has(chat.id)) unsaved.set(chat.id, error?.name);
    }
}

// Also tries again those that were refused. It never fails: see `unsaved`.
export async function save(...some) {
    const ids = new Set([...some.map(chat => adopt(chat).id), ...unsaved.keys()]);
    changed();
    await Promise.all([...ids].map(id => write(chats.get(id))));
    changed();
}

export async function remove(chat) {
    chats.delete(chat.id);
    unsaved.delete(chat.id);
    changed();
    await transact('readwrite', (store, files) => {
        store.delete(chat.id);
        files.delete(keysOfFiles(chat.id));
    });
    channel.postMessage(chat.id);
    await save();
}

// A chat that is deleted elsewhere leaves the list. If it is open here it stays on screen, and
// going on with it stores it again.
channel.onmessage = async ({data: id}) => {
    const stored = await transact('readonly', store => result(store.get(id)));
    if (stored)
        adopt(stored);
    else if (!unsaved.has(id))
        chats.delete(id);
    changed();
};
