//! Copying a dataset into the stored format, with columns of other types.
//!
//! This job only works out the new features, from those of the first split. The writer then casts
//! each row to them as it copies it.

use std::fmt;

use crate::base::{Error, Result};
use crate::dataset::Dataset;
use crate::feature::{Array, FeatureType, Features, builtin, storage};
use crate::format::torch;
use crate::tensor::TensorInfo;
use crate::write::{DatasetWriter, WriteOptions};

/// How many rows are looked at for PyTorch's pickles, before anything is written.
const ROWS_TRIED: usize = 20;

/// What a column is cast to.
#[derive(Clone)]
pub(crate) enum CastTarget {
    Feature(FeatureType),
    /// From `Array`: fixed-size lists, of the type and shape of the first array.
    Lists,
    /// The same as Arrow's fixed-shape tensor.
    Tensors,
}

/// The text is part of the id of a `cast`, in which a feature stands by itself.
impl fmt::Debug for CastTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Feature(feature) => fmt::Debug::fmt(feature, f),
            Self::Lists => f.write_str("Lists"),
            Self::Tensors => f.write_str("Tensors"),
        }
    }
}

/// Writes every split to `out`, with each of `columns` cast to its feature.
pub(crate) fn cast(
    splits: &[(String, Dataset)],
    columns: &[(String, CastTarget)],
    out: &str,
    options: &WriteOptions,
    on_row: &dyn Fn(),
) -> Result<Features> {
    let (_, first) = splits.first().ok_or_else(|| Error::not_found("the dataset has no splits"))?;
    let mut features = first.features().clone();
    for (name, target) in columns {
        let (_, from) = first.features().find(name)?;
        let target = &match target {
            CastTarget::Feature(feature) => feature.clone(),
            CastTarget::Lists => {
                let (array, example) = first_array(splits, name)?;
                array.list_type(&example).map_err(|error| error.in_column(name))?
            }
            CastTarget::Tensors => {
                let (_, example) = first_array(splits, name)?;
                Array::tensor_type(&example).map_err(|error| error.in_column(name))?
            }
        };
        // A column that is of this kind already keeps its options.
        let is_alike = match (from.as_file(), target.as_file()) {
            (Some(from), Some(target)) => from.name() == target.name(),
            _ => from.is_json() && target.is_json(),
        };
        if !is_alike {
            let feature = feature_after_cast(from, target);
            // This refuses a cast that cannot work before anything is written.
            let cast = first.cast_column(name, feature.clone())?;
            if builtin::ARRAY.describes(target) || builtin::PARAMETERS.describes(target) {
                refuse_pickles(&cast, name)?;
            }
            features.insert(name, feature);
        }
    }
    let mut writer = DatasetWriter::create(out, &features, options)?;
    for (split, dataset) in splits {
        writer.write_dataset_with(split, dataset, &|| {
            on_row();
            Ok(())
        })?;
    }
    writer.finish()?;
    Ok(features)
}

/// The feature of an `Array` column, and the type and shape of its first array.
fn first_array(splits: &[(String, Dataset)], column: &str) -> Result<(Array, TensorInfo)> {
    for (_, dataset) in splits {
        let (_, feature) = dataset.features().find(column)?;
        let Some(array) = feature.downcast::<Array>() else {
            let why = format!("it holds {feature}, and only an Array is cast to lists or tensors");
            return Err(Error::invalid(why).in_column(column));
        };
        for row in 0..dataset.len() {
            let Some(file) = dataset.blob(row, column, None)? else { continue };
            let info = array
                .open_checked(file, dataset.context_at(row))
                .and_then(|file| file.info(file.only_name()?))
                .map_err(|error| dataset.locate_error(error, row, column))?;
            return Ok((array, info));
        }
    }
    Err(Error::invalid("it holds no array to take the type and shape from").in_column(column))
}

/// Any other fault of these rows is left for the copy to report.
fn refuse_pickles(dataset: &Dataset, column: &str) -> Result<()> {
    for row in 0..dataset.len().min(ROWS_TRIED) {
        let Ok(value) = dataset.value(row, column) else { continue };
        for cell in value.cells() {
            if let Ok(file) = cell.open(dataset.context_at(row)) {
                torch::refuse(&file).map_err(|error| dataset.locate_error(error, row, column))?;
            }
        }
    }
    Ok(())
}

/// The feature of a column that is cast to `target`.
///
/// If each innermost item can be a file, as in a list of paths, the lists stay and their items are
/// cast. Otherwise the whole value becomes one file, as nested lists of pixels do.
fn feature_after_cast(from: &FeatureType, target: &FeatureType) -> FeatureType {
    let mut item = from;
    let mut target_in_lists = target.clone();
    while let FeatureType::List(list) = item {
        item = list.item();
        target_in_lists = FeatureType::list(target_in_lists);
    }
    if !target.is_json() && storage::casts_from(&item.data_type()) {
        target_in_lists
    } else {
        target.clone()
    }
}
