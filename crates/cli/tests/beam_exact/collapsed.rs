//! Reading collapsed stacks.

#[derive(Debug)]
pub struct Collapsed(pub Vec<(Vec<String>, u64)>);

impl Collapsed {
    pub fn parse(text: &str) -> Self {
        let row = |line: &str| {
            let (stack, weight) = line.rsplit_once(' ').expect("a row has a weight");
            (stack.split(';').map(String::from).collect(), weight.parse().expect(line))
        };
        Self(text.lines().map(row).collect())
    }

    /// The stacks that pass through a frame, from that frame on.
    pub fn from(&self, frame: &str) -> Self {
        let cut = |(stack, weight): &(Vec<String>, u64)| {
            Some((stack[stack.iter().position(|each| each == frame)?..].to_vec(), *weight))
        };
        Self(self.0.iter().filter_map(cut).collect())
    }

    pub fn sum(&self, which: impl Fn(&[String]) -> bool) -> u64 {
        self.0.iter().filter(|(stack, _)| which(stack)).map(|(_, weight)| weight).sum()
    }

    /// The weight of this very stack, written with semicolons.
    pub fn of(&self, stack: &str) -> u64 {
        self.sum(|frames| frames.join(";") == stack)
    }

    pub fn ending_in(&self, frame: &str) -> u64 {
        self.sum(|frames| frames.last().is_some_and(|last| last == frame))
    }
}
