//! The `TIME` of the command line.

use std::time::Duration;

const EXAMPLES: &str = "write a time as in 500ms, 1.5s, 10m or 2h";
/// Ten years: its nanoseconds fit in 64 bits, also when added to the date.
const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// A number without a unit is in seconds.
pub fn parse(text: &str) -> Result<Duration, &'static str> {
    let duration = match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    duration.filter(|duration| *duration <= LONGEST).ok_or(EXAMPLES)
}

pub fn parse_positive(text: &str) -> Result<Duration, &'static str> {
    Some(parse(text)?).filter(|duration| !duration.is_zero()).ok_or("it must be more than zero")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_units_and_fractions() {
        for (text, millis) in [("250ms", 250), ("1.5s", 1500), ("2", 2000), ("1m30s", 90_000)] {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)), "{text}");
        }
    }

    #[test]
    fn refuses_what_is_no_time() {
        for text in ["", "soon", "-1", "NaN", "inf", "1e300", "5 parsecs", "999years"] {
            assert_eq!(parse(text), Err(EXAMPLES), "{text}");
        }
        assert!(parse_positive("0s").is_err());
    }
}
