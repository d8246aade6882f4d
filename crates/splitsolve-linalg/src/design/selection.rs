//! Some columns of a design, and their products with vectors.

use super::copies::Copies;
use super::lanes::{self, LONG_LANE, Lanes, Pass, Scratch, Span};
use super::rounded::Rounded;
use super::{Design, sum};
use crate::product::{self, View, ViewMut, Write};
use crate::vector::{add_combination, axpy, dot, dots};
use crate::{Dense, Layout, Matrix, parallel};

/// Dense columns that a product streams at once, to share the loads of its vector.
const GROUP: usize = 4;

/// Entries of a dense row that are further apart than this, two cache lines, are read alone.
const FAR_APART: usize = 16;

/// The stored entries of one column.
#[derive(Clone, Copy)]
pub(super) enum Column<'a> {
    Dense(&'a [f64]),
    Sparse(&'a [u32], &'a [f64]),
}

/// A list of columns `X_S` of a [`Design`].
///
/// Column-major data is read in place. Columns of row-major data are copied when first chosen,
/// unless they are so many that whole rows are better *streamed*.
#[derive(Debug)]
pub struct Selection<'a> {
    pub(super) design: &'a Design<'a>,
    pub(super) columns: Vec<usize>,
    pub(super) shifts: Vec<f64>,
    streamed: bool,
    /// The stored entries of the chosen columns.
    pub(super) entries: usize,
    /// How often chosen columns have been read.
    pub(super) passes: usize,
    copies: Copies,
    /// Where the chosen sparse columns are: in `packed`, unless that is empty.
    spans: Vec<Span>,
    packed: (Vec<u32>, Vec<f64>),
    pub(super) rounded: Rounded,
    /// For streamed products, each vector with an entry for every column of the design.
    pub(super) spread: Vec<f64>,
    scratch: Scratch,
}

impl<'a> Selection<'a> {
    /// No columns of `design`.
    pub fn new(design: &'a Design<'a>) -> Self {
        Self {
            design,
            columns: Vec::new(),
            shifts: Vec::new(),
            streamed: false,
            entries: 0,
            passes: 0,
            copies: Copies::default(),
            spans: Vec::new(),
            packed: Default::default(),
            rounded: Rounded::default(),
            spread: Vec::new(),
            scratch: Scratch::default(),
        }
    }

    /// Every column of `design` up to `count`.
    pub fn leading(design: &'a Design<'a>, count: usize) -> Self {
        let mut selection = Self::new(design);
        selection.choose(&(0..count).collect::<Vec<_>>());
        selection
    }

    /// Chooses `columns`, in this order.
    pub fn choose(&mut self, columns: &[usize]) {
        let design = self.design;
        self.columns = columns.to_vec();
        self.shifts = columns.iter().map(|&column| design.shifts[column]).collect();
        self.entries = columns.iter().map(|&column| design.count(column)).sum();
        let by_rows = design.matrix.layout() == Layout::RowMajor;
        self.streamed = by_rows && !self.copies.cover(design, columns, self.passes);
        self.rounded.forget_choice();
        self.packed.0.clear();
        self.packed.1.clear();
        if let (Matrix::Sparse(matrix), false) = (&design.matrix, self.streamed) {
            let (starts, copies) = (matrix.starts(), &self.copies);
            self.spans = lanes::spans(columns.len(), self.entries, |place| match columns[place] {
                ones if ones == matrix.cols() => (0, 0),
                j if by_rows => (copies.range(j).start as u32, copies.range(j).end as u32),
                j => (starts[j], starts[j + 1]),
            });
        }
    }

    /// Lays short sparse columns end to end, in the order that products read them.
    pub(super) fn pack(&mut self) {
        let short = self.entries <= LONG_LANE * self.columns.len();
        if !self.is_sparse() || self.streamed || !short || !self.packed.0.is_empty() {
            return;
        }
        let (mut spans, (mut indices, mut values)) =
            (std::mem::take(&mut self.spans), std::mem::take(&mut self.packed));
        let lanes = self.lanes();
        for span in &mut spans {
            let (start, entries) = (indices.len() as u32, lanes.entries(span));
            indices.extend_from_slice(entries.0);
            values.extend_from_slice(entries.1);
            (span.start, span.end) = (start, indices.len() as u32);
        }
        (self.spans, self.packed) = (spans, (indices, values));
    }

    /// The chosen columns.
    pub fn columns(&self) -> &[usize] {
        &self.columns
    }

    /// Whether a product with the chosen columns reads nearly all of the data.
    pub fn reads_all(&self) -> bool {
        self.streamed || 5 * self.entries >= 4 * self.design.stored()
    }

    pub(super) fn is_streamed(&self) -> bool {
        self.streamed
    }

    pub(super) fn is_sparse(&self) -> bool {
        self.design.is_sparse()
    }

    /// The entries of the chosen column at `place`. The rows must not be streamed.
    #[inline]
    pub(super) fn column(&self, place: usize) -> Column<'_> {
        let (matrix, column, copies) = (&self.design.matrix, self.columns[place], &self.copies);
        match (matrix, matrix.layout()) {
            _ if column + 1 == self.design.cols() => Column::Sparse(&[], &[]),
            (Matrix::Dense(matrix), Layout::ColumnMajor) => Column::Dense(matrix.lane(column)),
            (Matrix::Dense(_), _) => Column::Dense(&copies.values[copies.range(column)]),
            (Matrix::Sparse(matrix), Layout::ColumnMajor) => {
                let (indices, values) = matrix.lane(column);
                Column::Sparse(indices, values)
            }
            (Matrix::Sparse(_), _) => {
                let range = copies.range(column);
                Column::Sparse(&copies.indices[range.clone()], &copies.values[range])
            }
        }
    }

    /// `N` entries of the dense column at `place`, from row `top`. Past the last row, the column's
    /// shift stands in.
    #[inline(always)]
    pub(super) fn run<'r, const N: usize>(
        &'r self,
        place: usize,
        top: usize,
        room: &'r mut [f64; N],
    ) -> &'r [f64; N] {
        let (matrix, column) = (&self.design.matrix, self.columns[place]);
        let (len, stride) = (N.min(matrix.rows() - top), matrix.cols());
        if column == stride {
            room.fill(0.0);
        } else if self.streamed {
            let values = &matrix.values()[top * stride + column..];
            (0..len).for_each(|i| room[i] = values[i * stride]);
        } else if let Column::Dense(values) = self.column(place) {
            match values[top..].first_chunk() {
                Some(whole) => return whole,
                None => room[..len].copy_from_slice(&values[top..]),
            }
        }
        room[len..].fill(self.shifts[place]);
        room
    }

    /// The chosen sparse columns. The rows must not be streamed.
    fn lanes(&self) -> Lanes<'_> {
        let (indices, values) = match &self.design.matrix {
            _ if !self.packed.0.is_empty() => (&self.packed.0[..], &self.packed.1[..]),
            Matrix::Sparse(x) if x.layout() == Layout::ColumnMajor => (x.indices(), x.values()),
            _ => (&self.copies.indices[..], &self.copies.values[..]),
        };
        Lanes { spans: &self.spans, indices, values, entries: self.entries }
    }

    pub(super) fn spread(&mut self, x: &[f64], count: usize) {
        let (width, cols) = (self.columns.len(), self.design.cols());
        self.spread.clear();
        self.spread.resize(count * cols, 0.0);
        for (all, x) in self.spread.chunks_mut(cols).zip(x.chunks(width.max(1))) {
            self.columns.iter().zip(x).for_each(|(&column, &x)| all[column] = x);
        }
    }

    /// Writes the entries of `all`, vectors on every column of the design, that are chosen.
    pub fn restrict(&self, all: &[f64], out: &mut [f64]) {
        let outs = out.chunks_mut(self.columns.len().max(1));
        for (out, all) in outs.zip(all.chunks(self.design.cols())) {
            out.iter_mut().zip(&self.columns).for_each(|(out, &column)| *out = all[column]);
        }
    }

    /// Writes `X_S x` to `out` for each vector `x`.
    pub fn multiply(&mut self, x: &[f64], out: &mut [f64]) {
        let (design, width) = (self.design, self.columns.len());
        let (rows, count) = (design.rows(), out.len() / design.rows());
        if width == 0 {
            return out.fill(0.0);
        }
        self.passes += 1;
        if self.streamed {
            self.spread(x, count);
        }
        let mut scratch = std::mem::take(&mut self.scratch);
        match (&design.matrix, self.streamed) {
            (Matrix::Dense(matrix), true) => self.multiply_rows(matrix, out),
            (Matrix::Dense(_), false) => self.multiply_columns(x, out),
            (Matrix::Sparse(matrix), true) => {
                design.lanes(matrix).product(Pass::Gather, count, &self.spread, out, &mut scratch);
            }
            (Matrix::Sparse(_), false) => {
                self.lanes().product(Pass::Scatter, count, x, out, &mut scratch)
            }
        }
        self.scratch = scratch;
        for (out, x) in out.chunks_mut(rows).zip(x.chunks(width)) {
            let shift = dot(&self.shifts, x);
            if shift != 0.0 {
                out.iter_mut().for_each(|out| *out -= shift);
            }
        }
    }

    fn multiply_rows(&self, matrix: &Dense<'_>, out: &mut [f64]) {
        let (rows, cols, spread) = (matrix.rows(), matrix.cols(), &self.spread);
        let count = out.len() / rows;
        if count > 1 {
            let vectors = View::strided(spread, cols, count, cols + 1);
            let out = ViewMut::columns(out, rows, count);
            return product::multiply(out, Write::Replace, 1.0, matrix.operand(), vectors);
        }
        let used: Vec<usize> = (0..cols).filter(|&j| spread[j] != 0.0).collect();
        if FAR_APART * used.len() >= cols {
            return matrix.multiply(&spread[..cols], out);
        }
        parallel::for_each_part(out, 1, FAR_APART * rows * used.len(), |first, out| {
            for (out, row) in out.iter_mut().zip((first..).map(|row| matrix.lane(row))) {
                *out = used.iter().map(|&j| row[j] * spread[j]).sum();
            }
        });
    }

    fn multiply_columns(&self, x: &[f64], out: &mut [f64]) {
        let (rows, width) = (self.design.rows(), self.columns.len());
        let moves = |place: &usize| x[*place..].iter().step_by(width).any(|&x| x != 0.0);
        let dense = |place: usize| match self.column(place) {
            Column::Dense(values) => Some((place, values)),
            Column::Sparse(..) => None,
        };
        let used: Vec<(usize, &[f64])> = (0..width).filter(moves).filter_map(dense).collect();
        let (groups, rest) = used.as_chunks::<GROUP>();
        // A thread takes some of the vectors, or some rows of the only one.
        let (align, len) = if out.len() > rows { (rows, rows) } else { (16, usize::MAX) };
        parallel::for_each_part(out, align, 2 * out.len() * used.len(), |first, out| {
            let (top, vectors) = (first % rows, x[first / rows * width..].chunks(width));
            out.fill(0.0);
            for group in groups {
                for (out, x) in out.chunks_mut(len).zip(vectors.clone()) {
                    let parts = group.map(|(_, values)| &values[top..][..out.len()]);
                    add_combination(group.map(|(place, _)| x[place]), parts, out);
                }
            }
            for (out, x) in out.chunks_mut(len).zip(vectors) {
                rest.iter().for_each(|&(at, values)| axpy(x[at], &values[top..][..out.len()], out));
            }
        });
    }

    /// Writes `X_S'r` to `out` for each vector `r`.
    pub fn correlate(&mut self, vectors: &[f64], out: &mut [f64]) {
        let (rows, width) = (self.design.rows(), self.columns.len());
        let count = vectors.len() / rows;
        if width == 0 {
            return;
        }
        self.passes += 1;
        let mut scratch = std::mem::take(&mut self.scratch);
        if self.streamed {
            self.spread.resize(count * self.design.cols(), 0.0);
            self.design.correlate_with(vectors, &mut self.spread, &mut scratch);
            self.restrict(&self.spread, out);
        } else {
            match self.is_sparse() {
                true => self.lanes().product(Pass::Gather, count, vectors, out, &mut scratch),
                false => self.correlate_columns(vectors, out),
            }
            for (out, r) in out.chunks_mut(width).zip(vectors.chunks(rows)) {
                axpy(-sum(r), &self.shifts, out);
            }
        }
        self.scratch = scratch;
    }

    fn correlate_columns(&self, vectors: &[f64], out: &mut [f64]) {
        let (rows, width) = (self.design.rows(), self.columns.len());
        let (align, len) = if out.len() > width { (width, width) } else { (GROUP, usize::MAX) };
        parallel::for_each_part(out, align, 2 * rows * out.len(), |first, out| {
            let vectors = vectors[first / width * rows..].chunks(rows);
            for at in (0..out.len().min(width)).step_by(GROUP) {
                for (out, r) in out.chunks_mut(len).zip(vectors.clone()) {
                    let end = out.len().min(at + GROUP);
                    self.correlate_group(first % width + at, r, &mut out[at..end]);
                }
            }
        });
    }

    fn correlate_group(&self, first: usize, r: &[f64], out: &mut [f64]) {
        use Column::Dense;
        if out.len() == GROUP
            && let [Dense(a), Dense(b), Dense(c), Dense(d)] =
                std::array::from_fn(|k| self.column(first + k))
        {
            return out.copy_from_slice(&dots([a, b, c, d], r));
        }
        for (out, place) in out.iter_mut().zip(first..) {
            *out = if let Dense(values) = self.column(place) { dot(values, r) } else { 0.0 };
        }
    }
}
