//! Sparse times sparse, one row of the result at a time.

use std::sync::{Mutex, PoisonError};

use crate::cpu::room;
use crate::{Block, Csr, CsrBuilder, KernelError, Shape};

const ROWS_PER_BAND: usize = 256;

pub(super) fn multiply(a: &Csr, b: &Csr, shape: Shape) -> Result<Block, KernelError> {
    // Sorting a few terms beats scattering them over a long row that is not in the cache.
    let scattered_from = shape.cols / 64;
    if b.values().len() >= scattered_from {
        room::check_dense(Shape::new(1, shape.cols))?;
    }
    let spare_sums = Mutex::new(Vec::<RowSums>::new());
    let spares = || spare_sums.lock().unwrap_or_else(PoisonError::into_inner);
    let csr = Csr::from_bands(shape.rows, ROWS_PER_BAND, |band, builder| {
        let mut sums = spares().pop().unwrap_or_default();
        for row in band {
            let terms: usize = a.row(row).0.iter().map(|&inner| b.row(inner as usize).0.len()).sum();
            let products =
                a.row_entries(row).flat_map(|(inner, x)| b.row_entries(inner).map(move |(col, y)| (col, x * y)));
            if terms < scattered_from {
                sums.by_sorting(products, builder);
            } else {
                sums.by_scattering(products, shape.cols, builder);
            }
            builder.end_row();
        }
        spares().push(sums);
    });
    Block::sparse(shape, csr).compacted()
}

/// Scratch space for summing a row's terms by column. Both ways add a cell's terms in the order given.
#[derive(Default)]
struct RowSums {
    /// The column in the high half, and the term's position in the low half.
    keys: Vec<u64>,
    terms: Vec<f64>,
    sums: Vec<f64>,
    touched: Vec<u64>,
}

impl RowSums {
    fn by_sorting(&mut self, products: impl Iterator<Item = (usize, f64)>, builder: &mut CsrBuilder) {
        self.keys.clear();
        self.terms.clear();
        products.for_each(|(col, term)| {
            self.keys.push((col as u64) << 32 | self.terms.len() as u64);
            self.terms.push(term);
        });
        self.keys.sort_unstable();
        for keys in self.keys.chunk_by(|a, b| a >> 32 == b >> 32) {
            builder.push((keys[0] >> 32) as usize, keys.iter().map(|&key| self.terms[key as u32 as usize]).sum());
        }
    }

    fn by_scattering(&mut self, products: impl Iterator<Item = (usize, f64)>, cols: usize, builder: &mut CsrBuilder) {
        self.sums.resize(cols, 0.0);
        self.touched.resize(cols.div_ceil(64), 0);
        products.for_each(|(col, term)| {
            self.sums[col] += term;
            self.touched[col / 64] |= 1 << (col % 64);
        });
        for (word, bits) in self.touched.iter_mut().enumerate() {
            while *bits != 0 {
                let col = 64 * word + bits.trailing_zeros() as usize;
                builder.push(col, std::mem::take(&mut self.sums[col]));
                *bits &= *bits - 1;
            }
        }
    }
}
