import Prism from "prismjs/components/prism-core";
import "prismjs/components/prism-clike";
import "prismjs/components/prism-c";
import "prismjs/components/prism-elixir";
import "prismjs/components/prism-erlang";
import "prismjs/components/prism-javascript";
import "prismjs/components/prism-lua";
import "prismjs/components/prism-python";
import { addTo, heaviest } from "../../collections";

Prism.manual = true;

export type Token = [kind: string, text: string];

/** Past this many characters, highlighting would hold up the page. */
const LONGEST_TEXT = 1_000_000;
const LONGEST_LINE = 1000;

const LANGUAGES = new Map(
  Object.entries({
    lua: "lua",
    erl: "erlang",
    hrl: "erlang",
    escript: "erlang",
    ex: "elixir",
    exs: "elixir",
    py: "python",
    js: "javascript",
    c: "c",
    h: "c",
  }),
);

function byExtension(path: string): string | undefined {
  return LANGUAGES.get(path.slice(path.lastIndexOf(".") + 1));
}

/** A source that is no file is taken to be in the language of most that are. */
export function languageOf(path: string, allPaths: string[]): string {
  const counts = new Map<string | undefined, number>();
  for (const other of allPaths) addTo(counts, byExtension(other), 1);
  counts.delete(undefined);
  return byExtension(path) ?? heaviest(counts, ([, count]) => count)[0]?.[0] ?? "clike";
}

/** The tokens of each line. Only text comes out, never markup. */
export function highlight(lines: string[], language: string): Token[][] {
  const text = lines.join("\n");
  const grammar = Prism.languages[language];
  const tooLong = text.length > LONGEST_TEXT || lines.some((line) => line.length > 10 * LONGEST_LINE);
  if (!grammar || tooLong) return lines.map((line) => [["", line.slice(0, LONGEST_LINE)]]);
  const tokens: Token[][] = [[]];
  const add = (stream: Prism.TokenStream, kind: string): void => {
    if (Array.isArray(stream)) for (const part of stream) add(part, kind);
    else if (typeof stream !== "string") add(stream.content, kind || stream.type);
    else {
      for (const [position, part] of stream.split("\n").entries()) {
        if (position > 0) tokens.push([]);
        tokens.at(-1)?.push([kind, part]);
      }
    }
  };
  add(Prism.tokenize(text, grammar), "");
  return tokens;
}
