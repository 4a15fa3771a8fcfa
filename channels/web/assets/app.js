// Signing in, moving between pages, and keeping the open page fresh.

import { get, pause, savedToken, signIn, signOut, visible } from "./api.js";
import { follow, scrollToEnd } from "./chat.js";
import { arrange, byId, empty } from "./dom.js";
import { approvals, audit, health, skills } from "./reports.js";
import { usage } from "./usage.js";

const REFRESH_MILLISECONDS = 3000;
const PAGES = new Map([
  ["#approvals", { title: "Waiting approvals", path: "waiting", draw: approvals }],
  ["#audit", { title: "Audit log", path: "reports/audit", draw: audit }],
  ["#health", { title: "Health", path: "reports/health", draw: health }],
  ["#skills", { title: "Skills", path: "reports/skills", draw: skills }],
  ["#usage", { title: "Usage in the last 30 days", path: "reports/usage", draw: usage }],
]);
let drawnReport;

function showCount(waiting) {
  Object.assign(byId("waiting-count"), { textContent: waiting, hidden: waiting === 0 });
  document.title = waiting ? `(${waiting}) Portunus` : "Portunus";
}

async function refresh() {
  const page = PAGES.get(location.hash);
  get("reports/health").then((report) => showCount(report.approvals_waiting), () => showCount(0));
  if (!page) return;
  const report = await get(page.path).catch((error) => error);
  const isBeingRead = byId("report").querySelector("details[open]");
  if (page !== PAGES.get(location.hash) || isBeingRead || JSON.stringify(report) === drawnReport) return;
  drawnReport = JSON.stringify(report);
  arrange(byId("report"), report instanceof Error ? [empty(report.message)] : page.draw(report));
}

function navigate() {
  const page = PAGES.get(location.hash);
  for (const link of document.querySelectorAll("nav a")) {
    link.setAttribute("aria-current", link.hash === (page ? location.hash : "#chat") ? "page" : "false");
  }
  byId("chat-page").hidden = Boolean(page);
  byId("report-page").hidden = !page;
  byId("report-title").textContent = page?.title ?? "";
  byId("report").replaceChildren();
  drawnReport = undefined;
  if (!page) scrollToEnd();
  refresh();
}

async function openConsole() {
  byId("sign-in").remove();
  byId("console").hidden = false;
  byId("sign-out").addEventListener("click", signOut);
  addEventListener("hashchange", navigate);
  addEventListener("pressed", refresh);
  navigate();
  // On a phone this would cover the chat with the keyboard.
  if (matchMedia("(pointer: fine)").matches) byId("draft").focus();
  follow();
  for (;;) {
    await pause(REFRESH_MILLISECONDS);
    await visible();
    await refresh();
  }
}

function askForToken() {
  byId("sign-in").hidden = false;
  byId("token").focus();
  byId("sign-in").addEventListener("submit", (event) => {
    event.preventDefault();
    const complain = (words) => (byId("sign-in-problem").textContent = words);
    signIn(byId("token").value.trim(), byId("remember").checked).then(
      (right) => (right ? openConsole() : complain("That is not the token.")),
      () => complain("The bot cannot be reached."));
  });
}

if (savedToken()) openConsole();
else askForToken();
