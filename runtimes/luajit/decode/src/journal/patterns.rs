//! Whether a Lua pattern backtracks on a text, found by matching it again and counting the steps.

/// An ordinary pattern looks at each byte once or twice, and a loose one a few times.
const MOST_STEPS_PER_BYTE: usize = 20;
const SHORTEST_TEXT: usize = 64;

/// `None` for a pattern that is malformed or refers to a capture. With `is_repeated`, the search
/// goes on after a match, as in `gsub`.
pub fn backtracks(text: &[u8], pattern: &[u8], is_repeated: bool) -> Option<bool> {
    let (is_anchored, pattern) =
        pattern.strip_prefix(b"^").map_or((false, pattern), |rest| (true, rest));
    let mut matcher = Matcher { text, items: parse(pattern)?, steps: 0, reach: 0 };
    let mut start = 0;
    while start <= text.len() && !matcher.is_spent() {
        match matcher.run(start, 0) {
            _ if is_anchored => break,
            Some(_) if !is_repeated => break,
            end => start = end.unwrap_or(0).max(start + 1),
        }
    }
    Some(matcher.steps > MOST_STEPS_PER_BYTE * matcher.reach.max(SHORTEST_TEXT))
}

#[derive(Clone, Copy)]
enum Item {
    /// A class, and the sign that repeats it.
    Single(Class, Option<u8>),
    Balanced(u8, u8),
    Frontier(Class),
    End,
}

/// A bit for each byte.
#[derive(Clone, Copy)]
struct Class([u128; 2]);

impl Class {
    fn of(has: impl Fn(u8) -> bool) -> Self {
        let half = |first: u8| (0..128).filter(|bit| has(first + bit)).map(|bit| 1 << bit).sum();
        Self([half(0), half(128)])
    }

    fn has(self, byte: u8) -> bool {
        self.0[usize::from(byte >> 7)] >> (byte & 127) & 1 == 1
    }
}

/// Whether a byte fits `%letter`.
fn is_in_named_class(letter: u8, byte: u8) -> bool {
    let fits = match letter.to_ascii_lowercase() {
        b'a' => byte.is_ascii_alphabetic(),
        b'c' => byte.is_ascii_control(),
        b'd' => byte.is_ascii_digit(),
        b'g' => byte.is_ascii_graphic(),
        b'l' => byte.is_ascii_lowercase(),
        b'p' => byte.is_ascii_punctuation(),
        b's' => byte.is_ascii_whitespace() || byte == 0x0b,
        b'u' => byte.is_ascii_uppercase(),
        b'w' => byte.is_ascii_alphanumeric(),
        b'x' => byte.is_ascii_hexdigit(),
        b'z' => byte == 0,
        _ => return letter == byte,
    };
    fits != letter.is_ascii_uppercase()
}

/// The class that a pattern starts with, and the rest.
fn parse_class(pattern: &[u8]) -> Option<(Class, &[u8])> {
    let (is_negated, mut rest) = match pattern {
        [b'[', b'^', rest @ ..] => (true, rest),
        [b'[', rest @ ..] => (false, rest),
        [b'%', letter, rest @ ..] => {
            return Some((Class::of(|it| is_in_named_class(*letter, it)), rest));
        }
        [b'%'] | [] => return None,
        [first, rest @ ..] => return Some((Class::of(|it| [b'.', it].contains(first)), rest)),
    };
    let mut members = Class([0; 2]);
    loop {
        let (more, after) = match rest {
            [b'%', letter, after @ ..] => (Class::of(|it| is_in_named_class(*letter, it)), after),
            [low, b'-', high, after @ ..] if *high != b']' => {
                (Class::of(|it| (*low..=*high).contains(&it)), after)
            }
            [only, after @ ..] => (Class::of(|it| it == *only), after),
            [] => return None,
        };
        (members.0[0], members.0[1], rest) =
            (members.0[0] | more.0[0], members.0[1] | more.0[1], after);
        if let [b']', after @ ..] = rest {
            return Some((
                Class(members.0.map(|bits| if is_negated { !bits } else { bits })),
                after,
            ));
        }
    }
}

fn parse(mut pattern: &[u8]) -> Option<Vec<Item>> {
    let mut items = Vec::new();
    loop {
        let (item, rest) = match pattern {
            [] => return Some(items),
            [b'(' | b')', rest @ ..] => (None, rest),
            [b'$'] => (Some(Item::End), &[][..]),
            [b'%', b'0'..=b'9', ..] => return None,
            [b'%', b'b', open, close, rest @ ..] => (Some(Item::Balanced(*open, *close)), rest),
            [b'%', b'f', rest @ ..] => {
                parse_class(rest).map(|(class, rest)| (Some(Item::Frontier(class)), rest))?
            }
            _ => match parse_class(pattern)? {
                (class, [sign @ (b'*' | b'+' | b'-' | b'?'), rest @ ..]) => {
                    (Some(Item::Single(class, Some(*sign))), rest)
                }
                (class, rest) => (Some(Item::Single(class, None)), rest),
            },
        };
        items.extend(item);
        pattern = rest;
    }
}

struct Matcher<'a> {
    text: &'a [u8],
    items: Vec<Item>,
    steps: usize,
    /// How much of the text has been looked at.
    reach: usize,
}

impl Matcher<'_> {
    fn is_spent(&self) -> bool {
        self.steps > MOST_STEPS_PER_BYTE * self.text.len().max(SHORTEST_TEXT)
    }

    fn byte(&mut self, at: usize) -> Option<u8> {
        (self.steps, self.reach) = (self.steps + 1, self.reach.max(at));
        self.text.get(at).copied().filter(|_| !self.is_spent())
    }

    fn fits(&mut self, class: Class, at: usize) -> bool {
        self.byte(at).is_some_and(|byte| class.has(byte))
    }

    /// Where the match of the items from this one on ends.
    fn run(&mut self, at: usize, item: usize) -> Option<usize> {
        let next = item + 1;
        match self.items.get(item).copied() {
            _ if self.is_spent() => None,
            None => Some(at),
            Some(Item::End) => self.byte(at).is_none().then_some(at),
            Some(Item::Frontier(class)) => {
                let before = at.checked_sub(1).map_or(0, |before| self.text[before]);
                (!class.has(before) && class.has(self.byte(at).unwrap_or(0)))
                    .then(|| self.run(at, next))?
            }
            Some(Item::Balanced(open, close)) => {
                (self.byte(at)? == open).then_some(())?;
                let (mut depth, mut end) = (1, at + 1);
                while depth > 0 {
                    let byte = self.byte(end)?;
                    depth += if byte == close { -1 } else { i32::from(byte == open) };
                    end += 1;
                }
                self.run(end, next)
            }
            Some(Item::Single(class, Some(b'-'))) => {
                let mut end = at;
                loop {
                    match self.run(end, next) {
                        None if self.fits(class, end) => end += 1,
                        outcome => return outcome,
                    }
                }
            }
            Some(Item::Single(class, sign)) => {
                let least = usize::from(matches!(sign, None | Some(b'+')));
                let most = if matches!(sign, None | Some(b'?')) { 1 } else { usize::MAX };
                let count = (at..).take(most).take_while(|at| self.fits(class, *at)).count();
                (least..=count).rev().find_map(|count| self.run(at + count, next))
            }
        }
    }
}

#[test]
fn only_a_pattern_that_goes_over_its_text_again_and_again_backtracks() {
    let (blanks, prose) = (" ".repeat(500), "one (two) key=value, ".repeat(50));
    for (text, pattern, is_repeated, expected) in [
        (&blanks, "^%s*(.*%S)", false, Some(true)),
        (&prose, "^%s*(.*%S)", false, Some(false)),
        (&format!("a{blanks}b"), "%s+$", true, Some(true)),
        (&prose, "(.-)\n", true, Some(true)),
        (&prose, "(.*)/", false, Some(true)),
        (&prose, "^(.*)/", false, Some(false)),
        (&prose, "([%w_]+)=([^,]+)", true, Some(false)),
        (&prose, "%f[%a]%a+ %b()", true, Some(false)),
        (&prose, "(o)%1", true, None),
        (&prose, "[a", true, None),
    ] {
        assert_eq!(
            backtracks(text.as_bytes(), pattern.as_bytes(), is_repeated),
            expected,
            "{pattern}"
        );
    }
}
