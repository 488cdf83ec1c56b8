// What is around every view: its size, the keys and the theme.
import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, link, list, open, rows, settled, tabs, tour, visit } from "./visit.js";

const VIEWS = {
  shapes: ["Summary", "Flame graph", "Functions", "Source", "Traces", "Aborts", "Timeline"],
  primes: ["Summary", "Flame graph", "Functions", "Source", "Instructions"],
  crowd: ["Summary", "Waits", "Flame graph", "Functions", "Source", "Threads", "Timeline"],
  imported: ["Summary", "Flame graph", "Functions"],
  routes: ["Summary", "Spans", "Waits", "Flame graph", "Functions", "Source", "Timeline"],
  diff: ["What changed", "Flame graph", "Functions", "Aborts"],
};

/** The controls that are covered or off the screen, and the page itself if it scrolls sideways. */
function outOfReach() {
  const controls = [...document.querySelectorAll(":is(.top, .filters, .toolbar) :is(a, button, input, select)")];
  const hidden = controls.filter((control) => {
    const [box] = control.getClientRects();
    return box && !control.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2));
  });
  const wide = [document.documentElement, ...document.querySelectorAll(".document")].filter(
    (part) => part.scrollWidth > part.clientWidth,
  );
  return [...hidden, ...wide].map((element) => element.outerHTML.slice(0, 100));
}

test("every view fits at 800, 1,024 and 1,280 px, and only those that have data are offered", async () => {
  for (const [name, expected] of Object.entries(VIEWS)) {
    await visit(name, "", async (page) => {
      const fits = async (view) => {
        for (const width of [800, 1024, 1280]) {
          await page.setViewportSize({ width, height: 800 });
          await settled(page);
          assert.deepEqual(await page.evaluate(outOfReach), [], `${name}, ${view}, ${width} px`);
        }
      };
      await tour(page, fits);
      assert.deepEqual(await tabs(page), expected);
      await open(page, "flame?q=a&without=gc&from=0");
      await page.locator(".flame canvas").click({ position: { x: 20, y: 33 } });
      await link(page, "Zoom out").waitFor();
      await fits("a zoomed graph");
      if (name !== "shapes") return;
      await open(page, "trace?id=0&q=a");
      await fits("a trace");
    });
  }
});

test("keys work before anything has the focus", () =>
  visit("shapes", "functions", async (page) => {
    await rows(page, "Functions").first().waitFor();
    await page.keyboard.press("ArrowDown");
    await rows(page, "Functions").nth(1).and(page.locator(".chosen")).waitFor();
    await list(page, "Functions").blur();
    await page.keyboard.press("2");
    await page.locator(".flame canvas").waitFor();
    await page.keyboard.press("ArrowDown");
    await page.keyboard.press("Enter");
    await link(page, "Zoom out").waitFor();
  }));

test("the theme outlasts a reload, and every view draws in it", () =>
  visit("shapes", "", async (page) => {
    const hasTheme = (theme) =>
      eventually(async () => assert.equal(await page.locator("html").getAttribute("data-theme"), theme));
    await page.keyboard.press("t");
    await hasTheme("dark");
    await page.reload();
    await tour(page, () => hasTheme("dark"));
    await page.getByLabel("Light or dark").click();
    await page.reload();
    await hasTheme("light");
  }));
