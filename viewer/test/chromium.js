import { chromium } from "playwright-core";

export function launch() {
  if (!process.env.CHROMIUM) throw new Error("CHROMIUM must be the path of the browser.");
  return chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--disable-gpu", "--disable-quic"] });
}
