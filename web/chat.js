// A chat is a tree of messages, which only grows: editing or regenerating adds a sibling, and
// `leaf` picks the branch that is shown. So two copies of a chat can always be merged without loss.
// docs/page.md lists the members, which are stored and exported as they are.

const TITLE_LENGTH = 80;

// crypto.randomUUID is missing over plain HTTP.
export function newId() {
    return Array.from(crypto.getRandomValues(new Uint32Array(3)), n => n.toString(36)).join('');
}

export const newChat = () => ({id: newId(), title: '', updated: 0, leaf: null, messages: []});

// Always later than before, even if the clock is not.
export function touch(thing) {
    thing.updated = Math.max(Date.now(), thing.updated + 1);
}

export function addMessage(chat, parent, members) {
    const message = {id: newId(), parent, text: '', updated: 0, ...members};
    chat.messages.push(message);
    chat.leaf = message.id;
    if (chat.messages.length === 1) {
        const words = message.text.trim().split('\n')[0] || message.files[0].name;
        chat.title = [...words.slice(0, 2 * TITLE_LENGTH)].slice(0, TITLE_LENGTH).join('');
    }
    touch(message);
    touch(chat);
    return message;
}

// From the first message to the one with that id.
export function pathTo(chat, id) {
    const path = [];
    for (const message of chat.messages.toReversed()) {
        if (message.id !== id) continue;
        path.push(message);
        id = message.parent;
    }
    return path.reverse();
}

// Shows the message, and the newest of what follows it.
export function showBranch(chat, id) {
    const below = new Set([id]);
    for (const message of chat.messages)
        if (below.has(message.parent)) below.add(message.id);
    chat.leaf = [...below].at(-1);
}

// A message and its siblings, less the broken-off replies that a later one holds in full.
export function versionsOf(chat, message) {
    const siblings = chat.messages.filter(other => other.parent === message.parent);
    const holds = (later, reply) =>
        later.text.startsWith(reply.text) && later.reasoning?.startsWith(reply.reasoning);
    const isOutgrown = (reply, i) => reply.role === 'assistant' && reply.state !== 'done' &&
                                     siblings.slice(i + 1).some(later => holds(later, reply)) &&
                                     !chat.messages.some(other => other.parent === reply.id);
    return siblings.filter((other, i) => other === message || !isOutgrown(other, i));
}

// Takes into `chat` whatever is newer in `other`. Parents stay ahead of their children.
export function merge(chat, other) {
    const own = new Map(chat.messages.map(message => [message.id, message]));
    for (const message of other.messages) {
        const known = own.get(message.id);
        if (!known)
            chat.messages.push(message);
        else if (message.updated > known.updated)
            Object.assign(known, message);
    }
    if (other.updated > chat.updated) {
        chat.updated = other.updated;
        // A reader stays on their branch, and follows it as it grows.
        if (pathTo(chat, other.leaf).some(({id}) => id === chat.leaf)) chat.leaf = other.leaf;
    }
    if ((other.renamed ?? 0) > (chat.renamed ?? 0))
        Object.assign(chat, {title: other.title, renamed: other.renamed});
    return chat;
}

export const filesOf = chat => chat.messages.flatMap(message => message.files ?? []);
