//! NumPy and SciPy arguments, borrowed where their layout allows.
//!
//! Contiguous `float64` arrays and CSC or CSR matrices are taken as they are. Anything else goes
//! through `splitsolve._arrays` first.

use std::sync::Arc;

use numpy::{Element, PyArrayDyn, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::{Bound, intern};
use splitsolve::linalg::Storage;
use splitsolve::{Dense, Layout, Matrix, Sparse};

/// The memory of a contiguous NumPy array, kept alive by a reference to the array.
struct Buffer<T> {
    _owner: Py<PyAny>,
    entries: *const [T],
}

// SAFETY: the pointer is only read, and `_owner` may be held and dropped by any thread.
unsafe impl<T: Sync> Send for Buffer<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Buffer<T> {}

impl<T> AsRef<[T]> for Buffer<T> {
    fn as_ref(&self) -> &[T] {
        // SAFETY: NumPy neither frees nor resizes an array that `_owner` refers to. As with any
        // NumPy routine that releases the GIL, the caller must not write to it during a solve.
        // Borrowing spares a copy of the data, which is the whole memory budget of a large fit.
        unsafe { &*self.entries }
    }
}

/// The entries of an aligned, contiguous array, read as `U`.
fn share<T, U>(array: &Bound<'_, PyArrayDyn<T>>) -> Option<Storage<'static, U>>
where
    T: Element + bytemuck::Pod,
    U: bytemuck::Pod + Send + Sync,
{
    // SAFETY: the slice is only read; see `Buffer::as_ref`.
    let entries: &[T] = unsafe { array.as_slice() }.ok()?;
    let entries: *const [U] = bytemuck::cast_slice(entries);
    Some(Storage::Shared(Arc::new(Buffer { _owner: array.clone().into_any().unbind(), entries })))
}

fn convert<'py>(how: &str, value: &Bound<'py, PyAny>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    value.py().import(intern!(value.py(), "splitsolve._arrays"))?.call_method1(how, (value, name))
}

fn wrong(name: &str, problem: impl std::fmt::Display) -> PyErr {
    PyValueError::new_err(format!("{name} {problem}"))
}

/// An array of any shape, as its entries in row-major order and that shape.
pub(crate) fn array(
    value: &Bound<'_, PyAny>,
    name: &str,
) -> PyResult<(Storage<'static, f64>, Vec<usize>)> {
    let borrow = |value: &Bound<'_, PyAny>| {
        let array = value.cast_exact::<PyArrayDyn<f64>>().ok().filter(|a| a.is_c_contiguous())?;
        Some((share(array)?, array.shape().to_vec()))
    };
    match borrow(value) {
        Some(found) => Ok(found),
        None => {
            borrow(&convert("as_array", value, name)?).ok_or_else(|| wrong(name, "is no array"))
        }
    }
}

/// A vector. A single row or column counts as one.
pub(crate) fn vector(value: &Bound<'_, PyAny>, name: &str) -> PyResult<Storage<'static, f64>> {
    let (entries, shape) = array(value, name)?;
    if shape.iter().filter(|&&len| len != 1).count() > 1 {
        return Err(wrong(name, format!("must be a vector, but has shape {shape:?}")));
    }
    Ok(entries)
}

/// A dense or sparse matrix.
pub(crate) fn matrix(value: &Bound<'_, PyAny>, name: &str) -> PyResult<Matrix<'static>> {
    match borrow_matrix(value, name)? {
        Some(matrix) => Ok(matrix),
        None => borrow_matrix(&convert("as_matrix", value, name)?, name)?
            .ok_or_else(|| wrong(name, "is not a matrix")),
    }
}

/// The matrix, if its layout needs no conversion.
pub(crate) fn borrow_matrix(
    value: &Bound<'_, PyAny>,
    name: &str,
) -> PyResult<Option<Matrix<'static>>> {
    let invalid = |error| wrong(name, format!("is not a valid matrix: {error}"));
    if let Ok(array) = value.cast_exact::<PyArrayDyn<f64>>() {
        let (&[rows, cols], Some(entries)) = (array.shape(), share(array)) else { return Ok(None) };
        let layout = if array.is_c_contiguous() { Layout::RowMajor } else { Layout::ColumnMajor };
        return Ok(Some(Dense::new(rows, cols, layout, entries).map_err(invalid)?.into()));
    }
    let py = value.py();
    let format = value.getattr_opt(intern!(py, "format"))?;
    let layout = match format.as_ref().and_then(|format| format.extract::<&str>().ok()) {
        Some("csc") => Layout::ColumnMajor,
        Some("csr") => Layout::RowMajor,
        _ => return Ok(None),
    };
    // A negative index reads as a huge one, which `Sparse::new` refuses.
    let indices = |field| -> PyResult<Option<Storage<'static, u32>>> {
        Ok(value.getattr(field)?.cast::<PyArrayDyn<i32>>().ok().and_then(share))
    };
    let (Some(starts), Some(indices), Some(values), Ok((rows, cols))) = (
        indices(intern!(py, "indptr"))?,
        indices(intern!(py, "indices"))?,
        value.getattr(intern!(py, "data"))?.cast::<PyArrayDyn<f64>>().ok().and_then(share),
        value.getattr(intern!(py, "shape"))?.extract(),
    ) else {
        return Ok(None);
    };
    Ok(Some(Sparse::new(rows, cols, layout, starts, indices, values).map_err(invalid)?.into()))
}
