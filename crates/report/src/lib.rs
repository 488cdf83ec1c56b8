//! A profile as text, JSON or HTML. The findings are handed in: this crate knows no VM.
//!
//! This crate is a part of the `vmscope` binary and has no stable API.
#![forbid(unsafe_code)]

pub mod html;
pub mod json;
pub mod text;

use vmscope_analysis::{Callers, Cost, Hot, OwnLines, is_census};
use vmscope_model::{
    Dialect, Finding, Function, FunctionId, FunctionKind, MetricId, Order, Profile,
};

/// What a report is about.
#[derive(Clone, Copy)]
pub struct Report<'a> {
    pub profile: &'a Profile,
    pub findings: &'a [Finding],
    pub dialects: &'a [&'a dyn Dialect],
    /// What rows are ranked by. `None` if the profile has no metric.
    pub metric: Option<MetricId>,
    /// The most rows of a list. `None` means a screenful in text, and all in JSON.
    pub top: Option<usize>,
    pub sort: Sort,
}

/// What functions are ranked by.
#[derive(Clone, Copy, PartialEq)]
pub enum Sort {
    Own,
    /// With their callees.
    Total,
}

impl<'a> Report<'a> {
    fn hot(&self) -> Hot<'a> {
        Hot::new(self.profile, self.metric)
    }

    fn callers(&self) -> Callers<'a> {
        Callers::new(self.profile, self.metric, self.dialects)
    }

    fn own_lines(&self) -> OwnLines<'a> {
        OwnLines::new(self.profile, self.dialects)
    }

    fn is_level(&self) -> bool {
        self.metric.is_some_and(|metric| self.profile.is_level(metric))
    }

    fn is_census(&self) -> bool {
        self.metric.is_some_and(|metric| is_census(&self.profile.metrics[metric]))
    }

    fn sorted_functions(&self, hot: Hot<'a>) -> Vec<(FunctionId, Cost)> {
        let mut functions = hot.functions();
        if self.sort == Sort::Total {
            functions.order_by(|a, b| b.1.total.amount.total_cmp(&a.1.total.amount));
        }
        functions
    }
}

/// A VM may count only the calls of its own code. Then none for a built-in that ran is no result.
fn is_uncounted(function: &Function, calls: f64) -> bool {
    calls == 0.0 && function.kind != FunctionKind::Script
}

/// With a hint where settings alone may be the cure.
fn advice(Finding { advice, settings, .. }: &Finding) -> String {
    match settings.join(" ").as_str() {
        "" => advice.clone(),
        all => {
            format!("{advice} `vmscope tune -- COMMAND` can try `{all}`, and measures the gain.")
        }
    }
}
