// Visits a report and prints the milliseconds of each step, for `cargo xtask bench html`.
import { pathToFileURL } from "node:url";
import { launch } from "./test/chromium.js";

const browser = await launch();
const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
await page.goto(pathToFileURL(process.argv[2]).href);
await page.waitForFunction(() => performance.getEntriesByName("drawn").length > 0);

const figures = await page.evaluate(async () => {
  const frame = () => new Promise((resolve) => requestAnimationFrame(resolve));
  const open = async (address, selector) => {
    const start = performance.now();
    document.location.hash = address;
    do await frame();
    while (!document.querySelector(selector));
    await frame();
    return performance.now() - start;
  };
  const scroll = async () => {
    await open("#/traces?shape=flat", "[aria-label=Traces] .row");
    const list = document.querySelector("[aria-label=Traces]");
    const [start, frames] = [performance.now(), 60];
    for (let count = 0; count < frames; count++) {
      list.scrollTop += 100;
      await frame();
    }
    return (performance.now() - start) / frames;
  };
  return [
    performance.getEntriesByName("drawn")[0].startTime,
    await open("#/flame", ".flame canvas"),
    await open("#/source", ".source .row"),
    await open("#/traces", ".graph .node"),
    await open("#/trace?id=0", "[aria-label=IR] .row"),
    await scroll(),
  ];
});
console.log(figures.join("\n"));
await browser.close();
