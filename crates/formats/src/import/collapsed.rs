//! `frame;frame;frame WEIGHT`, with whatever else got into the file.

use std::io::Read;

use rustc_hash::FxHashMap;
use vmscope_model::{
    Context, Frame, FunctionId, Method, Metric, Order, Profile, Run, Sample, Stack, StackId, State,
    Thread,
};

use super::text::for_each_line;
use super::{DEPTH, FUNCTIONS, ImportError, Imported, Limit};
use crate::row;
use crate::tree::{NodeId, ROOT, Tree};

const NODES: Limit = Limit { most: 30_000_000, what: "30 million distinct stacks" };
const NAME_BYTES: Limit = Limit { most: 256 << 20, what: "256 MiB of distinct names" };
/// Sums of weights must fit the 64-bit integers of other formats.
const TOTAL: Limit = Limit { most: 9_000_000, what: "9e18 as the sum of its counts" };

pub fn read(input: &mut dyn Read, name: &str) -> Result<Profile, ImportError> {
    let mut reader = Reader::default();
    let first_invalid = for_each_line(input, |number, line| reader.line(number, line))?;
    reader.settle_doubts()?;
    reader.check()?;

    let mut imported = Imported::new("collapsed", name, Run::default());
    if let Some(line) = first_invalid {
        let message = format!("line {line} is not UTF-8; such bytes were replaced by U+FFFD");
        imported.builder.warn("not-utf8", message);
    }
    if let Some((line, text)) = &reader.unreadable.first {
        let rows = match reader.unreadable.count {
            1 => "1 row that is not a stack with a count was left out:".into(),
            count => {
                format!("{count} rows that are not stacks with a count were left out; the first is")
            }
        };
        imported.builder.warn("unreadable-rows", format!("{rows} line {line}, {text:?}"));
    }
    if let Some((line, text)) = &reader.two_numbers.first {
        let message = format!(
            "line {line} ends in two numbers, {text:?}; in such rows the first was read as a part \
             of the name"
        );
        imported.builder.warn("number-in-name", message);
    }
    Ok(reader.finish(imported, name))
}

/// Rows of one kind.
#[derive(Default)]
struct Tally {
    count: usize,
    /// Its line's number, and a little of its text.
    first: Option<(usize, String)>,
}

impl Tally {
    fn add(&mut self, count: usize, line: usize, text: &str) {
        self.count += count;
        if self.first.as_ref().is_none_or(|(first, _)| line < *first) {
            self.first = Some((line, text.chars().take(60).collect()));
        }
    }
}

/// The rows with the same single frame, which may be a title or a message that ends in a number.
struct Doubt {
    rows: usize,
    weight: f64,
    first_line: usize,
    first_row: String,
}

#[derive(Default)]
struct Reader {
    tree: Tree,
    labels: FxHashMap<Box<str>, u32>,
    /// The latest stack, and for each of its frames where it ends and its node. Most rows start
    /// as the one before them does.
    previous: String,
    path: Vec<(usize, NodeId)>,
    doubts: FxHashMap<String, Doubt>,
    /// Of what `labels` and `doubts` keep.
    name_bytes: usize,
    rows: usize,
    has_calls: bool,
    total: f64,
    unreadable: Tally,
    two_numbers: Tally,
}

fn is_padding(character: char) -> bool {
    // Byte-order marks turn up anywhere in files that were joined, and DOS ends text with ^Z.
    character.is_whitespace() || matches!(character, '\u{feff}' | '\u{1a}' | '\0')
}

/// Names with blanks end in a bracket, as in `run (main.lua:1)` and `draw(int, int)`.
fn reads_as_prose(frame: &str) -> bool {
    frame.ends_with([':', '='])
        || (frame.contains([' ', '\t']) && !frame.ends_with([')', ']', '>']))
}

fn has_comma_in_number(word: &str) -> bool {
    let is_digits = |group: &str| !group.is_empty() && group.bytes().all(|it| it.is_ascii_digit());
    word.contains(',') && word.split([',', '.']).all(is_digits)
}

impl Reader {
    fn line(&mut self, number: usize, line: &str) -> Result<(), ImportError> {
        let line = line.trim_matches(is_padding);
        if line.is_empty() || row::is_comment(line) {
            return Ok(());
        }
        let (stack, count) = line.rsplit_once(char::is_whitespace).unwrap_or(("", line));
        let stack = stack.trim_end_matches(|last: char| last == ';' || last.is_whitespace());
        let is_lone = row::frame_length(stack) == stack.len();
        match row::weight(count).filter(|_| !stack.is_empty()) {
            Some(weight) if is_lone && reads_as_prose(stack) => {
                let new =
                    || Doubt { rows: 0, weight: 0.0, first_line: number, first_row: line.into() };
                let doubt = self.doubts.entry(stack.into()).or_insert_with(new);
                if doubt.rows == 0 {
                    self.name_bytes += stack.len() + line.len();
                    NAME_BYTES.check(self.name_bytes)?;
                }
                doubt.rows += 1;
                doubt.weight += weight;
                FUNCTIONS.check(self.doubts.len())
            }
            Some(weight) => {
                self.has_calls |= !is_lone;
                self.count_rows(1, number, line, stack);
                self.add(stack, weight)
            }
            None if !is_lone && has_comma_in_number(count) => {
                Err(ImportError::Comma { line: number, text: count.chars().take(60).collect() })
            }
            None => {
                self.unreadable.add(1, number, line);
                Ok(())
            }
        }
    }

    fn count_rows(&mut self, rows: usize, number: usize, line: &str, stack: &str) {
        self.rows += rows;
        if let Some(blank) = row::blank_before_number(stack) {
            self.two_numbers.add(rows, number, &line[blank + 1..]);
        }
    }

    fn add(&mut self, stack: &str, weight: f64) -> Result<(), ImportError> {
        // A frame ends where it did if its semicolon and the character after it are the same.
        let shared = common_prefix(self.previous.as_bytes(), stack.as_bytes());
        self.path.truncate(self.path.partition_point(|(end, _)| end + 1 < shared));
        let (mut start, mut node) =
            self.path.last().map_or((0, ROOT), |(end, node)| (end + 1, *node));
        while start < stack.len() {
            let end = start + row::frame_length(&stack[start..]);
            let frame = stack[start..end].trim();
            if !frame.is_empty() {
                let label = self.label(frame)?;
                node = self.tree.child(node, label);
                self.path.push((end, node));
                DEPTH.check(self.path.len())?;
            }
            start = end + 1;
        }
        stack.clone_into(&mut self.previous);
        self.tree.add(node, weight);
        self.total += weight;
        TOTAL.check((self.total / 1e12).ceil() as usize)?;
        NODES.check(self.tree.nodes.len())
    }

    fn label(&mut self, frame: &str) -> Result<u32, ImportError> {
        if let Some(&label) = self.labels.get(frame) {
            return Ok(label);
        }
        self.name_bytes += frame.len();
        NAME_BYTES.check(self.name_bytes)?;
        let label = self.labels.len() as u32;
        self.labels.insert(frame.into(), label);
        FUNCTIONS.check(self.labels.len()).map(|()| label)
    }

    /// A doubtful row is a stack if other stacks have its frame, or if no stack has a second frame.
    fn settle_doubts(&mut self) -> Result<(), ImportError> {
        let mut doubts: Vec<_> = self.doubts.drain().collect();
        doubts.order_by_key(|(_, doubt)| doubt.first_line);
        for (frame, doubt) in doubts {
            let is_flat_stack = !self.has_calls && !frame.ends_with([':', '=']);
            if is_flat_stack || self.labels.contains_key(frame.as_str()) {
                self.count_rows(doubt.rows, doubt.first_line, &doubt.first_row, &frame);
                self.add(&frame, doubt.weight)?;
            } else {
                self.unreadable.add(doubt.rows, doubt.first_line, &doubt.first_row);
            }
        }
        Ok(())
    }

    fn check(&self) -> Result<(), ImportError> {
        match (self.unreadable.first.clone(), self.two_numbers.first.clone()) {
            (Some((line, text)), _) if !self.has_calls && self.unreadable.count > self.rows => {
                Err(ImportError::NoStacks { line, text })
            }
            (_, Some((line, text))) if self.two_numbers.count == self.rows => {
                Err(ImportError::TwoColumns { line, text })
            }
            _ if self.rows == 0 => Err(ImportError::OnlyComments),
            _ => Ok(()),
        }
    }

    fn finish(self, mut imported: Imported, name: &str) -> Profile {
        let mut labels: Vec<_> = self.labels.into_iter().collect();
        labels.order_by_key(|(_, label)| *label);
        let functions: Vec<FunctionId> =
            labels.iter().map(|(frame, _)| imported.function(frame, None)).collect();
        let Imported { mut builder, process, .. } = imported;
        let thread = builder.thread(Thread::named(process, name));
        let weight = Metric { name: "weight".into(), unit: String::new(), method: Method::Sampled };
        let metric = builder.metric(weight);

        // The tree has shared the stacks and added up the rows, so the builder need not.
        let mut profile = builder.finish();
        let stack_of = |node: NodeId| node.checked_sub(1).map(StackId);
        for (at, node) in (ROOT..).zip(self.tree.nodes) {
            let stack = stack_of(at);
            if let Some(id) = stack {
                let frame = Frame::of(functions[node.label as usize]);
                profile.stacks.insert(id, Stack { caller: stack_of(node.parent), frame });
            }
            if node.own > 0.0 {
                let (context, amount) = (Context::new(thread, stack, State::Unknown), node.own);
                profile.samples.push(Sample { at_ns: 0, context, metric, count: 0, amount });
            }
        }
        profile
    }
}

fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let blocks = a.as_chunks::<16>().0.iter().zip(b.as_chunks::<16>().0);
    let start = 16 * blocks.take_while(|(a, b)| a == b).count();
    start + a[start..].iter().zip(&b[start..]).take_while(|(a, b)| a == b).count()
}
