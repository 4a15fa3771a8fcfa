// The chat page: follows the transcript, and sends what is typed.

import { get, pause, post, visible } from "./api.js";
import { arrange, byId, html, toast } from "./dom.js";
import { cardsMoved, drawMessage } from "./message.js";

const [scroller, draft, composer] = ["scroller", "draft", "composer"].map(byId);
let drawn = new Map();
let commands = [];
let typingTimer;
let following = true;
let lastTop = 0;

export function scrollToEnd() {
  following = true;
  scroller.scrollTop = scroller.scrollHeight;
}

// The end stays in view as a picture loads or a phone's keyboard opens, until the person scrolls up.
scroller.addEventListener("scroll", () => {
  const nearEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
  following = nearEnd || (following && scroller.scrollTop >= lastTop);
  lastTop = scroller.scrollTop;
});
const resized = new ResizeObserver(() => following && scrollToEnd());
[scroller, byId("messages")].forEach((part) => resized.observe(part));

function apply({ order, changed, typing }) {
  drawn = new Map(order.map((id) => [id, changed[id] ? drawMessage(changed[id], id) : drawn.get(id)]));
  arrange(byId("messages"), [...drawn.values()]);
  if (Object.values(changed).some(({ buttons, tone }) => buttons.length > 0 || tone === "notice")) cardsMoved();
  byId("welcome").hidden = order.length > 0;
  byId("typing").hidden = !typing || Boolean(scroller.querySelector(".draft, .status"));
  clearTimeout(typingTimer);
  typingTimer = setTimeout(() => (byId("typing").hidden = true), 6000);
  if (following) scrollToEnd();
}

function showConnection(state, words) {
  if (byId("connection").className === state) return;
  if (state === "good") toast("");
  Object.assign(byId("connection"), { className: state, textContent: words });
}

/** Each request is held until something changes. */
export async function follow() {
  let seen = { run: 0, revision: 0 };
  for (;;) {
    try {
      seen = await get(`chat/${seen.run}/${seen.revision}`);
      apply(seen);
      showConnection("good", "Connected");
    } catch {
      showConnection("bad", "Reconnecting");
      seen = { run: 0, revision: 0 };
      await pause(2000);
    }
    await visible();
  }
}

function setDraft(text) {
  draft.value = text;
  draft.focus();
  draftChanged();
}

function draftChanged() {
  draft.rows = Math.min(8, draft.value.split("\n").length);
  const matching = draft.value ? commands.filter(({ name }) => `/${name}`.startsWith(draft.value)) : [];
  byId("commands").replaceChildren(...matching.map(({ name, description }) =>
    html("button", { type: "button", class: "quiet", click: () => setDraft(`/${name} `) },
      html("code", {}, `/${name}`), " ", description)));
}

draft.addEventListener("input", async () => {
  draftChanged();
  if (draft.value !== "/") return;
  commands = await get("commands").catch(() => commands);
  draftChanged();
});

draft.addEventListener("keydown", (event) => {
  if (event.key === "Escape") byId("commands").replaceChildren();
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  composer.requestSubmit();
});

composer.addEventListener("submit", async (event) => {
  event.preventDefault();
  const text = draft.value.trim();
  if (!text) return;
  setDraft("");
  scrollToEnd();
  await post("chat", { text }).catch((error) => {
    toast(error.message);
    setDraft([text, draft.value].join("\n").trim());
  });
});
