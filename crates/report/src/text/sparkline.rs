const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const WIDTH: usize = 24;

/// Times and values as bars from zero up. Each has the highest value of its stretch of the run,
/// or the latest before it. The time before the first value is blank.
pub fn sparkline(points: &[(u64, u64)], start_ns: u64, end_ns: u64) -> String {
    let peak = points.iter().map(|(_, value)| *value).max().unwrap_or(0).max(1) as f64;
    let stretch_ns = end_ns.saturating_sub(start_ns) / WIDTH as u64 + 1;
    let column = |at_ns: u64| (at_ns.saturating_sub(start_ns) / stretch_ns).min(WIDTH as u64 - 1);
    let (mut rest, mut latest) = (points, None);
    let bars = (0..WIDTH as u64).map(|nth| {
        let inside;
        (inside, rest) = rest.split_at(rest.partition_point(|(at_ns, _)| column(*at_ns) <= nth));
        let value = inside.iter().map(|(_, value)| *value).max().or(latest);
        latest = inside.last().map(|(_, value)| *value).or(latest);
        value.map_or(' ', |value| BARS[(value as f64 / peak * 7.0).round() as usize])
    });
    if points.len() > 1 { bars.collect() } else { String::new() }
}

#[test]
fn a_peak_shows_and_a_value_lasts_until_the_next() {
    assert_eq!(
        sparkline(&[(4, 0), (10, 70), (10, 30), (20, 10)], 0, 23),
        "    ▁▁▁▁▁▁█▄▄▄▄▄▄▄▄▄▂▂▂▂"
    );
}
