// Requests to the bot. The token travels in a header, never in a cookie or an address.

const KEY = "portunus-token";

export const savedToken = () => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY);

/** Gives whether the token is right, and keeps it if so. */
export async function signIn(token, remember) {
  if (!/^[!-~]+$/.test(token)) return false;
  const response = await fetch("api/commands", { headers: { Authorization: `Bearer ${token}` } });
  if (response.ok) (remember ? localStorage : sessionStorage).setItem(KEY, token);
  return response.ok;
}

export function signOut() {
  sessionStorage.removeItem(KEY);
  localStorage.removeItem(KEY);
  location.reload();
}

export async function request(path, options = {}) {
  const headers = { Authorization: `Bearer ${savedToken()}`, "Content-Type": "application/json" };
  const response = await fetch(`api/${path}`, { ...options, headers }).catch(() => {
    throw new Error("The bot cannot be reached.");
  });
  if (response.status === 401) signOut();
  if (response.status === 413) throw new Error("The message is too long.");
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export const get = async (path) => (await request(path)).json();

export const post = (path, body) => request(path, { method: "POST", body: JSON.stringify(body) });

export const pause = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));

/** A hidden tab asks for nothing. */
export async function visible() {
  while (document.hidden) {
    await new Promise((done) => document.addEventListener("visibilitychange", done, { once: true }));
  }
}
