/** The blocks that crates/report/src/html writes. A number that refers to a row is its position. */

export type Columns<Row> = { [Key in keyof Row]: Row[Key][] };

export function rows<Row>(columns: Columns<Row>): (Row & { id: number })[] {
  const entries = Object.entries<unknown[]>(columns);
  return Array.from({ length: entries[0]?.[1].length ?? 0 }, (_, id) => {
    const row: Record<string, unknown> = { id };
    for (const [key, column] of entries) row[key] = column[id];
    return row as Row & { id: number };
  });
}

/** The reverse of `rows`. `like` has the keys. */
export function columns<Row>(like: Columns<Row>, items: Row[]): Columns<Row> {
  const keys = Object.keys(like) as (keyof Row)[];
  return Object.fromEntries(keys.map((key) => [key, items.map((row) => row[key])])) as Columns<Row>;
}

export type Pairs = [string, string][];
export type Place = [fn: number, pc: number | null, line: number | null];

export interface Process {
  host: string;
  pid: number | null;
  runtime: string;
  version: string;
  command: string[];
  settings: Pairs;
}

export interface Run {
  version: string;
  command: string[];
  startedMs: number;
  exact: boolean;
  wall: boolean;
  rateHz: number | null;
  labels: Pairs;
  complete: boolean;
  durationNs: number;
  lostSamples: number;
  warnings: string[];
  processes: Columns<Process>;
}

export interface Metric {
  name: string;
  unit: string;
  method: "sampled" | "counted" | "estimated";
}

export interface Fn {
  name: string;
  kind: "script" | "builtin" | "native" | "marker";
  /** It is the user's own code. */
  isUsers: boolean;
  /** Only a frame of the native stack has one. */
  library: string | null;
  source: number | null;
  first: number | null;
  last: number | null;
  instructions: number;
  marks: string[];
}

export interface Thread {
  process: number;
  name: string;
  kind: string | null;
  label: string | null;
  application: string | null;
}

export interface Grouping {
  key: string;
  noun: string;
  names: string[];
  /** By function: a position in `names`. */
  ofFunction: number[];
  /** By activity, for libraries alone. */
  ofActivity: (number | null)[];
}

/** A caller always comes before its callees. */
export interface Stack {
  caller: number | null;
  function: number;
  pc: number | null;
  first: number | null;
  last: number | null;
}

export interface Context {
  thread: number;
  stack: number | null;
  state: number;
  activity: number | null;
  trace: number | null;
  snapshot: number | null;
  offset: number | null;
  /** The spans that it is in: a position in `spans.paths`. */
  path: number | null;
  /** Only a wait has one. */
  awaited: number | null;
  /** The nearest line of the user's: a position in `lines`. Null throughout without spans and waits. */
  line: number | null;
  /** Another metric has this waiting too. */
  isEcho: boolean;
}

/** The samples of a kept span or of an inventory. */
export type Held = Columns<Omit<Sample, "tick">>;

export interface SpanTally {
  name: number;
  process: number;
  atUs: number;
  totalNs: number;
  minNs: number;
  maxNs: number;
  bins: [ns: number, spans: number][];
}

export interface KeptSpan {
  name: number;
  thread: number;
  atUs: number;
  totalNs: number;
  samples: Held;
}

/** What slow spans did that the others did not. */
export interface Cause {
  name: number;
  doing: string;
  isMain: boolean;
  place: Place | null;
  callers: Place[];
  hottest: [Place, share: number] | null;
  /** The calls from the place to the hottest line, innermost first. */
  through: Place[];
  spans: number;
  meanNs: number;
  othersMeanNs: number;
}

export interface Spans {
  names: string[];
  paths: number[][];
  /** The longest that a tally covers. */
  intervalNs: number;
  tallies: Columns<SpanTally>;
  /** Of each name, the slowest first. */
  kept: Columns<KeptSpan>;
  slowAbove: [name: number, ns: number][];
  causes: Columns<Cause>;
}

export type Points = [atUs: number, value: number][];

export interface Series {
  process: number;
  thread: number | null;
  points: Points;
}

export interface Growth {
  metric: number;
  place: Place | null;
  path: [words: string, frames: number[]] | null;
  first: number;
  last: number;
  isSteady: boolean;
  points: Points;
}

export interface Levels {
  heaps: Columns<Series>;
  mailboxes: Columns<Series>;
  /** In the order of time. */
  inventories: Columns<{ process: number; metric: number; atUs: number; samples: Held }>;
  growth: Columns<Growth>;
  /** All that the last censuses have. */
  retained: number;
  /** A tree, each row after its holder. */
  holders: Columns<{ depth: number; frames: number[]; steps: string; bytes: number; objects: number }>;
}

export interface Sample {
  tick: number;
  metric: number;
  context: number;
  amount: number;
  count: number;
}

export interface Trace {
  thread: number;
  number: number;
  atUs: number;
  kind: "root" | "side" | "stitch";
  parent: number | null;
  parentExit: number | null;
  start: Place;
  linkKind: string;
  link: number | null;
  callee: number | null;
  irCount: number;
  machineBytes: number;
}

export interface Exit {
  trace: number;
  number: number;
  count: number;
  exact: boolean;
  to: number | null;
}

export interface Abort {
  thread: number;
  code: string;
  reason: string;
  parent: number | null;
  parentExit: number | null;
  start: Place;
  place: Place;
  blacklisted: boolean;
  /** Whether the recording has the bytecode that it went through. */
  hasSteps: boolean;
}

export interface Flush {
  thread: number;
  atUs: number;
  reason: string;
  traces: number;
  machineBytes: number;
}

export interface Finding {
  rule: string;
  title: string;
  evidence: string[];
  advice: string;
  share: number;
  stake: "time" | "memory";
  place: Place | null;
  related: [Place, string][];
  traces: number[];
}

export interface Overview {
  run: Run;
  firstMetric: number;
  sortsByTotal: boolean;
  /** What a frame is: a function, or a group such as a module. */
  noun: string;
  groupings: Columns<Grouping>;
  metrics: Columns<Metric>;
  threads: Columns<Thread>;
  /** `lines` is null where the text was not recorded. */
  sources: Columns<{ name: string; lines: number | null }>;
  functions: Columns<Fn>;
  stacks: Columns<Stack>;
  /** Zero where samples have no times. */
  tickNs: number;
  /** What ran below a frame: a routine of the VM, a native symbol, or the kernel. */
  activities: Columns<{ name: string; isRoutine: boolean }>;
  contexts: Columns<Context>;
  /** Without those of levels. */
  samples: Columns<Sample>;
  lines: Place[];
  /** What a wait is for, with the threads that go by that name. */
  awaited: Columns<{ name: string; threads: number[] }>;
  spans: Spans;
  levels: Levels;
  throttling: string[];
  jit: {
    traces: Columns<Trace>;
    exits: Columns<Exit>;
    aborts: Columns<Abort>;
    attempts: Columns<{ abort: number; tick: number; count: number }>;
    flushes: Columns<Flush>;
  };
  findings: Columns<Finding>;
  glossary: { opcodes: Pairs; ir: Pairs; aborts: Pairs };
}

export interface Instruction {
  pc: number;
  opcode: string;
  operands: string;
  comment: string;
  line: number | null;
  target: number | null;
}

export interface CodeBlock {
  text: string | null;
  functions: [number, Columns<Instruction>][];
}

export type LinksBlock = [number, Columns<{ pc: number; trace: number; stepLessPc: number }>][];

/** In a listing, text is a position in `words`. */
export interface ListingsBlock<Item> {
  words: string[];
  items: Item[];
}

export type Steps = Columns<{
  function: number;
  pc: number | null;
  depth: number;
  patch: [opcode: number, trace: number] | null;
}>;

export interface TraceListing {
  steps: Steps;
  ir: Columns<{
    opcode: number;
    kind: number;
    flags: number;
    location: number;
    operands: number;
    usesBack: number[];
    stepChange: number | null;
  }>;
  snapshots: Columns<{ ir: number; text: number; resume: Place | null }>;
  machine: Columns<{
    gap: number;
    length: number;
    text: number;
    exit: number | null;
    trace: number | null;
    irChange: number | null;
    irMore: number;
  }>;
  address: string;
  loopOffset: number | null;
}

/** What instructions, opcodes and loops have in common. A cost is a metric and its amount. */
export interface Executed {
  count: number;
  totalNs: number | null;
  costs: [number, number][];
}

/** Times in nanoseconds. Bin `n` starts at 2 ** (n / 2). */
export interface Spread {
  timed: number;
  min: number;
  p50: number;
  p95: number;
  p99: number;
  max: number;
  bins: [bin: number, executions: number][];
}

export interface InstructionStats extends Executed {
  place: Place;
  opcode: string;
  operands: string;
  comment: string;
  spread: Spread | null;
  branch: [taken: number, notTaken: number] | null;
  reads: number | null;
  writes: number | null;
}

export interface Loop extends Executed {
  place: Place;
  endPc: number;
  entries: number;
  iterations: number;
  parent: number | null;
  depth: number;
}

export interface ExecutionBlock {
  level: string;
  count: number;
  unique: number;
  perSecond: number | null;
  overheadNs: number | null;
  clockFloorNs: number | null;
  timeMethod: Metric["method"] | null;
  instructions: Columns<InstructionStats>;
  opcodes: Columns<Executed & { opcode: string }>;
  pairs: Columns<{ first: string; second: string; count: number }>;
  loops: Columns<Loop>;
  jumps: Columns<{ function: number; from: number; to: number; count: number }>;
}

export interface Change {
  old: number;
  new: number;
  /** Sampling alone could have made the difference. */
  noise: boolean;
}

/** Something that either profile has, or both. */
export interface Paired {
  status: "came" | "went" | "stayed";
  position: string;
  old: number | null;
  new: number | null;
}

export interface DiffBlock {
  files: [string, string];
  runs: [Run, Run];
  /** Such as "12 traces, 3 aborts". */
  jit: [string, string];
  caveats: string[];
  metric: string;
  unit: string;
  total: Change;
  /** The span that all amounts are per. */
  per: string | null;
  spans: Columns<{ name: string; count: Change; mean: Change }>;
  holders: Columns<{ path: string; change: Change }>;
  metrics: Columns<{ name: string; unit: string; change: Change }>;
  states: Columns<{ state: number; change: Change }>;
  activities: Columns<{ name: string; change: Change }>;
  functions: Columns<{ name: string; position: string; isNative: boolean; own: Change; total: Change }>;
  findings: Columns<Paired & { title: string; advice: string }>;
  aborts: Columns<Paired & { reason: string; start: string }>;
  opcodes: Columns<{ measure: string; opcode: string; change: Change }>;
  frames: Columns<{ caller: number | null; function: number; change: Change }>;
}
