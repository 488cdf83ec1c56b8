// Spans, waits and memory, in the made-up services.
import assert from "node:assert/strict";
import { test } from "node:test";
import { cell, figure, link, open, section, shows, tab, tabs, tour, visit } from "./visit.js";

test("a spike stands out, has its cause, and leads to its own flame graph", () =>
  visit("game", "", async (page) => {
    await shows(section(page, "Slowest spans"), /5 slow ones: 30\.0 ms running\s+autosave\s+save\.lua:41/);
    await tab(page, "Spans").click();
    await shows(page.locator(".spans"), /love\.update\s+4\.17 ms\s+3\.00 ms\s+3\d\.\d ms\s+203 ms\s+300\s/);
    await shows(
      page.locator(".cause").last(),
      /autosave[^]*66\.7% of it in\s+serialize[^]*from\s+love\.update\s+main\.lua:71/,
    );
    assert.equal(await page.locator("circle.slow").count(), 6);
    assert.equal(await section(page, "Distribution").locator("rect.slow").count(), 2);

    await link(page.locator(".span-chart"), "33.0 ms at 2.50 s").locator("circle").click();
    await page.locator(".flame canvas").waitFor();
    await shows(page.locator(".filters"), /love\.update: 33\.0 ms at 2\.50 s/);
    await tab(page, "Functions").click();
    assert.equal(await cell(page, "Functions", "autosave", "Total"), "30.0 ms90.9%");
    await link(page, "Clear filters").click();
    await shows(page.locator(".panel"), /physics/);
    assert.match(await cell(page, "Functions", "autosave", "Total"), /^150 ms/);
  }));

test("a cause has the calls that lead to its hottest line", () =>
  visit("busy-game", "spans", (page) =>
    shows(page.locator(".cause").first(), /Timer\.update[^]*encode[^]*<\s+autosave/),
  ));

test("routes have their waits, and follow the filters", () =>
  visit("routes", "", async (page) => {
    await shows(page.locator(".state-summary"), /Runnable 6\.3%[^]*throttled for 90 ms/);
    await shows(section(page, "Longest waits"), /receive\s+app\.lua:11\s+users\s+5\.40 s[^]*io\.read[^]*200 ms/);
    await tab(page, "Spans").click();
    await shows(
      section(page, "Where the mean one spends its time"),
      /waiting on receive\s+app\.lua:11\s+users\s+27\.0 ms/,
    );
    await link(section(page, "Slowest"), "28.0 ms at 10.0 ms").click();
    await tab(page, "Functions").click();
    assert.match(await cell(page, "Functions", "receive", "Self"), /^27\.0 ms/);

    await open(page, "spans?from=1280");
    await shows(page.locator(".spans"), /GET \/users(\s+28\.0 ms){4}\s+74\s/);
    await open(page, "spans");
    await link(page.locator(".spans"), "render").click();
    await section(page, "render over time").waitFor();
    await link(page, "Flame graph →").click();
    await tab(page, "Summary").click();
    await shows(figure(page, "Wall time"), /800 ms/);
    await tour(page);
  }));

test("a wait leads along the chain of servers, and idle ones are apart", () =>
  visit("servers", "waits", async (page) => {
    await shows(figure(page, "Waited"), /4\.70 s/);
    await shows(figure(page, "Idle servers"), /50\.3 s/);
    await shows(
      page.locator(".chain").first(),
      /orders ran 30\.0%[^]*waiting on store:init\/1[^]*ran 70\.0%[^]*store:scan\/1/,
    );
    await shows(section(page, "Mailboxes"), /orders\s*at most 3 messages/);
    await link(page.locator(".chain"), "orders").click();
    await tab(page, "Summary").click();
    await shows(figure(page, "Wall time"), /300 ms/);
    await tour(page);
  }));

test("a level is its last reading in the range, and a leak comes first", () =>
  visit("leaking", "", async (page) => {
    await shows(page.locator(".finding"), /keeps growing, by 4\.75 MiB/);
    await link(page, "What grew").click();
    await shows(section(page, "What grew"), /keeps rising\s+remember\s+app\.lua:21\s+\+4\.75 MiB[^]*fill/);
    await shows(page.locator(".lane-title"), /Heap: 30\.3 MiB → 105 MiB[^]*Live: 20\.3 MiB → 105 MiB/);
    await shows(figure(page, "Live"), /105 MiB/);
    await open(page, "memory?to=4500");
    await shows(figure(page, "Live"), /81\.0 MiB/);
    await open(page, "flame?metric=live");
    await tour(page);
  }));

test("a census has its holders, and nothing about time", () =>
  visit("census", "", async (page) => {
    assert.deepEqual(await tabs(page), ["Summary", "Memory", "Flame graph", "Holders"]);
    await shows(section(page, "Who holds the memory"), /upvalue sessions > \[\*\]\s+47,104 ×\s+23\.0 MiB\s*71\.9%/);
    assert.doesNotMatch(await page.locator("main").innerText(), /Hottest|Samples|JIT/);
    await link(page, "routes > string").click();
    await shows(page.locator(".panel"), /string[^]*8\.00 MiB/);
    await tour(page);
  }));

test("diffs have spans and holders", async () => {
  await visit("per", "", async (page) => {
    await shows(figure(page, "Time per orders"), /4\.00 ms → 9\.00 ms/);
    await shows(section(page, "Spans"), /GET \/orders\s+count 200 → 100/);
  });
  await visit("grown", "", (page) =>
    shows(section(page, "Holders that changed most"), /upvalue sessions\s+23\.0 MiB → 46\.0 MiB/),
  );
});
