//! The number of rows that a card gives for each split.

use std::collections::HashMap;

use super::{Card, as_name, entry_named, items};

impl Card {
    /// The `num_examples` of each split of a config that has one.
    pub(in crate::layout) fn row_counts(&self, config: &str) -> HashMap<String, u64> {
        let mut counts = HashMap::new();
        let Some(info) = entry_named(self.entries("dataset_info"), config) else { return counts };
        for split in items(&info["splits"]) {
            if let Some(name) = as_name(&split["name"])
                && let Some(rows) = split["num_examples"].as_u64()
            {
                counts.insert(name, rows);
            }
        }
        counts
    }
}
