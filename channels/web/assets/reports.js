// The pages that list things: approvals, audit, health and skills.

import { empty, html, muted, table, tiles } from "./dom.js";
import { cardsMoved, drawMessage } from "./message.js";

const MOODS = {
  good: ["connected", "available", "allowed", "approved", "approved_always", "paired", "admitted"],
  bad: ["failed", "stopped", "denied", "not_an_owner"],
  wary: ["connecting", "retrying", "asked", "unavailable"],
};

function badge(state) {
  const mood = Object.keys(MOODS).find((name) => MOODS[name].includes(state)) ?? "";
  return html("span", { class: `badge ${mood}` }, state.replaceAll("_", " "));
}

let drawnCards = new Map();

/** A card is drawn once, so that a refresh disturbs nobody who is reading it. */
export function approvals(waiting) {
  const before = drawnCards;
  drawnCards = new Map(waiting.map(({ chat, card }) => {
    const key = card.buttons[0]?.data;
    return [key, before.get(key) ?? html("section", {}, html("h2", {}, chat), drawMessage(card))];
  }));
  if (String([...before.keys()]) !== String([...drawnCards.keys()])) cardsMoved();
  return waiting.length ? [...drawnCards.values()] : [empty("Nothing waits for a decision.")];
}

/** JSON in which whatever could hide or reorder text is written as an escape. */
function literal(value) {
  const escaped = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value, null, 2).replace(/(?![ \n])[\p{C}\p{Z}]/gu, (it) => it.split("").map(escaped).join(""));
}

export function audit(records) {
  if (!records.length) return [empty("No decisions yet.")];
  const row = (record) => [
    html("time", {}, new Date(record.at).toLocaleString([], { dateStyle: "short", timeStyle: "medium" })),
    badge(record.decision),
    record.arguments
      ? html("details", {}, html("summary", {}, record.subject), html("pre", {}, literal(record.arguments)))
      : record.subject,
    [`${record.channel} ${record.address.chat}`, record.requester && muted(`for user ${record.requester}`)],
    [record.by && `user ${record.by}`, record.rule].filter(Boolean).join(", "),
  ];
  return [table(["Time", "Decision", "Subject", "Chat", "Decided by"], records.toReversed().map(row))];
}

function roughly(seconds) {
  if (seconds < 60) return "< 1 min";
  if (seconds < 5400) return `${Math.round(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86_400)} days`;
}

export function health(report) {
  const channel = ({ name, state, reason, warnings }) =>
    [name, badge(state), [reason, ...warnings].filter(Boolean).map(muted)];
  const server = ({ name, state, reason, tools }) => [name, badge(state), muted(reason ?? `${tools} tools`)];
  return [
    html("p", {}, "Model: ", html("code", {}, report.model ?? "none")),
    tiles([
      ["Uptime", roughly(report.uptime_secs)],
      ["Turns running", report.turns_in_progress],
      ["Approvals", report.approvals_waiting],
      ["Queued", report.messages_queued],
      ["Unsent", report.replies_unsent],
      ["Undelivered", report.undelivered],
    ]),
    html("h2", {}, "Channels"),
    table(["Channel", "State", "Details"], report.channels.map(channel)),
    html("h2", {}, "MCP servers"),
    report.servers.length
      ? table(["Server", "State", "Details"], report.servers.map(server))
      : empty("No server is configured."),
  ];
}

export function skills(list) {
  if (!list.length) return [empty("No skill is installed.")];
  return [html("div", { class: "skills" }, list.map(({ name, description, reason }) =>
    html("section", { class: "panel" },
      html("h2", {}, name, badge(reason ? "unavailable" : "available")),
      muted(description),
      reason && html("p", { class: "reason" }, reason))))];
}
