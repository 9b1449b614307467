// Attachments: reading them, showing them, and putting them into a request.
import {newId} from './chat.js';
import {byId, element, icon, iconButton} from './dom.js';
import {fileData} from './store.js';

const MAX_TEXT_SIZE = 4 << 20;
// Every request carries all of a chat's images, and the server takes 128 MiB.
const MAX_KEPT_SIZE = 2 << 20, MAX_PIXELS = 4 << 20, JPEG_QUALITY = 0.92;
const SERVER_TYPES = ['image/jpeg', 'image/png', 'image/webp'];

function read(file, method) {
    return new Promise((resolve, reject) => {
        const reader = new FileReader();
        reader.onload = () => resolve(reader.result);
        reader.onerror = () => reject(new Error('it is a folder, or cannot be read'));
        reader[method](file);
    });
}

// FileReader heeds and drops a byte-order mark.
export const readText = file => read(file, 'readAsText');

async function readTextFile(file) {
    if (file.size > MAX_TEXT_SIZE) throw new Error('it is over the 4 MiB that a text may have');
    const text = await readText(file);
    if (text.includes('\0') || text.startsWith('%PDF-'))
        throw new Error('it is neither plain text nor an image');
    if (text.includes('\ufffd'))
        throw new Error('it has bytes that are not UTF-8; save it as that');
    return text.replace(/\r\n?/g, '\n');
}

// A file goes as it is if it can. One that is large, or of a type that only the browser reads, is
// drawn again.
async function readImage(file) {
    const bitmap = await createImageBitmap(file).catch(() => {
        throw new Error('it is damaged, or of a type that this browser cannot read');
    });
    if (SERVER_TYPES.includes(file.type) && file.size <= MAX_KEPT_SIZE)
        return read(file, 'readAsDataURL');
    const scale = Math.min(1, Math.sqrt(MAX_PIXELS / (bitmap.width * bitmap.height)));
    const [width, height] = [bitmap.width, bitmap.height].map(side => Math.ceil(side * scale));
    const canvas = element('canvas', {width, height}), context = canvas.getContext('2d');
    Object.assign(context, {fillStyle: 'white', imageSmoothingQuality: 'high'});
    context.fillRect(0, 0, width, height);
    context.drawImage(bitmap, 0, 0, width, height);
    return canvas.toDataURL('image/jpeg', JPEG_QUALITY);
}

// Gives [{id, kind, name}, data].
export async function readAttachment(file, modelSees) {
    const kind = /^image\/(?!svg)/.test(file.type) ? 'image' : 'text';
    if (kind === 'image' && !modelSees) throw new Error('this model does not see images');
    const data = await (kind === 'image' ? readImage : readTextFile)(file);
    return [{id: newId(), kind, name: file.name}, data];
}

function preview({kind, name}, data) {
    const body =
        kind === 'image' ? element('img', {src: data, alt: name}) : element('pre', {}, data);
    byId('preview-title').textContent = name;
    byId('preview-body').replaceChildren(body);
    byId('preview').showModal();
}

function chipFor(file, remove) {
    const {id, kind, name} = file, data = fileData.get(id);
    const disabled = data === undefined, pictured = kind === 'image' && !disabled;
    const face = pictured ? [element('img', {src: data, alt: name})] :
                            [icon('file'), element('bdi', {}, name)];
    const onclick = () => preview(file, data);
    const button = element('button', {type: 'button', title: name, disabled, onclick}, ...face);
    const chip = element('li', {className: pictured ? 'picture' : ''}, button);
    if (!remove) return chip;
    chip.append(iconButton('close', `Remove ${name}`, () => {
        chip.remove();
        remove(file);
    }));
    return chip;
}

// Fills a list with buttons that open the files. With `remove`, each can also be taken out.
export function showFiles(list, files, remove) {
    list.replaceChildren(...files.map(file => chipFor(file, remove)));
}

function quote(name, text) {
    const longest = (text.match(/`{3,}/g) ?? []).reduce((n, run) => Math.max(n, run.length), 2);
    const fence = '`'.repeat(longest + 1);
    return `File ${JSON.stringify(name)}:\n${fence}\n${text.replace(/\n$/, '')}\n${fence}\n\n`;
}

// Files come before the words, so that an edited question finds them in the server's cache.
export function contentOf(message) {
    const parts = message.files.map(({id, kind, name}) => {
        const data = fileData.get(id);
        if (data === undefined)
            throw new Error(`The browser has lost "${name}". Edit its message, and remove it.`);
        return kind === 'image' ? {type: 'image_url', image_url: {url: data}} :
                                  {type: 'text', text: quote(name, data)};
    });
    return [...parts, {type: 'text', text: message.text}];
}
