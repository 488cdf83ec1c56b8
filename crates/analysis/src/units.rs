//! Numbers as people read them.

use vmscope_model::Metric;

/// `1,234,567`
pub fn count(count: u64) -> String {
    let mut digits = count.to_string();
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    digits
}

/// `1 trace`, `2 flushes`
pub fn counted(number: u64, noun: &str) -> String {
    let hisses = noun.ends_with('s') || noun.ends_with("sh") || noun.ends_with("ch");
    let ending = match number {
        1 => "",
        _ if hisses => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", count(number))
}

/// Three digits, in the largest of the units that is not too large.
fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= step - 0.5 && unit + 1 < units.len() {
        value /= step;
        unit += 1;
    }
    let decimals = match value {
        _ if unit == 0 && value.fract() == 0.0 => 0,
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$} {}", units[unit])
}

pub fn time(ns: f64) -> String {
    if ns == 0.0 { "0".into() } else { scaled(ns, 1000.0, &["ns", "µs", "ms", "s"]) }
}

pub fn bytes(bytes: f64) -> String {
    scaled(bytes.round(), 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"])
}

/// Without its unit, unless that is one of time or size.
pub fn amount(metric: &Metric, amount: f64) -> String {
    in_unit(&metric.unit, amount)
}

pub fn in_unit(unit: &str, amount: f64) -> String {
    match unit {
        "ns" => time(amount),
        "bytes" => bytes(amount),
        _ if amount >= u64::MAX as f64 => format!("{amount:.3e}"),
        _ if amount.fract() == 0.0 || amount >= 1e4 => count(amount.round() as u64),
        _ if amount < 0.001 => format!("{amount:.2e}"),
        _ => format!("{amount:.3}").trim_end_matches('0').trim_end_matches('.').into(),
    }
}

/// Of a share from 0 to 1.
pub fn percent(share: f64) -> String {
    if share > 0.0 && share < 0.0005 { "<0.1%".into() } else { format!("{:.1}%", share * 100.0) }
}

pub fn whole_percent(share: f64) -> String {
    if share > 0.0 && share < 0.005 { "<1%".into() } else { format!("{:.0}%", share * 100.0) }
}

#[cfg(test)]
mod tests {
    use vmscope_model::Method;

    use super::*;

    #[test]
    fn rounding_carries_into_the_next_unit() {
        let times = [0.0, 7.0, 2.5, 999.4, 999.6, 9_996.0, 1.234e6, 99.96e6, 7.2e12].map(time);
        let expected =
            ["0", "7 ns", "2.50 ns", "999 ns", "1.00 µs", "10.0 µs", "1.23 ms", "100 ms", "7200 s"];
        assert_eq!(times, expected);
        assert_eq!([1023.0, 1536.0].map(bytes), ["1023 B", "1.50 KiB"]);
    }

    #[test]
    fn counts_have_separators_and_plurals() {
        assert_eq!([0, 999, 1000, 123_456_789].map(count), ["0", "999", "1,000", "123,456,789"]);
        assert_eq!([counted(1, "flush"), counted(2, "flush")], ["1 flush", "2 flushes"]);
    }

    #[test]
    fn a_weight_without_a_unit_stays_as_it_is() {
        let weight = Metric { name: "weight".into(), unit: String::new(), method: Method::Sampled };
        assert_eq!(
            [12.0, 0.25, 12_345.0].map(|value| amount(&weight, value)),
            ["12", "0.25", "12,345"]
        );
    }
}
