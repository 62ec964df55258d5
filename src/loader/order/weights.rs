//! Drawing an epoch's rows with replacement.
//!
//! An epoch draws as many rows as the dataset has. The draws are sorted, so that they stand in for
//! the dataset's rows in every kind of order, also in one that goes shard by shard.

use crate::base::{Error, Result, mix};
use crate::loader::seed_hash::SeedHash;

#[derive(Debug)]
pub(in crate::loader) struct Weights {
    /// The sum of the weights up to and including each row's.
    sums: Vec<f64>,
    /// Saved states hold this hash of the weights, so it must not change.
    pub(in crate::loader) hash: u64,
}

impl Weights {
    pub(in crate::loader) fn of_rows(mut weights: Vec<f64>, rows: usize) -> Result<Self> {
        if weights.len() != rows {
            let count = weights.len();
            return Err(Error::invalid(format!("there are {count} weights for {rows} rows")));
        }
        let mut hash = 0;
        let mut largest = 0.0_f64;
        for (row, &weight) in weights.iter().enumerate() {
            if !(weight >= 0.0 && weight.is_finite()) {
                let found = if weight.is_nan() { "missing".into() } else { weight.to_string() };
                let why = format!("the weight is {found}, but must be a number from 0 up");
                return Err(Error::invalid(why).at_row(row as u64));
            }
            hash = mix(hash ^ weight.to_bits());
            largest = largest.max(weight);
        }
        if largest == 0.0 && rows > 0 {
            return Err(Error::invalid("every weight is 0, so no row can be drawn"));
        }
        let mut sum = 0.0;
        for weight in &mut weights {
            // As shares of the largest, the weights cannot overflow their sum.
            sum += *weight / largest;
            *weight = sum;
        }
        Ok(Self { sums: weights, hash })
    }

    /// An epoch's rows, in order.
    pub(super) fn draw(&self, hash: SeedHash) -> Vec<usize> {
        let Some(&total) = self.sums.last() else { return Vec::new() };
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::loader::seed_hash::Purpose;

    #[test]
    fn rows_are_drawn_in_proportion_even_to_huge_weights() {
        let weights = Weights::of_rows(vec![0.0, 0.5e308, 0.0, 1.5e308, 0.0], 5).unwrap();
        let mut counts = [0; 5];
        for epoch in 0..800 {
            for row in weights.draw(SeedHash::new(0, epoch, Purpose::Draw)) {
                counts[row] += 1;
            }
        }
        assert_eq!([counts[0], counts[2], counts[4], counts[1] + counts[3]], [0, 0, 0, 4000]);
        assert!((900..1100).contains(&counts[1]), "{counts:?}");
    }
}
