//! How a set of times is spread.

use std::{fmt, time::Duration};

/// In milliseconds.
pub struct Spread {
    lower_quartile: f64,
    pub median: f64,
    upper_quartile: f64,
    pub p99: f64,
    worst: f64,
}

impl Spread {
    pub fn of(times: impl IntoIterator<Item = Duration>) -> Self {
        let mut times = Vec::from_iter(times);
        times.sort();
        let [lower_quartile, median, upper_quartile, p99, worst] =
            [25, 50, 75, 99, 100].map(|percent| times[(times.len() - 1) * percent / 100].as_secs_f64() * 1000.0);
        Self { lower_quartile, median, upper_quartile, p99, worst }
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { lower_quartile, median, upper_quartile, p99, worst } = self;
        write!(formatter, "{median:.1} ms ({lower_quartile:.0} to {upper_quartile:.0}, 99% {p99:.1}, worst {worst:.0})")
    }
}
