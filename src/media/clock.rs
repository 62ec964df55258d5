//! A stream's time base: between the ticks of its timestamps and seconds.

/// A time base: one tick lasts `numerator / denominator` seconds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clock {
    pub(crate) numerator: u32,
    pub(crate) denominator: u32,
}

impl Clock {
    pub(crate) fn new((numerator, denominator): (u32, u32)) -> Self {
        Self { numerator, denominator }
    }

    pub(crate) fn seconds(self, ticks: i64) -> f64 {
        ticks as f64 * f64::from(self.numerator) / f64::from(self.denominator)
    }

    /// The nearest tick, kept small enough to add to any time.
    pub(crate) fn ticks(self, seconds: f64) -> i64 {
        (seconds * f64::from(self.denominator) / f64::from(self.numerator))
            .round()
            .clamp(-1e18, 1e18) as i64
    }
}

/// The shortest way between two readings of an MPEG clock, given their difference in seconds.
pub(crate) fn unwrapped_seconds(difference: f64) -> f64 {
    /// It counts 90 kHz in 33 bits.
    const WRAP_SECONDS: f64 = (1u64 << 33) as f64 / 90_000.0;
    difference - (difference / WRAP_SECONDS).round() * WRAP_SECONDS
}
