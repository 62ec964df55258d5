//! Which steps a list of offsets in seconds means.
//!
//! An offset must be a whole number of steps. A window that reaches past its episode repeats the
//! first or the last step, and marks those places as padding.

use super::{Episode, Steps};
use crate::base::{Error, Result};

/// The steps around one step, in the order of the offsets.
pub(crate) struct Window {
    pub(crate) rows: Vec<usize>,
    /// True where the step that was asked for lies outside the episode.
    pub(crate) is_pad: Vec<bool>,
}

impl Steps {
    /// Each of a column's offsets as a number of steps.
    pub(crate) fn offsets_in_steps(
        &self,
        column: &str,
        seconds: &[f64],
        tolerance: f64,
    ) -> Result<Vec<i64>> {
        in_steps(seconds, self.fps(), tolerance).map_err(|error| error.in_column(column))
    }
}

pub(crate) fn check_tolerance(seconds: f64) -> Result<()> {
    if seconds >= 0.0 {
        return Ok(());
    }
    Err(Error::invalid(format!("a tolerance is 0 seconds or more, not {seconds}")))
}

fn in_steps(seconds: &[f64], fps: f64, tolerance: f64) -> Result<Vec<i64>> {
    if seconds.is_empty() {
        return Err(Error::invalid("its list of offsets is empty"));
    }
    let mut steps = Vec::with_capacity(seconds.len());
    for offset in seconds {
        let count = (offset * fps).round_ties_even();
        let nearest = count / fps;
        if !offset.is_finite() || (offset - nearest).abs() > tolerance {
            return Err(Error::invalid(format!(
                "an offset of {offset} s is no whole number of steps at {fps} a second, within \
                 {tolerance} s; the nearest is {nearest}"
            )));
        }
        steps.push(count as i64);
    }
    Ok(steps)
}

impl Episode {
    /// The steps at these offsets from `row`, which is one of this episode's.
    pub(crate) fn window(&self, row: usize, offsets: &[i64]) -> Window {
        let own = self.rows();
        let wanted = offsets.iter().map(|offset| (row as i64).saturating_add(*offset));
        let clamp = |wanted: i64| wanted.clamp(own.start as i64, own.end as i64 - 1);
        Window {
            rows: wanted.clone().map(|wanted| clamp(wanted) as usize).collect(),
            is_pad: wanted.map(|wanted| clamp(wanted) != wanted).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_between_two_steps_is_refused() {
        assert_eq!(in_steps(&[0.0333, -1.0, 0.0, 0.0], 30.0, 1e-4).unwrap(), [1, -30, 0, 0]);
        assert_eq!(in_steps(&[0.033], 30.0, 1e-3).unwrap(), [1]);
        for offsets in [&[0.033][..], &[f64::NAN], &[f64::INFINITY], &[]] {
            assert!(in_steps(offsets, 30.0, 1e-4).is_err());
        }
    }
}
