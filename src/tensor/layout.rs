//! Moving elements without changing them: memory order, byte order, padding, slices and stacks.
//!
//! A tensor is always contiguous and keeps no strides. A change of order, a transposition and a
//! slice that is not one range of bytes are therefore all the same copy, `gather`, which walks the
//! source with the strides that it is given. `repack` changes the layout within each element.

use std::borrow::Cow;
use std::ops::Range;

use super::array::{Order, Storage, Tensor};
use super::dtype::{DType, DTypeKind};
use super::info::TensorInfo;
use crate::base::{Error, Result};

/// How many elements apart the neighbours along each axis lie.
pub(crate) fn strides(shape: &[usize], order: Order) -> Vec<usize> {
    let stride = |axis: usize| match order {
        Order::C => shape[axis + 1..].iter().product(),
        Order::Fortran => shape[..axis].iter().product(),
    };
    (0..shape.len()).map(stride).collect()
}

/// Visits the indices of `shape` in C order, giving their offsets under each set of strides.
pub(crate) fn for_each_offset<const N: usize>(
    shape: &[usize],
    strides: [&[usize]; N],
    visit: &mut impl FnMut([usize; N]),
) {
    fn walk<const N: usize>(
        shape: &[usize],
        strides: [&[usize]; N],
        base: [usize; N],
        visit: &mut impl FnMut([usize; N]),
    ) {
        let offsets = |index: usize| std::array::from_fn(|set| base[set] + index * strides[set][0]);
        match shape {
            [] => visit(base),
            [len] => (0..*len).for_each(|index| visit(offsets(index))),
            [len, rest @ ..] => {
                (0..*len)
                    .for_each(|index| walk(rest, strides.map(|s| &s[1..]), offsets(index), visit));
            }
        }
    }
    if !shape.contains(&0) {
        walk(shape, strides, [0; N], visit);
    }
}

impl Tensor {
    /// The same tensor with its elements in this order, shared if they already are.
    pub fn to_order(&self, order: Order) -> Result<Self> {
        if order == self.order {
            return Ok(self.clone());
        }
        self.gather(self.info.clone(), order, 0, strides(self.shape(), self.order))
    }

    /// The same values in C order, little-endian and without padding, shared if they already are.
    pub fn to_standard(&self) -> Result<Self> {
        self.to_order(Order::C)?.repack(&self.dtype().to_standard())
    }

    /// A part of the first axis. In C order it shares this tensor's memory.
    pub fn slice(&self, rows: Range<usize>) -> Result<Self> {
        let info = self.info.rows(&rows)?;
        let strides = strides(self.shape(), self.order);
        let first = rows.start * strides[0];
        if self.order == Order::Fortran || self.dtype().is_variable() {
            return self.gather(info, Order::C, first, strides);
        }
        let start = first * self.dtype().size();
        let data = self.bytes().slice(start..start + info.byte_len());
        Ok(Self::assemble(info, Order::C, Storage::Borrowed(data)))
    }

    /// A copy whose axis `i` is this tensor's axis `axes[i]`.
    pub(crate) fn transpose(&self, axes: &[usize]) -> Result<Self> {
        let count = self.shape().len();
        if axes.len() != count || !(0..count).all(|axis| axes.contains(&axis)) {
            return Err(Error::invalid(format!("{axes:?} is no order of {count} axes")));
        }
        let reorder = |values: &[usize]| axes.iter().map(|axis| values[*axis]).collect::<Vec<_>>();
        let info = TensorInfo::new(self.dtype().clone(), reorder(self.shape()))?;
        self.gather(info, Order::C, 0, reorder(&strides(self.shape(), self.order)))
    }

    /// Joins tensors of one type and shape along a new first axis.
    pub fn stack(tensors: &[Self]) -> Result<Self> {
        let first = tensors.first().ok_or_else(|| Error::invalid("there is nothing to stack"))?;
        let row = TensorInfo::new(first.dtype().to_standard(), first.shape())?;
        let info = TensorInfo::new(row.dtype().clone(), [&[tensors.len()], row.shape()].concat())?;
        if row.dtype().is_variable() {
            let mut items = Vec::new();
            for tensor in tensors {
                items.extend_from_slice(tensor.to_stack_row(&row)?.items());
            }
            return Ok(Self::from_items(info, Order::C, items));
        }
        let len = row.byte_len();
        Self::build(info, Order::C, |out| {
            for (index, tensor) in tensors.iter().enumerate() {
                out[index * len..][..len].copy_from_slice(tensor.to_stack_row(&row)?.data());
            }
            Ok(())
        })
    }

    /// This tensor in C order and in the standard type of `row`, whose shape it must have.
    fn to_stack_row(&self, row: &TensorInfo) -> Result<Cow<'_, Self>> {
        if self.info == *row && self.order == Order::C {
            return Ok(Cow::Borrowed(self));
        }
        let standard = self.to_standard()?;
        if standard.info != *row {
            return Err(Error::invalid(format!("{} cannot be stacked with {row}", self.info)));
        }
        Ok(Cow::Owned(standard))
    }

    /// One field of a tensor of records, with the field's own axes last.
    pub fn field(&self, name: &str) -> Result<Self> {
        let found = match self.dtype().kind() {
            DTypeKind::Record(record) => record.fields.iter().find(|field| field.name == name),
            _ => None,
        };
        let Some(field) = found else {
            return Err(Error::not_found(format!("{} has no field {name:?}", self.dtype())));
        };
        let info = TensorInfo::new(field.dtype.clone(), [self.shape(), &field.shape].concat())?;
        let len = field.dtype.size() * field.count();
        let records = self.to_order(Order::C)?;
        Self::build(info, Order::C, |out| {
            let records = records.data().chunks_exact(self.dtype().size().max(1));
            for (value, record) in out.chunks_exact_mut(len.max(1)).zip(records) {
                value.copy_from_slice(&record[field.offset..][..len]);
            }
            Ok(())
        })
    }

    /// Copies the elements of `info`'s shape that start at `first` and lie `strides` apart.
    fn gather(
        &self,
        info: TensorInfo,
        order: Order,
        first: usize,
        mut strides: Vec<usize>,
    ) -> Result<Self> {
        let mut shape = info.shape().to_vec();
        // Fortran order is the C order of the reversed axes.
        if order == Order::Fortran {
            shape.reverse();
            strides.reverse();
        }
        if self.dtype().is_variable() {
            let mut items = Vec::with_capacity(info.count());
            let mut take = |[offset]: [usize; 1]| items.push(self.items()[first + offset].clone());
            for_each_offset(&shape, [&strides], &mut take);
            return Ok(Self::from_items(info, order, items));
        }
        let size = self.dtype().size();
        let source = self.data().get(first * size..).unwrap_or_default();
        Self::build(info, order, |out| {
            // A size known at compile time turns each copy into one instruction.
            match size {
                0 => {}
                1 => copy_strided(source, out, &shape, &strides, || 1),
                2 => copy_strided(source, out, &shape, &strides, || 2),
                4 => copy_strided(source, out, &shape, &strides, || 4),
                8 => copy_strided(source, out, &shape, &strides, || 8),
                _ => copy_strided(source, out, &shape, &strides, || size),
            }
            Ok(())
        })
    }

    /// The same values under a type that differs at most in byte order and padding.
    pub(super) fn repack(&self, dtype: &DType) -> Result<Self> {
        if dtype == self.dtype() {
            return Ok(self.clone());
        }
        Self::build(TensorInfo::new(dtype.clone(), self.shape())?, self.order, |out| {
            repack_elements(self.dtype(), self.data(), dtype, out);
            Ok(())
        })
    }
}

/// Fills `out` with the elements of `source` that lie at these strides. `size` is a closure so that
/// each constant size is compiled into a loop of its own.
fn copy_strided(
    source: &[u8],
    out: &mut [u8],
    shape: &[usize],
    strides: &[usize],
    size: impl Fn() -> usize,
) {
    let mut written = 0;
    for_each_offset(shape, [strides], &mut |[offset]| {
        out[written..][..size()].copy_from_slice(&source[offset * size()..][..size()]);
        written += size();
    });
}

/// Copies elements between two types that differ at most in byte order and padding.
fn repack_elements(from: &DType, source: &[u8], to: &DType, out: &mut [u8]) {
    let (DTypeKind::Record(old), DTypeKind::Record(new)) = (from.kind(), to.kind()) else {
        out.copy_from_slice(source);
        if from.is_big_endian() != to.is_big_endian() {
            match from.word_size() {
                2 => swap_bytes::<2>(out),
                4 => swap_bytes::<4>(out),
                _ => swap_bytes::<8>(out),
            }
        }
        return;
    };
    let records = source.chunks_exact(old.size.max(1)).zip(out.chunks_exact_mut(new.size.max(1)));
    for (source, out) in records {
        for (from, to) in old.fields.iter().zip(&new.fields) {
            let source = &source[from.offset..][..from.dtype.size() * from.count()];
            let out = &mut out[to.offset..][..to.dtype.size() * to.count()];
            repack_elements(&from.dtype, source, &to.dtype, out);
        }
    }
}

/// Reverses the byte order of each word of `N` bytes.
fn swap_bytes<const N: usize>(words: &mut [u8]) {
    words.as_chunks_mut::<N>().0.iter_mut().for_each(|word| word.reverse());
}
