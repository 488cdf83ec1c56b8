//! The tables that come from counted instructions.

use vmscope_analysis::Position;
use vmscope_analysis::instructions::{InstructionRow, Instructions, LoopRow};
use vmscope_model::{FunctionId, Method, MetricId, Order, Profile, distinct};

use super::page::{Column, PLAIN, Page, Table, shortened};
use super::units;
use crate::Report;

const BAR_WIDTH: f64 = 20.0;

pub fn write(page: &mut Page, report: &Report<'_>) {
    let Some(found) = Instructions::of(report.profile) else { return };
    let charged = found.opcodes.iter().flat_map(|row| &row.costs);
    let costs = distinct(charged.map(|(metric, _)| *metric).collect());
    let tables = Tables { profile: report.profile, found: &found, costs, rows: report.rows() };
    tables.summary(page);
    tables.opcodes(page);
    tables.pairs(page);
    tables.hottest(page);
    tables.slowest(page);
    tables.costs.iter().for_each(|metric| tables.costliest(page, *metric));
    tables.branches(page);
    tables.loops(page);
}

struct Tables<'a> {
    profile: &'a Profile,
    found: &'a Instructions,
    /// The VM's own units, such as gas.
    costs: Vec<MetricId>,
    rows: usize,
}

fn cost_in(costs: &[(MetricId, f64)], metric: MetricId) -> f64 {
    costs.iter().find(|(id, _)| *id == metric).map_or(0.0, |(_, amount)| *amount)
}

fn total(ns: Option<f64>) -> String {
    ns.map(|ns| units::time(ns.round())).unwrap_or_default()
}

impl Tables<'_> {
    fn summary(&self, page: &mut Page) {
        let summary = &self.found.summary;
        page.heading("Instructions", &format!("counted, at level {}", summary.level.name()));
        let (all, unique) = (summary.instructions, summary.unique_instructions as u64);
        let mut text = format!("{} executed, {} distinct", units::count(all), units::count(unique));
        if let Some(rate) = summary.per_second {
            text += &format!(", {} a second", units::count(rate as u64));
        }
        text += ".";
        if let Some(ns) = summary.overhead_ns.filter(|_| summary.elapsed_ns > 0) {
            let share = units::percent(ns as f64 / summary.elapsed_ns as f64);
            text += &format!(" The profiler took {} ({share}).", units::time(ns as f64));
        }
        text += match summary.time_method {
            Some(Method::Counted) => " Every execution was timed.",
            Some(Method::Estimated) => " Times are estimated from a random few executions.",
            Some(Method::Sampled) => " Times are sampled by a timer.",
            None => "",
        };
        if let Some(floor) = summary.clock_floor_ns {
            text += &format!(
                " Timing itself costs {}, which is taken off; ~ marks a time below that.",
                units::time(floor)
            );
        }
        page.paragraph((PLAIN, "  "), PLAIN, &text);
    }

    /// A table with a heading, unless it has no rows.
    fn table<Row>(
        &self,
        page: &mut Page,
        (title, note): (&str, &str),
        mut table: Table,
        rows: &[Row],
        cells: impl Fn(&Row) -> Vec<String>,
    ) {
        if rows.is_empty() {
            return;
        }
        page.list_heading(title, self.rows, rows.len(), note);
        rows.iter().take(self.rows).for_each(|row| table.row(cells(row)));
        page.table(table);
    }

    fn share(&self, count: u64) -> f64 {
        count as f64 / self.found.summary.instructions.max(1) as f64
    }

    /// `; times sampled`
    fn time_note(&self) -> String {
        let method = self.found.summary.time_method.map(Method::name);
        method.map(|method| format!("; times {method}")).unwrap_or_default()
    }

    /// The time of one execution.
    fn each(&self, ns: Option<f64>) -> String {
        let floor = self.found.summary.clock_floor_ns.unwrap_or(0.0);
        let marked = |ns| format!("{}{}", if ns < floor { "~" } else { "" }, units::time(ns));
        ns.map(marked).unwrap_or_default()
    }

    /// These figures, and then one for each of the VM's costs.
    fn with_costs<'t>(&'t self, titles: &[&'t str]) -> Vec<&'t str> {
        let costs = self.costs.iter().map(|metric| self.profile.metrics[*metric].name.as_str());
        titles.iter().copied().chain(costs).collect()
    }

    fn cost(&self, costs: &[(MetricId, f64)], metric: MetricId) -> String {
        units::amount(&self.profile.metrics[metric], cost_in(costs, metric))
    }

    fn cost_cells(&self, costs: &[(MetricId, f64)]) -> Vec<String> {
        self.costs.iter().map(|metric| self.cost(costs, *metric)).collect()
    }

    fn place_cells(&self, function: FunctionId, pcs: String, line: Option<u32>) -> Vec<String> {
        let place = Position { line, ..Position::of_function(self.profile, function) };
        vec![shortened(&self.profile.functions[function].name, 40), pcs, place.to_string()]
    }

    fn instruction_table(
        &self,
        page: &mut Page,
        heading: (&str, &str),
        titles: &[&str],
        rows: &[&InstructionRow],
        figures: impl Fn(&InstructionRow) -> Vec<String>,
    ) {
        self.table(page, heading, Table::new(titles, place_columns("instruction")), rows, |row| {
            let listed = self.profile.functions[row.function].instruction(row.pc);
            let words = listed.into_iter().flat_map(|it| [&*it.operands, &*it.comment]);
            let words: Vec<_> = words.flat_map(str::split_whitespace).collect();
            let text = shortened(&format!("{} {}", row.opcode, words.join(" ")), 40);
            let place = self.place_cells(row.function, row.pc.to_string(), row.line);
            [figures(row), vec![text], place].concat()
        });
    }

    fn opcodes(&self, page: &mut Page) {
        let titles = self.with_costs(&["", "count", "time", "mean"]);
        let table = Table::new(&titles, ["opcode", ""].map(Column::text));
        let note = format!("by count{}", self.time_note());
        let most = self.found.opcodes.first().map_or(1, |row| row.count) as f64;
        self.table(page, ("Opcodes", &note), table, &self.found.opcodes, |row| {
            let figures = vec![
                units::percent(self.share(row.count)),
                units::count(row.count),
                total(row.total_ns),
                self.each(row.total_ns.map(|ns| ns / row.count as f64)),
            ];
            let bar = "█".repeat((row.count as f64 / most * BAR_WIDTH).round() as usize);
            [figures, self.cost_cells(&row.costs), vec![row.opcode.to_string(), bar]].concat()
        });
    }

    fn pairs(&self, page: &mut Page) {
        let table = Table::new(&["", "count"], ["first", "second"].map(Column::text));
        let heading = ("Opcode pairs", "one straight after the other");
        self.table(page, heading, table, &self.found.pairs, |pair| {
            let share = units::percent(self.share(pair.count));
            vec![share, units::count(pair.count), pair.first.to_string(), pair.second.to_string()]
        });
    }

    fn hottest(&self, page: &mut Page) {
        let rows: Vec<_> = self.found.rows.iter().collect();
        let titles = ["", "count", "reads", "writes"];
        self.instruction_table(page, ("Hottest instructions", "by count"), &titles, &rows, |row| {
            let accesses = |count: Option<u64>| count.filter(|count| *count > 0).map(units::count);
            let [reads, writes] =
                [row.reads, row.writes].map(|it| accesses(it).unwrap_or_default());
            vec![units::percent(self.share(row.count)), units::count(row.count), reads, writes]
        });
    }

    fn slowest(&self, page: &mut Page) {
        let heading = ("Slowest instructions", &*format!("by total time{}", self.time_note()));
        let titles = ["total", "count", "mean", "p50", "p95", "p99", "max"];
        self.instruction_table(page, heading, &titles, &self.found.slowest(), |row| {
            let [p50, p95, p99] = [50.0, 95.0, 99.0].map(|percent| row.percentile_ns(percent));
            let times = [row.mean_ns(), p50, p95, p99, row.timing.as_ref().map(|it| it.max_ns)];
            let whole = [total(row.total_ns), units::count(row.count)];
            whole.into_iter().chain(times.map(|ns| self.each(ns))).collect()
        });
    }

    fn costliest(&self, page: &mut Page, metric: MetricId) {
        let cost = |row: &InstructionRow| cost_in(&row.costs, metric);
        let mut rows: Vec<_> = self.found.rows.iter().filter(|row| cost(row) > 0.0).collect();
        rows.order_by(|left, right| cost(right).total_cmp(&cost(left)));
        let whole: f64 = rows.iter().copied().map(cost).sum();
        let name = &self.profile.metrics[metric].name;
        let heading = ("Costliest instructions", &*format!("by {name}, counted"));
        self.instruction_table(page, heading, &["", name, "count"], &rows, |row| {
            let share = units::percent(cost(row) / whole);
            vec![share, self.cost(&row.costs, metric), units::count(row.count)]
        });
    }

    fn branches(&self, page: &mut Page) {
        let rows: Vec<_> = self.found.rows.iter().filter(|row| row.branch.is_some()).collect();
        let heading = ("Branches", "by count; rate is how often \"always taken\" is right");
        self.instruction_table(page, heading, &["taken", "not taken", "rate"], &rows, |row| {
            let branch = row.branch.unwrap_or_default();
            let rate = match branch.taken_rate() {
                Some(0.9995..) if branch.not_taken > 0 => ">99.9%".into(),
                rate => rate.map(units::percent).unwrap_or_default(),
            };
            vec![units::count(branch.taken), units::count(branch.not_taken), rate]
        });
    }

    fn loops(&self, page: &mut Page) {
        let titles = self.with_costs(&["time", "each", "iterations", "entries"]);
        let table = Table::new(&titles, place_columns("inside"));
        let has_costs = self.found.loops.iter().any(|row| !row.total_costs.is_empty());
        let note = match (self.found.summary.time_method, has_costs) {
            (Some(_), true) => {
                format!("time and costs include what a loop calls{}", self.time_note())
            }
            (Some(_), false) => format!("time includes what a loop calls{}", self.time_note()),
            (None, true) => "by iterations; costs include what a loop calls".into(),
            (None, false) => "by iterations".into(),
        };
        let loops = &self.found.loops;
        let pcs = |row: &LoopRow| format!("{}-{}", row.start_pc, row.end_pc);
        self.table(page, ("Loops", &note), table, loops, |row| {
            let each = row.total_ns.filter(|_| row.iterations > 0);
            let figures = vec![
                total(row.total_ns),
                each.map(|ns| units::time(ns / row.iterations as f64)).unwrap_or_default(),
                units::count(row.iterations),
                units::count(row.entries),
            ];
            let outer = vec![row.parent.map(|at| pcs(&loops[at])).unwrap_or_default()];
            let place = self.place_cells(row.function, pcs(row), row.line);
            [figures, self.cost_cells(&row.total_costs), outer, place].concat()
        });
    }
}

/// A column of text, and then those of a place.
fn place_columns(first: &str) -> [Column; 4] {
    [Column::text(first), Column::text("function"), Column::text("pc"), Column::place("")]
}
