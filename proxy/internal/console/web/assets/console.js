// Shows times in the reader's time zone, and refreshes the parts of a page that have the attribute
// data-live. The attribute's value, if any, is the number of seconds between refreshes.
"use strict";

const clock = new Intl.DateTimeFormat(undefined, {
  month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit",
});

function localise(root) {
  for (const time of root.querySelectorAll("time[data-clock]")) {
    time.textContent = clock.format(new Date(time.dateTime));
  }
}

// inUse reports whether the person is typing in a part, or has selected or opened something in it.
// Such a part is not replaced.
function inUse(part) {
  const selection = getSelection();
  return part.contains(document.activeElement) || part.querySelector("details[open], input:checked") !== null ||
    [...part.querySelectorAll("textarea")].some((field) => field.value !== "") ||
    (!selection.isCollapsed && part.contains(selection.anchorNode));
}

async function refresh() {
  const reply = await fetch(location.href, { redirect: "manual" });
  if (reply.type === "opaqueredirect") {
    // The session has ended, so reload to sign in again. A stale inbox would look as if nothing
    // waits.
    if (!inUse(document.querySelector("main"))) location.assign(location.pathname + location.search);
    return;
  }
  if (!reply.ok) return;
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  localise(page);
  document.title = page.title;
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (fresh && !fresh.isEqualNode(part) && !inUse(part)) part.replaceWith(fresh);
  }
}

function schedule(round) {
  const asked = [...document.querySelectorAll("[data-live]")].map((part) => Number(part.dataset.live) || 15);
  if (asked.length === 0) return;
  // Slow down after 30 rounds, about a minute. What has not finished by then is unlikely to soon.
  const seconds = round < 30 ? Math.min(...asked) : 15;
  setTimeout(() => refresh().catch(() => {}).finally(() => schedule(round + 1)), seconds * 1000);
}

localise(document);
schedule(0);
