import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after } from "node:test";
import { setTimeout } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { launch } from "./chromium.js";

const browser = await launch();
// Starting a tab costs more than most tests, so they share one.
const page = await browser.newPage();
let visits = 0;
after(() => browser.close());

export const pathOf = (file) => join(process.env.PAGES, file);
export const read = (file) => readFileSync(pathOf(file), "utf8");
export const json = (name) => JSON.parse(read(`${name}.json`));

/** Uses a page, and fails on any console message, error, dialog or request. */
export async function visit(name, address, use) {
  const url = `${pathToFileURL(pathOf(`${name}.html`))}?${++visits}`;
  const trouble = [];
  page.on("console", (message) => trouble.push(message.text()));
  page.on("pageerror", (error) => trouble.push(error.stack));
  page.on("dialog", (dialog) => trouble.push(dialog.message()) && dialog.dismiss());
  page.on("request", (request) => request.url() === url || trouble.push(request.url()));
  try {
    await page.setViewportSize({ width: 1280, height: 800 });
    await page.goto(`${url}#/${address}`);
    await use(page);
  } finally {
    await page.removeAllListeners();
    assert.deepEqual(trouble, []);
  }
}

/** Repeats assertions until they hold, since the page draws after its address has changed. */
export async function eventually(check) {
  for (const deadline = Date.now() + 30_000; ; await setTimeout(50)) {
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

/** Opens every view, and waits for each to be drawn. */
export async function tour(page, look = () => {}) {
  await page.locator("nav a").first().waitFor();
  for (const name of await tabs(page)) {
    await tab(page, name).click();
    await page.locator("nav [aria-current]", { hasText: name }).waitFor();
    await page.locator("main :is(.row, canvas, .figure)").first().waitFor();
    await look(name);
  }
}
