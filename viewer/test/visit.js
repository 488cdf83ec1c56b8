import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after } from "node:test";
import { setTimeout } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { launch } from "./chromium.js";

const PATIENCE_MS = Number(process.env.PATIENCE_MS ?? 60_000);
let browser, page;
let visits = 0;
after(() => browser?.close());

export const pathOf = (file) => join(process.env.PAGES, file);
export const read = (file) => readFileSync(pathOf(file), "utf8");
export const json = (name) => JSON.parse(read(`${name}.json`));

/** Uses a page, and fails on any console message, error, dialog or request. */
export async function visit(name, address, use, width = 1280) {
  // Starting a tab costs more than most tests, so they share one.
  browser ??= await launch();
  page ??= await browser.newPage();
  page.setDefaultTimeout(PATIENCE_MS);
  const url = `${pathToFileURL(pathOf(`${name}.html`))}?${++visits}`;
  const trouble = [];
  page.on("console", (message) => trouble.push(message.text()));
  page.on("pageerror", (error) => trouble.push(error.stack));
  page.on("dialog", (dialog) => trouble.push(dialog.message()) && dialog.dismiss());
  page.on("request", (request) => request.url() === url || trouble.push(request.url()));
  try {
    await page.setViewportSize({ width, height: 800 });
    await page.goto(`${url}#/${address}`);
    await page.locator("#page > :is(header, [role=alert]), #page > p").first().waitFor();
    await use(page);
  } finally {
    await page.removeAllListeners();
    assert.deepEqual(trouble, []);
  }
}

/** Repeats assertions until they hold, since the page draws after its address has changed. */
export async function eventually(check) {
  for (const deadline = Date.now() + PATIENCE_MS; ; await setTimeout(50)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

export const list = (page, label) => page.getByRole("grid", { name: label, exact: true });
export const rows = (page, label) => list(page, label).locator(".row");
export const tab = (page, name) => page.locator("nav").getByRole("link", { name: new RegExp(`^${name}`) });
export const tabs = (page) => page.locator("nav a").evaluateAll((links) => links.map((a) => a.firstChild.textContent));
export const figure = (page, label) => page.locator(".figure", { hasText: label }).locator("strong").first();
export const shows = (locator, pattern) => eventually(async () => assert.match(await locator.innerText(), pattern));

/** The text of a table's cell, by its row's text and its column's title. */
export async function cell(page, label, row, column) {
  const found = rows(page, label).filter({ hasText: row }).first();
  await found.waitFor();
  const titles = await list(page, label).getByRole("columnheader").allTextContents();
  return found.getByRole("gridcell").nth(titles.indexOf(column)).textContent();
}

export const percent = (share) => (share >= 0.9995 ? "100%" : `${(share * 100).toFixed(1)}%`);
export const whole = (number) => number.toLocaleString("en-US");
export const section = (page, title) => page.locator(".section", { has: page.locator(`h2:text-is("${title}")`) });
export const button = (page, name) => page.getByRole("button", { name, exact: true });
export const link = (page, name) => page.getByRole("link", { name, exact: typeof name === "string" }).first();
export const search = (page) => page.locator("main .search").first();
export const rowCount = async (page, label) => Number(await list(page, label).getAttribute("aria-rowcount"));
export const parameter = (page, name) =>
  page.evaluate((key) => new URLSearchParams(document.location.hash.split("?")[1]).get(key), name);

/** Waits until all is loaded and two frames in a row have changed nothing. */
export function settled(page) {
  return page.evaluate(async () => {
    for (let quiet = 0, before; quiet < 2;) {
      await new Promise((resolve) => requestAnimationFrame(resolve));
      const now = document.getElementById("page").innerHTML;
      quiet = now === before && document.body.ariaBusy !== "true" ? quiet + 1 : 0;
      before = now;
    }
  });
}

/** Goes to an address within the page. */
export async function open(page, address) {
  await page.evaluate((hash) => {
    const arrived = new Promise((resolve) => window.addEventListener("hashchange", resolve, { once: true }));
    if (document.location.hash === hash) return;
    document.location.hash = hash;
    return arrived.then(() => {});
  }, `#/${address}`);
  await settled(page);
}

/** Opens every view, and waits for each to be drawn. */
export async function tour(page, look = () => {}) {
  await page.locator("nav a").first().waitFor();
  for (const name of await tabs(page)) {
    await tab(page, name).click();
    await page.locator("nav [aria-current]", { hasText: name }).waitFor();
    await page.locator("main :is(.row, canvas, .figure, .spans)").first().waitFor();
    await look(name);
  }
}
