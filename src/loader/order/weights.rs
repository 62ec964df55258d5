//! Drawing an epoch's rows by weight.
//!
//! An epoch draws as many rows as the data has. The draws are in order of row, so that they stand in
//! for the rows in every kind of order, also in one that goes shard by shard. Weights of rows give
//! independent draws, which are stored. Weights of datasets give each its share of the draws, evenly
//! spaced from a random start, so nothing is stored for the millions of steps that those may have.

use std::ops::Range;

use crate::base::{Error, Result, mix};
use crate::loader::seed_hash::SeedHash;

#[derive(Debug)]
pub(in crate::loader) struct Weights {
    /// The sum of the weights up to and including each one.
    sums: Vec<f64>,
    /// The rows of each dataset, if that is what the weights are for.
    datasets: Option<Vec<Range<usize>>>,
    /// Saved states hold this hash of the weights, so it must not change.
    pub(in crate::loader) hash: u64,
}

/// The row of each of an epoch's draws.
pub(super) enum Draws {
    Stored(Vec<usize>),
    Even(Vec<EvenDraws>),
}

pub(super) struct EvenDraws {
    draws: Range<usize>,
    rows: Range<usize>,
    /// It is less than the number of rows, and makes each of them equally likely.
    phase: usize,
}

impl Weights {
    pub(in crate::loader) fn of_rows(weights: Vec<f64>, rows: usize) -> Result<Self> {
        Self::new(weights, rows, "row", |error, row| error.at_row(row as u64))
    }

    /// `datasets` are ranges of rows that follow each other from row 0.
    pub(in crate::loader) fn of_datasets(
        weights: Vec<f64>,
        datasets: Vec<Range<usize>>,
    ) -> Result<Self> {
        let locate = |error: Error, dataset: usize| error.during(format_args!("dataset {dataset}"));
        let is_lacking = |(weight, rows): (&f64, &Range<usize>)| *weight > 0.0 && rows.is_empty();
        if let Some(empty) = weights.iter().zip(&datasets).position(is_lacking) {
            return Err(locate(Error::invalid("it has a weight, but no step to draw"), empty));
        }
        let weights = Self::new(weights, datasets.len(), "dataset", locate)?;
        Ok(Self { datasets: Some(datasets), ..weights })
    }

    fn new(
        mut weights: Vec<f64>,
        count: usize,
        thing: &str,
        locate: impl Fn(Error, usize) -> Error,
    ) -> Result<Self> {
        if weights.len() != count {
            let given = weights.len();
            return Err(Error::invalid(format!("there are {given} weights for {count} {thing}s")));
        }
        let mut hash = 0;
        let mut largest = 0.0_f64;
        for (index, &weight) in weights.iter().enumerate() {
            if !(weight >= 0.0 && weight.is_finite()) {
                let found = if weight.is_nan() { "missing".into() } else { weight.to_string() };
                let why = format!("the weight is {found}, but must be a number from 0 up");
                return Err(locate(Error::invalid(why), index));
            }
            hash = mix(hash ^ weight.to_bits());
            largest = largest.max(weight);
        }
        if largest == 0.0 && count > 0 {
            return Err(Error::invalid("every weight is 0, so no row can be drawn"));
        }
        let mut sum = 0.0;
        for weight in &mut weights {
            // As shares of the largest, the weights cannot overflow their sum.
            sum += *weight / largest;
            *weight = sum;
        }
        Ok(Self { sums: weights, datasets: None, hash })
    }

    pub(super) fn draw(&self, hash: SeedHash) -> Draws {
        let total = self.sums.last().copied().unwrap_or(0.0);
        match &self.datasets {
            Some(datasets) => Draws::Even(self.share_out(datasets, total, hash)),
            None => Draws::Stored(self.draw_rows(total, hash)),
        }
    }

    fn share_out(&self, datasets: &[Range<usize>], total: f64, hash: SeedHash) -> Vec<EvenDraws> {
        let count = datasets.last().map_or(0, |rows| rows.end);
        let mut shares: Vec<EvenDraws> = Vec::new();
        for (index, (sum, rows)) in self.sums.iter().zip(datasets).enumerate() {
            let start = shares.last().map_or(0, |share| share.draws.end);
            let draws = start..(sum / total * count as f64).round() as usize;
            shares.push(EvenDraws {
                draws,
                rows: rows.clone(),
                phase: hash.and(index).below(rows.len()),
            });
        }
        shares
    }

    fn draw_rows(&self, total: f64, hash: SeedHash) -> Vec<usize> {
        let mut points = Vec::with_capacity(self.sums.len());
        for draw in 0..self.sums.len() {
            // The product may round up to the total, which belongs to no row.
            points.push((hash.and(draw).fraction() * total).min(total.next_down()));
        }
        points.sort_unstable_by(f64::total_cmp);

        let mut rows = Vec::with_capacity(points.len());
        let mut row = 0;
        for point in points {
            while self.sums[row] <= point {
                row += 1;
            }
            rows.push(row);
        }
        rows
    }
}

impl Draws {
    pub(super) fn row(&self, draw: usize) -> usize {
        match self {
            Self::Stored(rows) => rows[draw],
            Self::Even(shares) => {
                let EvenDraws { draws, rows, phase } =
                    &shares[shares.partition_point(|share| share.draws.end <= draw)];
                let scaled = (draw - draws.start) as u128 * rows.len() as u128 + *phase as u128;
                rows.start + (scaled / draws.len() as u128) as usize
            }
        }
    }

    /// The number of draws of earlier rows than this one.
    pub(super) fn before(&self, row: usize) -> usize {
        let shares = match self {
            Self::Stored(rows) => return rows.partition_point(|own| *own < row),
            Self::Even(shares) => shares,
        };
        match shares.iter().find(|share| row < share.rows.end) {
            Some(EvenDraws { draws, rows, phase }) => {
                let scaled = (row - rows.start) as u128 * draws.len() as u128;
                draws.start
                    + scaled.saturating_sub(*phase as u128).div_ceil(rows.len() as u128) as usize
            }
            None => shares.last().map_or(0, |share| share.draws.end),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::loader::seed_hash::Purpose;

    #[test]
    fn rows_are_drawn_in_proportion_even_to_huge_weights() {
        let weights = Weights::of_rows(vec![0.0, 0.5e308, 0.0, 1.5e308, 0.0], 5).unwrap();
        let mut counts = [0; 5];
        for epoch in 0..800 {
            let draws = weights.draw(SeedHash::new(0, epoch, Purpose::Draw));
            (0..5).for_each(|draw| counts[draws.row(draw)] += 1);
        }
        assert_eq!([counts[0], counts[2], counts[4], counts[1] + counts[3]], [0, 0, 0, 4000]);
        assert!((900..1100).contains(&counts[1]), "{counts:?}");
    }

    #[test]
    fn datasets_get_their_shares_and_all_their_rows_are_equally_likely() {
        let weights =
            Weights::of_datasets(vec![3.0, 0.0, 0.0, 1.0], vec![0..2, 2..5, 5..5, 5..12]).unwrap();
        let mut counts = [0; 12];
        for epoch in 0..700 {
            let draws = weights.draw(SeedHash::new(0, epoch, Purpose::Draw));
            let rows = Vec::from_iter((0..12).map(|draw| draws.row(draw)));
            assert!(rows.is_sorted() && rows[8] < 2 && rows[9] >= 5, "{rows:?}");
            for row in 0..=12 {
                assert_eq!(draws.before(row), rows.partition_point(|own| *own < row));
            }
            rows.into_iter().for_each(|row| counts[row] += 1);
        }
        assert!(counts[5..].iter().all(|count| (250..350).contains(count)), "{counts:?}");
    }
}
