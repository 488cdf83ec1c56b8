// What the page says about a row must be true of that row.
import assert from "node:assert/strict";
import { test } from "node:test";
import {
  button,
  cell,
  eventually,
  json,
  link,
  list,
  open,
  rows,
  search,
  section,
  shows,
  visit,
  whole,
} from "./visit.js";

test("on luacheck", (t) =>
  visit("luacheck", "", async (page) => {
    await t.test("a line's aborts are a few chips, one for each cause", async () => {
      const { aborts } = json("luacheck");
      const [{ file, line }] = aborts;
      const here = aborts.filter((abort) => abort.file === file && abort.line === line);
      await page.keyboard.press("g");
      await page.keyboard.type(`${file.split("/").at(-1)}:${line}`);
      await page.locator("dialog a", { hasText: file }).first().click();
      await page.getByLabel("Bytecode").uncheck();
      const chips = page.locator("dt:text-is('Aborted here') + dd a");
      await eventually(async () => {
        const counts = (await chips.allInnerTexts()).map((text) => text.split("×")[0]);
        assert.deepEqual(
          counts,
          here.slice(0, 12).map(({ count }) => whole(count)),
        );
      });
    });

    await t.test("the compiler's memory is marked on the lines that it compiled", async () => {
      await open(page, "summary?metric=allocated");
      const { lines } = json("luacheck-allocated");
      const shown = await section(page, "Hottest lines").locator(".label").allTextContents();
      const marks = shown.map((text) => {
        const [, file, first, last = first] = /^(.*?):(\d+)(?:–(\d+))?/.exec(text);
        const row = lines.find(
          (it) => it.file.endsWith(`/${file}`) && `${it.line} ${it.end_line}` === `${first} ${last}`,
        );
        assert.equal(/% compiler/.test(text), row.compiler_bytes > 0.1 * row.allocated_bytes, text);
        return /% compiler/.test(text);
      });
      assert.ok(marks.includes(true));
    });

    await t.test("the hottest traces have their listings, though they are in a flush loop", async () => {
      for (let id = 0; id < 20; id++) {
        await open(page, `trace?id=${id}`);
        await rows(page, "Machine code").first().waitFor();
        const lacksBytecode = (await rows(page, "Recorded bytecode").count()) === 0;
        // A trace that only leaves for the interpreter has recorded nothing.
        assert.ok(!lacksBytecode || /interpreter/.test(await page.locator("main").innerText()), `trace ${id}`);
      }
    });

    await t.test("the panel has the amounts of every metric, whichever the table is sorted by", async () => {
      await open(page, "functions?sort=Allocated");
      const [top] = json("luacheck-allocated").functions;
      await shows(page.locator(".panel h1"), new RegExp(top.name.replace(/\W/g, "\\$&")));
      const amount = await cell(page, "Functions", top.name, "Allocated");
      assert.equal(await page.locator(".costs tr", { hasText: "Allocated" }).locator("b").first().innerText(), amount);
    });

    await t.test("a panel never shows a row that a search has removed", async () => {
      for (const [view, label, query, panel, expected] of [
        ["functions", "Functions", "^lex_ident$", ".panel h1", /^lex_ident$/],
        ["aborts", "Aborts", "loop unroll", ".attempt h1", /^loop unroll/],
        ["traces?shape=flat", "Traces", "lexer.lua", ".split > .pane:first-child .chosen", /lexer\.lua/],
      ]) {
        await open(page, view);
        await rows(page, label)
          .nth(1)
          .getByRole("gridcell")
          .last()
          .click({ position: { x: 2, y: 2 } });
        await search(page).fill(query);
        await shows(page.locator(panel), expected);
        await search(page).fill("no such row");
        await shows(list(page, label), /Nothing matches the search/);
        assert.equal(await page.locator("main :is(.panel, .graph)").count(), 0);
      }
    });
  }));

test("a panel never shows a row that a filter has removed", () =>
  visit("merged", "functions", async (page) => {
    await rows(page, "Functions").getByText("with_closures", { exact: true }).click();
    await shows(page.locator(".panel h1"), /with_closures/);
    await page.getByLabel("Process").selectOption("1");
    await shows(page.locator(".toolbar .warning"), /No sample of with_closures/);
    assert.doesNotMatch(await page.locator(".panel h1").innerText(), /with_closures/);
  }));

test("the flame graph's panel tells one frame from all the frames of its function", () =>
  visit("imported", "flame?order=inverted&q=^a$", async (page) => {
    await button(page, "Next match").click();
    await shows(section(page, "This frame"), /4 · 50\.0%/);
    await section(page, "All its frames, wherever it is called").waitFor();
  }));

test("a branch that ever missed is not always taken, and its constant can be searched", () =>
  visit("node", "instructions?show=table", async (page) => {
    assert.equal(await cell(page, "Instructions", "Cart", "Taken"), ">99.9%");
    assert.equal(await cell(page, "Instructions", "Cart", "Not taken"), "200");
    assert.equal(await cell(page, "Instructions", "exchange", "Taken"), "100%");
    await search(page).fill('"coupon" Shop');
    await eventually(async () => assert.equal(await rows(page, "Instructions").count(), 1));
    await link(page, /coupon/).click();
    await shows(list(page, "Listing"), /taken >99\.9%, 200× not/);
  }));
