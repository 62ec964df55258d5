//! Sidecars on a server, which are read with their rows and not when the dataset is opened.
//!
//! Each costs a request, and a repo may have a million. So a few examples give the columns, and a
//! row's values are later typed together with those. Captions are always text, and so come out as
//! if all had been read. A JSON value that the examples did not foresee is null, with a warning.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::ArrayRef;

use super::group::{Sample, Samples};
use super::sidecars::{Record, SidecarReader};
use super::{SIDECAR_TABLE, SampleFolder};
use crate::base::{Result, WeightedCache};
use crate::blob::{extension, has_extension};
use crate::feature::{FeatureType, Features};
use crate::layout::archives::FileTree;
use crate::layout::findings::Findings;
use crate::metadata::{
    DetectedEncodings, JsonRecords, LeafBudget, MetadataOptions, MetadataTable, combine_column,
};
use crate::storage::Context;
use crate::value::Value;

/// Up to this many sidecars are read at once, if all are captions or if some are not.
const MAX_EAGER_CAPTIONS: usize = 8;
const MAX_EAGER_SIDECARS: usize = 128;
/// How many samples show the types of JSON values.
const JSON_EXAMPLES: usize = 16;
/// Each column of a row needs the same record, so recent ones are kept, up to this size of files.
const CACHED_BYTES: u64 = 16 << 20;

/// The records that give the columns, or `None` if all sidecars should be read now.
pub(super) fn examples(
    samples: &Samples,
    reader: &SidecarReader,
    findings: &mut Findings,
) -> Result<Option<Vec<Record>>> {
    let tree = reader.tree;
    let count = samples.iter().flat_map(Sample::sidecars).count();
    let is_caption = |file| has_extension(tree.name(file), &["txt"]);
    let are_captions = samples.iter().flat_map(Sample::sidecars).all(is_caption);
    let max_eager = if are_captions { MAX_EAGER_CAPTIONS } else { MAX_EAGER_SIDECARS };
    if !tree.is_remote() || count <= max_eager {
        return Ok(None);
    }
    // Each set of endings may bring columns of its own.
    let mut endings = HashSet::new();
    let mut chosen = Vec::new();
    let step = samples.len().div_ceil(JSON_EXAMPLES);
    for (index, sample) in samples.iter().enumerate() {
        let ending = |file| (samples.key_end.split(tree.name(file)).1, extension(tree.name(file)));
        let is_new = endings.insert(Vec::from_iter(sample.sidecars().map(ending)));
        if is_new || (!are_captions && index % step == 0) {
            chosen.push(sample);
        }
    }
    let Ok(records) = reader.read_each(&chosen)?.into_iter().collect() else { return Ok(None) };
    if !are_captions {
        findings.notes.push(format!(
            "the columns of {count} sidecars on a server come from those of {} rows, and the others \
             are read with their rows; build reads them all",
            chosen.len()
        ));
    }
    Ok(Some(records))
}

/// All that is needed to read sidecars later, but for the tree.
pub(crate) struct SidecarPlan {
    samples: Samples,
    reserved: Vec<String>,
    options: MetadataOptions,
    examples: Vec<Record>,
    features: Features,
}

impl SidecarPlan {
    pub(super) fn new(
        folder: &SampleFolder,
        samples: Samples,
        reserved: Vec<String>,
        examples: Vec<Record>,
    ) -> Result<Self> {
        let options = folder.options.clone();
        let mut plan = Self { samples, reserved, options, examples, features: Features::new() };
        let table = plan.table(None, folder.context)?;
        for heading in table.headings() {
            let (feature, _) = plan.column(&table, &heading.name, folder.context)?;
            plan.features.insert(heading.name.clone(), feature);
        }
        Ok(plan)
    }

    /// The examples, and then one `more` record.
    fn table(&self, more: Option<&Record>, context: &Context) -> Result<MetadataTable> {
        let mut records = JsonRecords::default();
        for (line, record) in (1..).zip(self.examples.iter().chain(more)) {
            records.push(record.values.clone(), line, context)?;
        }
        Ok(MetadataTable::from_records(SIDECAR_TABLE, records))
    }

    fn column(
        &self,
        table: &MetadataTable,
        name: &str,
        context: &Context,
    ) -> Result<(FeatureType, ArrayRef)> {
        let budget = &mut LeafBudget::new(context.limits());
        let tables = std::slice::from_ref(table);
        let column = combine_column(tables, name, &self.options, budget, &mut Vec::new())?;
        Ok((column.feature, column.values))
    }

    pub(in crate::layout) fn with_tree(self, tree: FileTree) -> DeferredSidecars {
        DeferredSidecars { plan: self, tree, rows: WeightedCache::new(CACHED_BYTES) }
    }
}

/// The columns that a source's sidecars give, read on demand.
pub(crate) struct DeferredSidecars {
    plan: SidecarPlan,
    tree: FileTree,
    /// The values of recent rows, in the order of the features.
    rows: WeightedCache<usize, Arc<[Value]>>,
}

impl DeferredSidecars {
    pub(crate) fn features(&self) -> &Features {
        &self.plan.features
    }

    /// The values of one column in these rows of the source. `context` follows its links.
    pub(crate) fn read(
        &self,
        column: &str,
        rows: &[usize],
        context: &Context,
    ) -> Result<Vec<Value>> {
        let (index, _) = self.plan.features.find(column)?;
        let mut values = vec![Value::Null; rows.len()];
        let mut missing = Vec::new();
        for (position, row) in rows.iter().enumerate() {
            match self.rows.get(row) {
                Some(kept) => values[position] = kept[index].clone(),
                None => missing.push(position),
            }
        }
        let reader = SidecarReader {
            tree: &self.tree,
            open: &|name| context.open_link(self.tree.member_link(name).as_deref().unwrap_or(name)),
            key_end: self.plan.samples.key_end,
            options: &self.plan.options,
            reserved: &self.plan.reserved,
            context,
        };
        let samples = Vec::from_iter(missing.iter().map(|at| self.plan.samples.get(rows[*at])));
        let records = reader.read_each(&samples)?;
        let mut detected = DetectedEncodings::default();
        for ((position, sample), outcome) in missing.into_iter().zip(samples).zip(records) {
            let record = outcome.unwrap_or_else(|fault| {
                tracing::warn!("passed over {fault}");
                Record::default()
            });
            for (file, encoding) in &record.encodings {
                detected.add(encoding, self.tree.name(*file));
            }
            let row = self.typed(&record, sample, context)?;
            values[position] = row[index].clone();
            let size: u64 = sample.sidecars().map(|file| self.tree.size(file)).sum();
            self.rows.insert(rows[position], row.into(), size + 1024);
        }
        for note in detected.notes() {
            tracing::warn!("{note}");
        }
        Ok(values)
    }

    /// A record's value for each column.
    fn typed(&self, record: &Record, sample: Sample, context: &Context) -> Result<Vec<Value>> {
        let plan = &self.plan;
        let table = plan.table(Some(record), context)?;
        let mut unfit: Vec<&str> = record.values.keys().map(String::as_str).collect();
        unfit.retain(|name| plan.features.get(name).is_none());
        let mut row = Vec::new();
        for (name, feature) in plan.features.iter() {
            row.push(match plan.column(&table, name, context) {
                Ok((found, values)) if found == *feature => {
                    Value::Arrow(values.slice(plan.examples.len(), 1))
                }
                _ => {
                    unfit.push(name);
                    Value::Null
                }
            });
        }
        if !unfit.is_empty() {
            tracing::warn!(
                "the sidecars of {} do not fit the columns that others gave, so the row lacks {}; \
                 build reads them all",
                self.tree.name(sample.first_video()),
                unfit.join(", ")
            );
        }
        Ok(row)
    }
}
