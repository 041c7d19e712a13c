// The part of the page's address that names a view: `#/setup/camera/belt`, or `#/events?camera=belt`.

import { queryOf } from "./api.js";

export function addressOf(path, fields = {}) {
  const query = String(queryOf(fields));
  return `#/${path.map(encodeURIComponent).join("/")}${query && "?"}${query}`;
}

export function readAddress() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  // Unlike decodeURIComponent, this takes an address that was cut short.
  const decode = (part) => new URLSearchParams(`part=${part.replace(/[+&]/g, encodeURIComponent)}`).get("part");
  return { path: path.split("/").map(decode), query: Object.fromEntries(new URLSearchParams(query)) };
}

/** Notes a view's choices in the address, without building the view again. */
export const remember = (fields) => history.replaceState(null, "", addressOf(readAddress().path, fields));
