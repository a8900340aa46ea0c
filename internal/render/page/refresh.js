"use strict";
const everyMs = 5000;
const stale = document.getElementById("stale");

function localize(root) {
  for (const time of root.querySelectorAll("time")) {
    time.textContent = new Date(time.dateTime).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
  }
}

// A proxy may serve the page at /prefix with no slash, where a relative link would leave the prefix.
const base = location.origin + location.pathname.replace(/\/?$/, "/");
for (const link of document.querySelectorAll("footer a")) {
  link.href = base + link.getAttribute("href");
}

async function refresh() {
  try {
    const response = await fetch(location.origin + location.pathname, { cache: "no-store", signal: AbortSignal.timeout(15000) });
    const next = new DOMParser().parseFromString(await response.text(), "text/html");
    const [main, old] = [next.querySelector("main"), document.querySelector("main")];
    if (!response.ok || !next.getElementById("verdict")) throw new Error("not the status page");
    stale.hidden = true;
    // Someone who is copying a command keeps the selection, unless there is news.
    const verdict = (of) => of.querySelector("#verdict").textContent;
    if (!getSelection().isCollapsed && verdict(main) === verdict(old)) return;
    localize(main);
    old.replaceWith(main);
    document.title = next.title;
  } catch {
    stale.hidden = false;
    document.title = "no answer · gputl";
  }
}

localize(document);
document.addEventListener("visibilitychange", refresh);
(function later() {
  setTimeout(() => refresh().then(later), everyMs);
})();
