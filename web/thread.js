// The messages on screen, and following their end until the reader scrolls away from it.
import {pathTo, versionsOf} from './chat.js';
import {byId, setChildren} from './dom.js';
import {AnswerView, QuestionView} from './message.js';

const VIEWS = {
    user: QuestionView,
    assistant: AnswerView
};
const NEAR_END = 24; // pixels
const scroller = byId('scroller'), thread = byId('thread'), toEnd = byId('to-end');
let views = new Map();
let following = true, lastTop = 0;

export const viewOf = message => views.get(message);

export function showThread(chat, reply, actions) {
    const viewFor = message => viewOf(message) ?? new VIEWS[message.role](message, actions);
    views = new Map(pathTo(chat, chat.leaf).map(message => [message, viewFor(message)]));
    for (const [message, view] of views) {
        view.versions.show(versionsOf(chat, message));
        view.update(reply?.message === message ? reply : null);
    }
    setChildren(thread, [...views.values()].map(view => view.node));
    byId('welcome').hidden = views.size > 0;
}

const distanceToEnd = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;

function keepPlace() {
    if (following) scroller.scrollTop = scroller.scrollHeight;
    lastTop = scroller.scrollTop;
    toEnd.hidden = following || distanceToEnd() <= NEAR_END;
}

export function follow(on = true) {
    following = on;
    keepPlace();
}

// Only the reader moves the view up while leaving the end behind.
scroller.addEventListener('scroll', () => {
    const top = scroller.scrollTop, distance = distanceToEnd();
    if (top < lastTop && distance > 1) following = false;
    if (top > lastTop && distance <= NEAR_END) following = true;
    lastTop = top;
    toEnd.hidden = following || distance <= NEAR_END;
});

// A wheel scrolls smoothly, and a fast reply would pull the view back before it had moved.
scroller.addEventListener('wheel', ({deltaY}) => {
    if (deltaY < 0 && scroller.scrollTop > 0) following = false;
}, {passive: true});

// Unfolding the reasoning of a finished reply should show its start.
thread.addEventListener('click', ({target}) => {
    if (target.closest('.reasoning:not(.active) summary')) following = false;
});

toEnd.onclick = () => {
    follow();
    scroller.focus();
};

const observer = new ResizeObserver(keepPlace);
observer.observe(thread);
observer.observe(scroller);
