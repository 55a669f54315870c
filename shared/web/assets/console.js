// What the console adds where scripts run: selection, keys and live pages. Every page works without it.
"use strict";

const all = (selector) => [...document.querySelectorAll(selector)];
const boxes = () => all("tbody input[type=checkbox]");

function showSelection() {
  const master = document.querySelector("[data-tick-all]");
  if (!master) return;
  const count = boxes().filter((box) => box.checked).length;
  master.checked = count === boxes().length;
  master.indeterminate = count > 0 && !master.checked;
  document.querySelector("[data-ticked]").textContent = count ? `${count} selected` : "Select";
  for (const button of all("[data-needs-ticks]")) button.disabled = count === 0;
}

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-tick-all]")) for (const box of boxes()) box.checked = target.checked;
  showSelection();
});

// Empty filters would only clutter a URL that is meant to be passed on.
document.addEventListener("formdata", ({ target, formData }) => {
  if (target.method !== "get") return;
  for (const [name, value] of [...formData]) if (value === "") formData.delete(name);
});

function moveBy(step) {
  const rows = all("table.rows tbody tr");
  const row = rows[rows.indexOf(document.activeElement.closest("tr")) + step];
  row?.querySelector(".lead a")?.focus();
}

function focusSearch() {
  const field = document.querySelector("[data-search]");
  field?.closest("details")?.setAttribute("open", "");
  field?.focus();
}

const KEYS = new Map([
  ["/", focusSearch],
  ["j", () => moveBy(1)],
  ["k", () => moveBy(-1)],
  ["x", () => document.activeElement.closest("tr")?.querySelector("input")?.click()],
]);

document.addEventListener("keydown", (event) => {
  // Enter in a checkbox would press the form's first button, which replays.
  if (event.key === "Enter" && event.target.matches("[type=checkbox]")) event.preventDefault();
  const typing = event.target.matches("input:not([type=checkbox]), select, textarea");
  if (typing || event.ctrlKey || event.metaKey || event.altKey || !KEYS.has(event.key)) return;
  event.preventDefault();
  KEYS.get(event.key)();
});

// A page that is replaced between the press and the release of a button would lose the click.
let pressing = false;
for (const type of ["pointerdown", "pointerup", "pointercancel"]) {
  addEventListener(type, () => (pressing = type === "pointerdown"));
}

// Somebody is about to press, copy or type.
function inUse() {
  const typed = (field) => field === document.activeElement || field.value !== field.defaultValue;
  return pressing || !getSelection().isCollapsed || all("main :is(textarea, [type=search], [type=text])").some(typed);
}

async function refresh() {
  const main = document.querySelector("main");
  if (document.hidden || inUse()) return;
  const response = await fetch(location.href).catch(() => null);
  const failed = !response || response.status >= 500 || response.status === 401;
  document.querySelector("#stale").hidden = !failed;
  if (failed) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (inUse()) return;
  const focused = all("main :is(a, button, pre)").indexOf(document.activeElement);
  const scrolled = all("pre").map((block) => block.scrollTop);
  main.replaceWith(page.querySelector("main"));
  document.title = page.title;
  all("pre").forEach((block, n) => (block.scrollTop = scrolled[n] ?? 0));
  // Never a button: one that has just appeared must not take a key press meant for something else.
  const successor = all("main :is(a, button, pre)")[focused];
  if (successor?.matches("a, pre")) successor.focus({ preventScroll: true });
}

function keepLive() {
  const after = document.querySelector("main").dataset.refresh;
  if (after) setTimeout(() => refresh().catch(console.warn).finally(keepLive), Number(after));
}

// A notice is said once, and not again by a reload or a copied link.
const address = new URL(location.href);
if (address.searchParams.has("notice")) {
  address.searchParams.delete("notice");
  history.replaceState(null, "", address);
}

if (matchMedia("(max-width: 760px)").matches && !document.querySelector("[role=alert]")) {
  document.querySelector("details.filters")?.removeAttribute("open");
}
// Back may bring a page from the browser's memory, with rows and fields as they once were.
addEventListener("pageshow", (event) => (event.persisted ? location.reload() : showSelection()));
showSelection();
keepLive();
