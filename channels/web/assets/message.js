// Draws one message: its styled text, its file and its buttons.

import { post, request } from "./api.js";
import { html, toast } from "./dom.js";

const TAGS = { bold: "strong", italic: "em", strike: "s", code: "code", quote: "blockquote" };
// No SVG, which can hold scripts.
const PICTURES = new Map([
  ["png", "image/png"], ["jpg", "image/jpeg"], ["jpeg", "image/jpeg"], ["gif", "image/gif"], ["webp", "image/webp"],
]);
// What a click hits so soon after a card came or moved was not what the person aimed at.
const SETTLE_MILLISECONDS = 500;
let settledAt = 0;

export function cardsMoved() {
  settledAt = performance.now() + SETTLE_MILLISECONDS;
  document.body.classList.add("settling");
  setTimeout(() => document.body.classList.toggle("settling", performance.now() < settledAt), SETTLE_MILLISECONDS + 20);
}

function styled(style) {
  if (typeof style === "string") return html(TAGS[style] ?? "span");
  if ("block" in style) return html("pre");
  if (!/^https?:\/\//i.test(style.link)) return html("span");
  return html("a", { href: style.link, title: style.link, target: "_blank", rel: "noopener noreferrer" });
}

function richText(pieces) {
  const open = [html("div", { class: "text" })];
  for (const piece of pieces) {
    if (piece === null) open.pop();
    else if (typeof piece === "string") open.at(-1).append(piece);
    else open.push(open.at(-1).appendChild(styled(piece.open)));
  }
  return open[0];
}

function attachment({ name, size, text }, id) {
  // The type is ours, not the file's, so that its address never opens as a page on this origin.
  const address = async (type) =>
    URL.createObjectURL(new Blob([text ?? await (await request(`files/${id}`)).blob()], { type }));
  const complain = (error) => toast(error.message);
  const download = () => address("application/octet-stream").then((href) => {
    html("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }, complain);
  const pictureType = text === null && PICTURES.get(name.split(".").pop().toLowerCase());
  const picture = pictureType && html("img", { alt: name, load: () => URL.revokeObjectURL(picture.src) });
  if (picture) address(pictureType).then((source) => (picture.src = source), complain);
  const amount = size < 1000 ? `${size} bytes` : `${Math.round(size / 1000).toLocaleString()} kB`;
  return html("div", { class: "file" },
    picture,
    text && html("pre", {}, text),
    html("button", { class: "quiet", click: download }, `Download ${name} (${amount})`));
}

function buttonRow(buttons) {
  const press = async (data) => {
    row.disabled = true;
    try {
      await post("press", { data });
    } catch (error) {
      toast(error.message);
      row.disabled = false;
    }
    dispatchEvent(new Event("pressed"));
  };
  const row = html("fieldset", { class: "buttons", "aria-label": "Decision" }, buttons.map(({ label, data }, index) =>
    html("button", { class: index === 0 ? "primary" : "", click: () => press(data) }, label)));
  return row;
}

export function drawMessage({ author, tone, pieces, buttons, file }, id) {
  const unfinished = tone === "draft" || tone === "status";
  return html("article", {
    class: `message ${author} ${tone} ${buttons.length ? "card" : ""}`,
    "aria-label": author === "person" ? "You" : "Portunus",
    "aria-busy": unfinished,
  },
  richText(pieces),
  file && attachment(file, id),
  buttons.length > 0 && buttonRow(buttons),
  author === "person" && tone === "failure" && html("strong", {}, "Not sent"));
}
