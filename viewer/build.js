// Bundles the viewer into the page that crates/report fills with data.
import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { buildSync } from "esbuild";

const BUNDLED_PACKAGES = ["preact", "prismjs"];

function bundle(entry) {
  const { outputFiles } = buildSync({
    absWorkingDir: import.meta.dirname,
    entryPoints: [entry],
    bundle: true,
    minify: true,
    write: false,
    legalComments: "none",
    target: ["chrome114", "firefox125", "safari17"],
  });
  const text = outputFiles[0].text.trim();
  if (/<!--|<\/(script|style)/i.test(text)) throw new Error(`${entry} holds text that would end its element`);
  return text;
}

const read = (path) => readFileSync(new URL(path, import.meta.url), "utf8");
const hash = (text) => `'sha256-${createHash("sha256").update(text).digest("base64")}'`;

const licences = BUNDLED_PACKAGES.map((name) => `${name}: ${read(`node_modules/${name}/LICENSE`)}`);
const script = `/* This page includes:\n\n${licences.join("\n").replaceAll("\r", "")}*/\n${bundle("src/main.tsx")}`;
const style = bundle("src/styles/index.css");
const policy = `default-src 'none'; script-src ${hash(script)}; style-src ${hash(style)}; img-src data:; base-uri 'none'; form-action 'none'`;

writeFileSync(
  new URL("../crates/report/src/html/generated/page.html", import.meta.url),
  read("src/page.html")
    .replace("%POLICY%", policy)
    .replace("<!--style-->", () => `<style>${style}</style>`)
    .replace("<!--script-->", () => `<script>${script}</script>`),
);
