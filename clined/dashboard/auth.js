// Signing in. The key is in localStorage which, unlike a cookie, belongs to this port alone.

const KEY = "clined.key";

export class SignedOut extends Error {}

async function exchange(path, secret) {
  const response = await fetch(path, {
    method: "POST",
    headers: { Authorization: `Bearer ${secret}` },
  });
  if (response.status === 401) throw new SignedOut("This browser is not signed in.");
  if (response.status === 403)
    throw new SignedOut("This hub belongs to another user of the machine.");
  if (!response.ok) throw new Error(`The hub answered ${response.status}.`);
  return response.json();
}

/** Spends the code in the address, if there is one, and takes it out of the history. */
export async function signIn() {
  const code = location.hash.match(/^#code=(\w*)/)?.[1];
  if (code === undefined) return;
  history.replaceState(null, "", location.pathname);
  try {
    localStorage.setItem(KEY, (await exchange("sign-in", code)).key);
  } catch (error) {
    if (localStorage.getItem(KEY)) return;
    throw error instanceof SignedOut
      ? new SignedOut("This link was used already, or has expired.")
      : error;
  }
}

/** `{ ticket, cwd }`. The ticket opens a connection within the next few seconds. */
export const ticket = () => exchange("ticket", localStorage.getItem(KEY));

export async function signOut() {
  await exchange("sign-out", localStorage.getItem(KEY));
  localStorage.removeItem(KEY);
}
