//! The line to change. The VM marks a line only where something can fail, a tail call leaves no
//! frame, and a call that others pay for may have no sample. The source text fills those gaps.

use std::ops::RangeInclusive;

use vmscope_advice::{Spot, Stake};
use vmscope_analysis::lines_from;
use vmscope_model::*;

use crate::node::Node;

/// What tells the line that is looked for.
pub trait Words {
    fn are_in(&self, line: &str) -> bool;
}

/// Any of them. One that starts with a letter must start a name.
impl Words for [&str] {
    fn are_in(&self, line: &str) -> bool {
        self.iter().any(|word| {
            let starts_name = word.starts_with(char::is_alphabetic);
            let mut found = line.match_indices(word);
            found.any(|(at, _)| !(starts_name && line[..at].ends_with(is_in_name)))
        })
    }
}

impl<const N: usize> Words for [&str; N] {
    fn are_in(&self, line: &str) -> bool {
        self[..].are_in(line)
    }
}

impl Node<'_> {
    /// The user's line that has most of the stake.
    pub fn sampled_place(&self, stake: &Stake<'_>) -> Option<SourcePlace> {
        stake.ranked(|spot| spot.line).first().map(|(place, _)| *place)
    }

    /// The user's line that has most of the stake, moved to where one of the words is written.
    pub fn place(&self, stake: &Stake<'_>, words: &(impl Words + ?Sized)) -> Option<SourcePlace> {
        let own_frame = |spot: &Spot| self.frames(spot).find(|it| self.is_users(it.function));
        let frame = stake.ranked(own_frame).first()?.0;
        let sampled = self.line_of(frame);
        let within = |lines: Option<Lines>| self.written_in(frame.function, lines?, words);
        let found = within(self.profile.lines(frame))
            .or_else(|| self.tail_call(sampled, words))
            .or_else(|| within(self.profile.functions[frame.function].lines));
        found.or(Some(sampled))
    }

    /// Where one of the words is written: in a function on the stake's stacks, the innermost and
    /// costliest first.
    pub fn written_under(
        &self,
        stake: &Stake<'_>,
        words: &(impl Words + ?Sized),
    ) -> Option<SourcePlace> {
        const MOST_STACKS: usize = 8;
        let stacks = stake.ranked(|spot| spot.context.stack).into_iter().take(MOST_STACKS);
        let frames = stacks.flat_map(|(stack, _)| self.profile.frames(Some(stack)));
        frames.filter(|frame| self.is_users(frame.function)).find_map(
            |Frame { function, .. }| {
                self.written_in(function, self.profile.functions[function].lines?, words)
            },
        )
    }

    /// The likeliest line of the user's recorded files that has one of the words.
    pub fn written_anywhere(&self, words: &[&str]) -> Option<SourcePlace> {
        let (source, line) = self.likeliest(self.written(words))?;
        self.at(source, line)
    }

    /// The one line of the user's recorded files that has one of the words.
    pub fn written_once(&self, words: &(impl Words + ?Sized)) -> Option<SourcePlace> {
        let mut found = self.written(words);
        let (source, line) = found.next().filter(|_| found.next().is_none())?;
        self.at(source, line)
    }

    fn written_in(
        &self,
        function: FunctionId,
        lines: Lines,
        words: &(impl Words + ?Sized),
    ) -> Option<SourcePlace> {
        let source = self.profile.functions[function].source?;
        let found = lines_with(self.text(source), lines.first..=lines.last, words);
        let (_, line) = self.likeliest(found.map(|line| (source, line)))?;
        Some(SourcePlace { function, line: Some(line) })
    }

    /// A line with one of the words, in a function that the sampled line calls.
    fn tail_call(
        &self,
        sampled: SourcePlace,
        words: &(impl Words + ?Sized),
    ) -> Option<SourcePlace> {
        let text = self.text(self.profile.functions[sampled.function].source?);
        let call = lines_from(text, (sampled.line? as usize).checked_sub(1)?).next()?;
        // The head of a definition is no call.
        let call = defined_name(call).and_then(|it| call.split_once(it)).map_or(call, |it| it.1);
        let is_called = |name: &str| {
            call.match_indices(&format!("{name}(")).any(|(at, _)| !call[..at].ends_with(is_in_name))
        };
        let called = self.written(words).filter(|&(source, line)| {
            let above = self.text(source).lines().take(line as usize);
            above.filter_map(defined_name).last().is_some_and(is_called)
        });
        let (source, line) = self.likeliest(called)?;
        self.at(source, line)
    }

    /// Whether one of the words is among the lines at which the user's innermost function stands.
    pub fn stands_at(&self, spot: &Spot, words: &[&str]) -> bool {
        let frame = self.frames(spot).find(|it| self.is_users(it.function));
        let written = |it: Frame| self.written_in(it.function, self.profile.lines(it)?, words);
        frame.and_then(written).is_some()
    }

    /// Whether a sample was taken in the body of the clause that has this place.
    pub fn has_run(&self, place: SourcePlace) -> bool {
        let source = self.profile.functions[place.function].source;
        source.zip(place.line).is_some_and(|(source, line)| self.clause_has_run(source, line))
    }

    /// Of several lines, the first that a sample has, or else the first in a clause that one has.
    fn likeliest(&self, lines: impl Iterator<Item = (SourceId, u32)>) -> Option<(SourceId, u32)> {
        lines.min_by_key(|at| (!self.sampled_lines.contains(at), !self.clause_has_run(at.0, at.1)))
    }

    fn clause_has_run(&self, source: SourceId, line: u32) -> bool {
        let numbered = self.text(source).lines().zip(1..);
        let heads = numbered.filter(|(text, _)| defined_name(text).is_some()).map(|(_, at)| at);
        let (above, below): (Vec<u32>, Vec<u32>) = heads.partition(|&head| head <= line);
        let body = above.last().map_or(0, |head| head + 1)..*below.first().unwrap_or(&u32::MAX);
        self.sampled_lines.iter().any(|(file, at)| *file == source && body.contains(at))
    }

    fn written(&self, words: &(impl Words + ?Sized)) -> impl Iterator<Item = (SourceId, u32)> {
        let own = self.profile.functions.iter().filter(|(id, _)| self.is_users(*id));
        distinct(own.filter_map(|(_, function)| function.source).collect()).into_iter().flat_map(
            move |id| lines_with(self.text(id), 1..=u32::MAX, words).map(move |line| (id, line)),
        )
    }

    /// A function without a sample is not in the recording, so its nearest neighbour names the file.
    fn at(&self, source: SourceId, line: u32) -> Option<SourcePlace> {
        let distance = |it: Lines| {
            (it.first.saturating_sub(line).max(line.saturating_sub(it.last)), it.last - it.first)
        };
        let neighbours = self.profile.functions.iter().filter(|(_, it)| it.source == Some(source));
        let (function, _) =
            neighbours.min_by_key(|(_, it)| it.lines.map_or((u32::MAX, 0), distance))?;
        Some(SourcePlace { function, line: Some(line) })
    }

    fn text(&self, source: SourceId) -> &str {
        self.profile.sources[source].text.as_deref().unwrap_or_default()
    }
}

pub fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '?' | '!')
}

/// Leaves out comments and attributes.
fn lines_with(
    text: &str,
    among: RangeInclusive<u32>,
    words: &(impl Words + ?Sized),
) -> impl Iterator<Item = u32> {
    let is_code = |line: &str| {
        let start = line.trim_start();
        !line.starts_with('-') && !["%%", "% ", "# ", "@"].iter().any(|it| start.starts_with(it))
    };
    let skipped = among.start().saturating_sub(1);
    let lines = lines_from(text, skipped as usize).zip(skipped + 1..=*among.end());
    lines.filter(move |(line, _)| is_code(line) && words.are_in(line)).map(|(_, number)| number)
}

/// The function whose clause starts on this line.
fn defined_name(line: &str) -> Option<&str> {
    let elixir = ["def ", "defp "].iter().find_map(|it| line.trim_start().strip_prefix(it));
    let rest = elixir.unwrap_or(line);
    let (name, after) = rest.split_at(rest.find(|it| !is_in_name(it))?);
    (!name.is_empty() && (elixir.is_some() || after.starts_with('('))).then_some(name)
}

#[test]
fn words_are_found_in_code_only() {
    let text = "%% receive\n-export([receive_all/0]).\nf() ->\n    do_receive(),\n    receive ok -> ok end.";
    let found = |among| Vec::from_iter(lines_with(text, among, &["receive"]));
    assert_eq!([1..=u32::MAX, 5..=5, 0..=4, 6..=9].map(found), [&[5][..], &[5], &[], &[]]);
}

#[test]
fn a_clause_names_its_function() {
    assert_eq!(defined_name("fetch(Key) ->"), Some("fetch"));
    assert_eq!(defined_name("  defp known?(key), do: key"), Some("known?"));
    assert_eq!(defined_name("    fetch(Key),"), None);
    assert_eq!(defined_name("defmodule Shop do"), None);
}
