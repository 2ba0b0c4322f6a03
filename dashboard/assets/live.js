// Keeps the page current without moving it. Pages are complete without this.
"use strict";

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(35000) });
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!fresh.querySelector("main > .offline")) throw new Error("not the dashboard");
  if (document.activeElement.matches("input") || !getSelection().isCollapsed) return;

  const focused = document.activeElement.getAttribute("href");
  document.title = fresh.title;
  document.body.replaceChildren(...fresh.body.children);
  [...document.links].find((a) => a.getAttribute("href") === focused)?.focus({ preventScroll: true });
}

async function poll() {
  if (!document.hidden) {
    const failed = await refresh().then(() => false, () => true);
    document.body.classList.toggle("stale", failed);
  }
  setTimeout(poll, 3000);
}
setTimeout(poll, 3000);

// Shows the numbers of the step under the pointer or finger.
addEventListener("pointerover", ({ target }) => {
  if (target.matches?.(".axes > rect")) {
    target.closest("figure").querySelector(".readout").textContent = target.textContent;
  }
});
