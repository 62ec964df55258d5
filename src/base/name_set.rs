//! A set of many names, in little memory.
//!
//! It does what an `IndexSet<String>` does, but a name owns no allocation: it takes its own bytes and
//! some 20 more.

use std::hash::{BuildHasher, RandomState};
use std::ops::Index;

use hashbrown::HashTable;

/// Distinct names, numbered in the order in which they came.
#[derive(Debug, Default)]
pub(crate) struct NameSet {
    text: String,
    /// Where each name ends in the text.
    ends: Vec<usize>,
    numbers: HashTable<u32>,
    hasher: RandomState,
}

impl NameSet {
    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    /// The number of a name.
    pub(crate) fn find(&self, name: &str) -> Option<usize> {
        let is_it = |number: &u32| self[*number as usize] == *name;
        Some(*self.numbers.find(self.hasher.hash_one(name), is_it)? as usize)
    }

    pub(crate) fn contains(&self, name: &str) -> bool {
        self.find(name).is_some()
    }

    /// The number of a name, which is added if it is new.
    pub(crate) fn insert(&mut self, name: &str) -> usize {
        if let Some(number) = self.find(name) {
            return number;
        }
        let Self { text, ends, numbers, hasher } = self;
        let number = ends.len();
        text.push_str(name);
        ends.push(text.len());
        let hash_of = |number: &u32| hasher.hash_one(name_at(text, ends, *number as usize));
        numbers.insert_unique(hasher.hash_one(name), number as u32, hash_of);
        number
    }
}

impl Index<usize> for NameSet {
    type Output = str;

    fn index(&self, number: usize) -> &str {
        name_at(&self.text, &self.ends, number)
    }
}

fn name_at<'a>(text: &'a str, ends: &[usize], number: usize) -> &'a str {
    let start = if number == 0 { 0 } else { ends[number - 1] };
    &text[start..ends[number]]
}

#[cfg(test)]
mod tests {
    use indexmap::IndexSet;

    use super::*;

    #[test]
    fn it_numbers_names_as_an_index_set_does() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut names, mut model) = (NameSet::default(), IndexSet::new());
        for _ in 0..5000 {
            let name = "é".repeat(random.usize(..3)) + &"0123456789"[random.usize(..=10)..];
            let name = name.repeat(random.usize(..30));
            assert_eq!(names.find(&name), model.get_index_of(&name));
            let number = names.insert(&name);
            assert_eq!(&names[number], name.as_str());
            assert_eq!(number, model.insert_full(name).0);
        }
        assert_eq!(names.len(), model.len());
    }
}
