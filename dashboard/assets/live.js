// Keeps the page current without disturbing its reader. Pages are complete without this.
"use strict";

// In milliseconds. The timeout is beyond the server's own for Valkey, so that a
// frozen Valkey is not blamed on the server.
const pollEvery = 3000, timeout = 15000, typingPause = 150;

// patch makes node look like fresh. It keeps every node that it can, and with them
// the focus, the selection, typed text and the scroll position.
function patch(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== fresh.data) node.data = fresh.data;
    return;
  }
  for (const { name } of [...node.attributes]) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);

  // A child is matched by its data-key, or else with the next of its kind.
  const kind = (child) => child.nodeName + (child.dataset?.key ?? "");
  const spare = Map.groupBy(node.childNodes, kind);
  const wanted = [...fresh.childNodes].map((child) => {
    const old = spare.get(kind(child))?.shift();
    if (old) patch(old, child);
    return old ?? child;
  });
  spare.forEach((unused) => unused.forEach((child) => child.remove()));
  wanted.forEach((child, i) => node.childNodes[i] === child || node.insertBefore(child, node.childNodes[i] ?? null));
}

// A row that moved between a press and its release would swallow the click.
let pressed = false;
addEventListener("pointerdown", () => (pressed = true));
for (const end of ["pointerup", "pointercancel", "contextmenu", "blur"]) addEventListener(end, () => (pressed = false));

function notify(text) {
  const notice = document.querySelector(".notice");
  if (notice.textContent !== text) notice.textContent = text; // or a screen reader would repeat it
}

let latestRequest = 0, shownQuery = location.search;

async function refresh() {
  const request = ++latestRequest;
  let response, fresh;
  try {
    // The current tab names the period, which would otherwise change when an incident ends.
    const url = document.querySelector(".periods [aria-current]")?.href ?? location.href;
    response = await fetch(url, { signal: AbortSignal.timeout(timeout) });
    fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    // The notice below covers this, and a proxy's error page too.
  }
  if (request !== latestRequest) return;
  notify(fresh?.querySelector("body > .notice")?.textContent ?? "The dashboard’s server does not answer, so this page is out of date.");
  if (!fresh?.querySelector("body > .notice")) return;

  document.title = fresh.title;
  // In an outage the page keeps what it has, which may be more than the server
  // still knows. Only a new filter redraws it, from the server's last read.
  const filtered = shownQuery !== location.search && fresh.querySelector("time");
  if (pressed || (response.status >= 500 && !filtered)) return;
  shownQuery = location.search;
  const focused = document.activeElement;
  for (const part of ["header", "main"]) patch(document.querySelector(part), fresh.querySelector(part));
  if (document.activeElement !== focused) focused.focus({ preventScroll: true }); // its row has moved
  document.querySelectorAll(".axes").forEach(showChoice);
}

async function poll() {
  if (!document.hidden) await refresh();
  setTimeout(poll, pollEvery);
}
setTimeout(poll, pollEvery);

// The filter lives in the address, so that a refresh, a reload and the back button all keep it.
let typing;
addEventListener("input", ({ target }) => {
  clearTimeout(typing);
  latestRequest++;
  typing = setTimeout(() => {
    history.replaceState(null, "", "?" + new URLSearchParams(target.value ? { q: target.value } : {}));
    refresh();
  }, typingPause);
});

// The focus survives Back, a reload and a change of period. The session's storage
// holds, for each address, the element to focus there.
const placeOf = (node) => [node.closest("[data-key]")?.dataset.key, node.getAttribute("href") ?? node.ariaLabel].join();
addEventListener("pagehide", () => sessionStorage.setItem(location.href, placeOf(document.activeElement)));
addEventListener("click", ({ target }) => target.matches(".periods a") && sessionStorage.setItem(target.href, placeOf(target)));
addEventListener("pageshow", () => {
  const returning = performance.getEntriesByType("navigation")[0].type !== "navigate";
  const candidates = document.querySelectorAll(returning ? "a, input, .axes" : ".periods [aria-current]");
  [...candidates].find((node) => placeOf(node) === sessionStorage.getItem(location.href))?.focus({ preventScroll: returning });
});

// Each chart shows the numbers of the step that was chosen in it, or of its last.
const choices = new WeakMap();
const stepsOf = (chart) => [...chart.querySelectorAll(":scope > rect")];
const chosenIn = (chart) => (choices.get(chart)?.isConnected ? choices.get(chart) : stepsOf(chart).at(-1));

function showChoice(chart) {
  const steps = stepsOf(chart), step = chosenIn(chart);
  chart.querySelector(".chosen")?.classList.remove("chosen");
  step.classList.toggle("chosen", step === choices.get(chart));
  chart.ariaValueNow = steps.indexOf(step) + 1;
  chart.ariaValueText = chart.closest("figure").querySelector(".readout").textContent = step.textContent;
}

function choose(chart, step) {
  choices.set(chart, step);
  showChoice(chart);
}

// A pointer chooses the nearest step, since a finger is wider than a minute.
for (const type of ["pointerdown", "pointermove"]) {
  addEventListener(type, ({ target, clientX }) => {
    const chart = target.closest?.(".axes");
    const distance = (step) => {
      const { left, right } = step.getBoundingClientRect();
      return Math.abs((left + right) / 2 - clientX);
    };
    if (chart) choose(chart, stepsOf(chart).reduce((a, b) => (distance(b) < distance(a) ? b : a)));
  });
}

addEventListener("keydown", (event) => {
  const chart = event.target.closest?.(".axes");
  const by = { ArrowLeft: -1, ArrowRight: 1, PageDown: -10, PageUp: 10, Home: -Infinity, End: Infinity }[event.key];
  if (!chart || !by || event.altKey || event.metaKey) return;
  event.preventDefault();
  const steps = stepsOf(chart);
  choose(chart, steps[Math.min(Math.max(steps.indexOf(chosenIn(chart)) + by, 0), steps.length - 1)]);
});
