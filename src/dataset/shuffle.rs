//! Random selections: a shuffle, and a split into two sides.
//!
//! A split goes through the groups of rows in a random order, and takes each that brings the test
//! side nearer to its size. With no column to group by, each row is a group. Pickles and users'
//! experiments rely on what a seed gives, so that must not change.

use std::collections::HashMap;

use super::rows::Dataset;
use crate::base::{Error, Result, SplitMix64, mix};

/// Sets a split's stream apart from that of a shuffle with the same seed.
const SPLIT_STREAM: u64 = 1 << 63;

/// How [`Dataset::train_test_split`] chooses the test side.
#[derive(Clone, Debug)]
pub struct TestSplit {
    size: TestSize,
    seed: u64,
    groups: Option<String>,
}

#[derive(Clone, Copy, Debug)]
enum TestSize {
    Fraction(f64),
    Rows(usize),
}

impl TestSplit {
    /// This part of the rows, rounded to the nearest count that leaves neither side empty.
    pub fn fraction(fraction: f64) -> Self {
        Self { size: TestSize::Fraction(fraction), seed: 0, groups: None }
    }

    /// This many rows.
    pub fn rows(count: usize) -> Self {
        Self { size: TestSize::Rows(count), seed: 0, groups: None }
    }

    /// Sets the seed, which is 0 by default.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Keeps the rows that have the same value in `column` on one side. The test side then comes as
    /// near to its size as the groups allow.
    #[must_use]
    pub fn with_groups(self, column: impl Into<String>) -> Self {
        Self { groups: Some(column.into()), ..self }
    }

    fn test_len(&self, len: usize) -> Result<usize> {
        match self.size {
            _ if len < 2 => Err(Error::invalid(format!("{len} rows cannot be split in two"))),
            TestSize::Fraction(part) if part > 0.0 && part < 1.0 => {
                Ok(((part * len as f64).round() as usize).clamp(1, len - 1))
            }
            TestSize::Rows(count) if (1..len).contains(&count) => Ok(count),
            _ => Err(Error::invalid(format!(
                "the test size is a fraction between 0 and 1, or from 1 to {} rows",
                len - 1
            ))),
        }
    }
}

impl Dataset {
    /// The same rows in a random order, which depends on `seed` and their number alone.
    pub fn shuffle(&self, seed: u64) -> Result<Self> {
        self.select(SplitMix64(mix(seed)).permutation(self.len))
    }

    /// Parts the rows at random into a train side and a test side. Each keeps their order.
    pub fn train_test_split(&self, split: &TestSplit) -> Result<(Self, Self)> {
        let is_test = self.test_rows(split)?;
        let side = |wanted| self.select((0..self.len).filter(|row| is_test[*row] == wanted));
        Ok((side(false)?, side(true)?))
    }

    /// Whether each row is on the test side.
    #[doc(hidden)]
    pub fn test_rows(&self, split: &TestSplit) -> Result<Vec<bool>> {
        let wanted = split.test_len(self.len)?;
        let groups = match &split.groups {
            Some(column) => self.group_numbers(column)?,
            None => (0..self.len).collect(),
        };
        let mut sizes = vec![0; groups.iter().max().map_or(0, |last| last + 1)];
        for group in &groups {
            sizes[*group] += 1;
        }
        if let (Some(column), 1) = (&split.groups, sizes.len()) {
            let why = "all rows have the same value, so they cannot be split by it";
            return Err(Error::invalid(why).in_column(column));
        }

        let order = SplitMix64(mix(split.seed ^ SPLIT_STREAM)).permutation(sizes.len());
        let mut is_test = vec![false; sizes.len()];
        let mut taken = 0;
        for &group in &order {
            let more: usize = taken + sizes[group];
            if more < self.len && more.abs_diff(wanted) < taken.abs_diff(wanted) {
                is_test[group] = true;
                taken = more;
            }
        }
        if taken == 0
            && let Some(smallest) = order.into_iter().min_by_key(|group| sizes[*group])
        {
            is_test[smallest] = true;
        }
        Ok(groups.into_iter().map(|group| is_test[group]).collect())
    }

    /// The group of each row. They are numbered as they first come, and the nulls are one group.
    fn group_numbers(&self, column: &str) -> Result<Vec<usize>> {
        let mut numbers = HashMap::new();
        let mut groups = Vec::with_capacity(self.len);
        self.visit_keys(column, |key| {
            let next = numbers.len();
            groups.push(*numbers.entry(key).or_insert(next));
        })?;
        Ok(groups)
    }
}
