"use strict";
const everyMs = 5000;
const timeoutMs = 15000;
const stale = document.getElementById("stale");

function localize(root) {
  for (const time of root.querySelectorAll("time")) {
    const moment = new Date(time.dateTime);
    time.textContent = moment.toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
  }
}

// A proxy may serve the page at /prefix with no slash, where a relative link would leave the prefix.
const base = location.origin + location.pathname.replace(/\/?$/, "/");
for (const link of document.querySelectorAll("footer a")) {
  link.href = base + link.getAttribute("href");
}

async function fetchPage() {
  const options = { cache: "no-store", signal: AbortSignal.timeout(timeoutMs) };
  const response = await fetch(location.origin + location.pathname, options);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok || !page.getElementById("verdict")) {
    throw new Error("not the status page");
  }
  return page;
}

function verdictOf(page) {
  return page.getElementById("verdict").textContent;
}

async function refresh() {
  try {
    const next = await fetchPage();
    stale.hidden = true;
    // Someone who is copying a command keeps the selection, unless the verdict has changed.
    const hasSelection = !getSelection().isCollapsed;
    if (hasSelection && verdictOf(next) === verdictOf(document)) {
      return;
    }
    const main = next.querySelector("main");
    localize(main);
    document.querySelector("main").replaceWith(main);
    document.title = next.title;
  } catch {
    stale.hidden = false;
    document.title = "no answer · gputl";
  }
}

function scheduleRefresh() {
  setTimeout(() => refresh().then(scheduleRefresh), everyMs);
}

localize(document);
document.addEventListener("visibilitychange", refresh);
scheduleRefresh();
