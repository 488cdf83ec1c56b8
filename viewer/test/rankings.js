// The page adds up samples by itself, so every ranking and total in it is held against the JSON report.
import assert from "node:assert/strict";
import { test } from "node:test";
import { figure, json, list, open, read, rowCount, section, visit } from "./visit.js";

const UNITS = { µs: 1e3, ms: 1e6, s: 1e9, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30, k: 1e3, M: 1e6, "%": 0.01 };
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const short = (file) => (file ?? "").split("/").at(-1);

/** Whether a text starts with this number, as far as it has digits. */
function reads(text, value) {
  if (/^(–|$)/.test(text)) return !value;
  const [, digits, unit] = /^([\d,.]+) ?([a-zA-Zµ%]*)/.exec(text) ?? assert.fail(`${text} is no number`);
  const step = 10 ** -(digits.split(".")[1]?.length ?? 0) * (UNITS[unit] ?? 1);
  return Math.abs(Number(digits.replaceAll(",", "")) * (UNITS[unit] ?? 1) - value) <= step * 0.5001;
}

const assertReads = (text, value, what) => assert.ok(reads(text, value), `${what}: ${text} is not ${value}`);

/** Each row has all of its words in its text, and `values` in its figures. Rows that tie may be in any order. */
function assertRanking(what, shown, expected, total) {
  const ranked = expected.filter(({ values }) => values[0] > 0).sort((a, b) => b.values[0] - a.values[0]);
  assert.ok(shown.length >= Math.min(5, ranked.length), `${what} has ${shown.length} of ${ranked.length} rows`);
  const fitting = shown
    .slice(0, ranked.length)
    .map(({ text, figures }, rank) =>
      ranked.filter(
        ({ words, values }) =>
          values[0] === ranked[rank].values[0] &&
          words.every((word) => text.includes(word)) &&
          values.every((one, column) => reads(figures[column], one)),
      ),
    );
  // A row may have the words of another that ties with it, so it gives up an entry if it has a second.
  const rankOf = new Map();
  const assign = (rank, tried) =>
    fitting[rank].some((entry) => {
      if (tried.has(entry)) return false;
      tried.add(entry);
      return (!rankOf.has(entry) || assign(rankOf.get(entry), tried)) && rankOf.set(entry, rank);
    });
  for (const rank of fitting.keys()) {
    const [{ text, figures, share }, wanted] = [shown[rank], ranked[rank]];
    assert.ok(assign(rank, new Set()), `${what}, row ${rank}: ${text} (${figures}) is not ${JSON.stringify(wanted)}`);
    if (total && /^\d/.test(share)) assertReads(share, wanted.values[0] / total, `${what}, share of row ${rank}`);
  }
}

function summaryRows(page, title) {
  return section(page, title)
    .locator("li")
    .evaluateAll((items) =>
      items.map((item) => ({
        text: item.querySelector(".label").textContent,
        figures: [item.querySelector(".number").firstChild.textContent],
        share: item.querySelector(".share")?.textContent,
      })),
    );
}

function tableRows(page, label, columns) {
  return list(page, label).evaluate((grid, wanted) => {
    const titles = [...grid.querySelectorAll("[role=columnheader]")].map((title) => title.textContent);
    return [...grid.querySelectorAll(".row")].map((row) => {
      const cells = wanted.map((title) => row.children[titles.indexOf(title)]);
      const figures = cells.map((cell) => cell.firstChild?.textContent ?? "");
      return { text: row.textContent, figures, share: cells[0].querySelector(".share")?.textContent };
    });
  }, columns);
}

function abortTotals(aborts, keyOf) {
  const totals = new Map();
  for (const abort of aborts) {
    const key = JSON.stringify(keyOf(abort));
    totals.set(key, (totals.get(key) ?? 0) + abort.count);
  }
  return [...totals].map(([key, count]) => ({ words: JSON.parse(key).map(short), values: [count] }));
}

const place = (file, line) => (file ? `${file}:${line}` : "");
const ABORTS = [
  ["cause", "Most frequent aborts", (it) => [it.reason, place(it.file, it.line), place(it.start_file, it.start_line)]],
  ["reason", "Aborts by reason", (it) => [it.reason]],
  ["place", "Aborts by place", (it) => [place(it.file, it.line)]],
];

async function holdFunctions(page, report, { query = "", key = "self_ns", metric = "time", noun = "function" }) {
  const total = report.totals[metric];
  await open(page, `summary?${query}`);
  const own = report.functions.map((fn) => ({ words: [fn.name, fn.paid_by[0] ? " from " : ""], values: [fn[key]] }));
  const title = noun === "library" ? "Hottest libraries" : `Hottest ${noun}s`;
  assertRanking(title, await summaryRows(page, title), own, total);
  if (noun === "function") {
    const lines = report.lines.map((it) => ({ words: [place(short(it.file), it.line)], values: [it[key]] }));
    assertRanking("Hottest lines", await summaryRows(page, "Hottest lines"), lines, total);
  }

  await open(page, `functions?${query}`);
  const rows = report.functions.map((fn) => ({
    words: [fn.name],
    values: metric === "time" ? [fn.self_ns, fn.total_ns] : [fn[key]],
  }));
  assertRanking("Functions", await tableRows(page, "Functions", ["Self", "Total"]), rows, total);
  const isUnique = ({ name }) => report.functions.filter((fn) => fn.name === name).length === 1;
  const paid = report.functions.find((fn) => fn.paid_by.length > 0 && isUnique(fn));
  if (!paid) return;
  await open(page, `functions?${query}&q=${encodeURIComponent(paid.name)}`);
  await list(page, "Functions").getByText(paid.name, { exact: true }).first().click();
  await page.locator(".panel h1").getByText(paid.name, { exact: true }).waitFor();
  const payers = paid.paid_by.map(({ file, amount }) => ({ words: [short(file)], values: [amount] }));
  assertRanking(`Payers of ${paid.name}`, await summaryRows(page, "Your lines that pay for it"), payers, total);
}

async function holdSummary(page, { time, totals, findings, activities, threads, traces, aborts, flushes }) {
  await open(page, "summary");
  const figures = { "time, ": time.total_ns, Allocated: totals.allocated, Calls: totals.calls, Samples: time.samples };
  if (traces.length > 0) {
    const attempts = sum(aborts.map((abort) => abort.count));
    Object.assign(figures, { Traces: traces.length, Aborts: attempts, Flushes: flushes.length });
  }
  for (const [label, value] of Object.entries(figures).filter(([, value]) => value > 0)) {
    assertReads(await figure(page, new RegExp(`(^| )${label}`)).innerText(), value, label);
  }
  for (const [state, ns] of Object.entries(time.by_state).filter(([, ns]) => ns > 0)) {
    const entry = page.locator(`.state-summary li:has(.state-${state}) .muted`);
    assertReads(await entry.innerText(), ns, state);
  }
  const stakes = await page.locator(".finding .stake").allInnerTexts();
  assert.equal(stakes.length, findings.length);
  findings.forEach(({ share, rule }, position) => assertReads(stakes[position], share, rule));

  const byActivity = new Map();
  for (const { activity, self_ns } of activities) byActivity.set(activity, (byActivity.get(activity) ?? 0) + self_ns);
  const done = Array.from(byActivity, ([activity, ns]) => ({ words: [activity], values: [ns] }));
  assertRanking("Activities", await summaryRows(page, "Activities"), done, time.total_ns);

  const times = threads.map(({ name, total_ns }) => ({ words: [name], values: [total_ns] }));
  if (threads.length > 1) {
    assertRanking("Busiest threads", await summaryRows(page, "Busiest threads"), times, time.total_ns);
    await open(page, "threads");
    assertRanking("Threads", await tableRows(page, "Threads", ["Total"]), times, time.total_ns);
    assert.equal(await rowCount(page, "Threads"), threads.length);
  }
}

async function holdJit(page, { time, traces, aborts }) {
  await open(page, "summary");
  const times = traces.map(({ number, self_ns }) => ({ words: [`#${number} `], values: [self_ns] }));
  assertRanking("Hottest traces", await summaryRows(page, "Hottest traces"), times, time.total_ns);
  for (const [, title, keyOf] of ABORTS) {
    assertRanking(title, await summaryRows(page, title), abortTotals(aborts, keyOf));
  }
  await open(page, "traces?shape=flat");
  assertRanking("Traces", await tableRows(page, "Traces", ["Self"]), times, time.total_ns);
  assert.equal(await rowCount(page, "Traces"), traces.length);
  for (const [by, , keyOf] of ABORTS) {
    await open(page, `aborts?by=${by}`);
    const totals = abortTotals(aborts, keyOf);
    const all = sum(aborts.map((abort) => abort.count));
    assertRanking(`Aborts by ${by}`, await tableRows(page, "Aborts", ["Times"]), totals, all);
    assert.equal(await rowCount(page, "Aborts"), totals.length);
  }
}

async function holdInstructions(page, { execution, opcodes, instructions, loops }) {
  const counted = ({ opcode, count }) => ({ words: [opcode], values: [count] });
  for (const [show, label, rows] of [
    ["opcodes", "Opcodes", opcodes],
    ["table", "Instructions", instructions],
  ]) {
    await open(page, `instructions?show=${show}`);
    assertRanking(label, await tableRows(page, label, ["Count"]), rows.map(counted), execution.instructions);
    assert.equal(await rowCount(page, label), rows.length);
  }
  await open(page, "instructions?show=loops&sort=Iterations");
  const rounds = loops.map(({ iterations, entries }) => ({ words: [], values: [iterations, entries] }));
  assertRanking("Loops", await tableRows(page, "Loops", ["Iterations", "Entries"]), rounds);
}

test("every ranking and total is that of the JSON report, for a real program on each VM", async () => {
  await visit("luacheck", "", async (page) => {
    const report = json("luacheck");
    await holdSummary(page, report);
    await holdFunctions(page, report, {});
    await holdJit(page, report);
    const allocated = { query: "metric=allocated", key: "allocated_bytes", metric: "allocated" };
    await holdFunctions(page, json("luacheck-allocated"), allocated);
    await holdFunctions(page, json("luacheck-dir"), { query: "group=dir", noun: "folder" });
  });
  await visit("erlc", "", async (page) => {
    await holdSummary(page, json("erlc"));
    await holdFunctions(page, json("erlc"), {});
    await holdFunctions(page, json("erlc-module"), { query: "group=module", noun: "module" });
  });
  await visit("erlc-native", "", async (page) => {
    await holdFunctions(page, json("erlc-native"), {});
    await holdFunctions(page, json("erlc-native-library"), { query: "group=library", noun: "library" });
  });
  for (const name of ["zexus", "primes"]) {
    await visit(name, "", async (page) => {
      await holdSummary(page, json(name));
      await holdFunctions(page, json(name), {});
      await holdInstructions(page, json(name));
    });
  }
});

test("the diff page has both commands, the text's speed-up, and each run's own aborts", () =>
  visit("flushes", "", async (page) => {
    const [text, { total }] = [read("flushes.txt"), json("flushes")];
    const [old, next] = await page.locator(".run-facts").allInnerTexts();
    assert.match(old, /luajit .*luacheck -q .*traces, .* flushes$/s);
    assert.match(next, /luajit .*orders\.lua/);
    const verdict = total.noise ? "within sampling noise" : /[\d.]+× as \w+/.exec(text)[0];
    assert.ok((await figure(page, "Time").innerText()).endsWith(verdict));

    const before = json("luacheck").aborts;
    for (const [by, , keyOf] of ABORTS) {
      await open(page, `aborts?by=${by}&sort=Times+old`);
      assertRanking(by, await tableRows(page, "Aborts", ["Times old"]), abortTotals(before, keyOf));
    }
  }));
