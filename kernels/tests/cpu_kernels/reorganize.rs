//! Kernels that move, order or accumulate cells.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;

use matloom_kernels::{Aggregate, Block, Kernel, KernelError, Operand, Ramp, Shape, Window};

use crate::support::{Inputs, Plain, blocks, for_seeds, repeatable_result, result};

fn check_assemble(inputs: &mut Inputs, heights: &[usize], widths: &[usize]) {
    let shape = Shape::new(heights.iter().sum(), widths.iter().sum());
    let (mut origins, mut pieces, mut expected) = (Vec::new(), Vec::new(), Plain::from_fn(shape, |_, _| 0.0));
    let rarity = inputs.one_of(&[1, 3]);
    for (i, j) in (0..heights.len()).flat_map(|i| (0..widths.len()).rev().map(move |j| (i, j))) {
        if inputs.below(rarity) == 0 {
            let (top, left): (usize, usize) = (heights[..i].iter().sum(), widths[..j].iter().sum());
            let piece = inputs.any(Shape::new(heights[i], widths[j]));
            for (at, &cell) in Plain::of(&piece).cells.iter().enumerate() {
                expected.cells[(top + at / widths[j]) * shape.cols + left + at % widths[j]] = cell;
            }
            origins.push((top, left));
            pieces.push(piece);
        }
    }
    result(&Kernel::Assemble { shape, origins }, &pieces).assert_is(&expected);
}

#[test]
fn assemble_places_each_piece() {
    for_seeds(300, |inputs| {
        let [heights, widths] = [(); 2].map(|()| (0..=inputs.below(3)).map(|_| inputs.side()).collect::<Vec<_>>());
        check_assemble(inputs, &heights, &widths);
    });
    for_seeds(12, |inputs| check_assemble(inputs, &[2100, 5, 2500], &[1, 14]));
}

#[test]
fn whole_dense_blocks_are_shared() {
    let (cells, shape) = (Arc::new(vec![1.0; 6]), Shape::new(2, 3));
    for kernel in [Kernel::Assemble { shape, origins: vec![(0, 0)] }, Kernel::Reshape(Shape::new(6, 1))] {
        let results = blocks(&kernel, &[Block::dense(shape, cells.clone()).into()]).unwrap();
        assert!(Arc::ptr_eq(&results[0].to_dense().unwrap(), &cells));
    }
}

#[test]
fn vast_sparse_matrices_stay_sparse() {
    let side = 200_000;
    let numbers = Operand::Ramp(Ramp::column(1.0, 1.0, side));
    let diagonal = Operand::from(blocks(&Kernel::Diagonal, std::slice::from_ref(&numbers)).unwrap().remove(0));
    let wider = Kernel::Assemble { shape: Shape::new(side, side + 1), origins: vec![(0, 0), (0, side)] };
    for (kernel, operands, stored) in [
        (wider, vec![diagonal.clone(), numbers.clone()], 2 * side),
        (Kernel::Reshape(Shape::new(side / 2, side * 2)), vec![diagonal.clone()], side),
        (Kernel::GatherRows, vec![diagonal.clone(), numbers], side),
        (Kernel::SortWithinRows, vec![diagonal], side),
    ] {
        assert_eq!(blocks(&kernel, &operands).unwrap()[0].stored_cells(), stored);
    }
}

#[test]
fn reshape_keeps_row_order() {
    for_seeds(200, |inputs| {
        let [a, b, c] = [inputs.side(), inputs.below(6), inputs.side()];
        let (x, shape) = (inputs.any(Shape::new(a * b, c)), Shape::new(a, b * c));
        let expected = Plain { shape, cells: Plain::of(&x).cells };
        result(&Kernel::Reshape(shape), &[x]).assert_is(&expected);
    });
}

#[test]
fn diagonal_goes_both_ways() {
    for_seeds(100, |inputs| {
        let side = inputs.side();
        let (column, square) = (inputs.any(Shape::new(side, 1)), inputs.any(Shape::new(side, side)));
        let cell = |row, col| if row == col { column.as_ref().get(row, 0) } else { 0.0 };
        let spread = Plain::from_fn(square.shape(), cell);
        let picked = Plain::from_fn(column.shape(), |row, _| square.as_ref().get(row, row));
        result(&Kernel::Diagonal, &[column]).assert_is(&spread);
        result(&Kernel::Diagonal, &[square]).assert_is(&picked);
    });
}

fn naive_scan(aggregate: Aggregate, mut x: Plain) -> Plain {
    for at in x.shape.cols..x.cells.len() {
        x.cells[at] = aggregate.combine().apply(x.cells[at - x.shape.cols], x.cells[at]);
    }
    x
}

#[test]
fn scans_run_down_each_column() {
    for_seeds(300, |inputs| {
        let (aggregate, shape) = (inputs.one_of(Aggregate::ALL), inputs.shape());
        let x = inputs.any(shape);
        let expected = naive_scan(aggregate, Plain::of(&x));
        result(&Kernel::Scan(aggregate), &[x]).assert_is(&expected);
    });
    let tall = Inputs::new(1).reals(30_000, 3);
    for &aggregate in Aggregate::ALL {
        let scanned = repeatable_result(&Kernel::Scan(aggregate), &[tall.operand()]);
        scanned.assert_near(&naive_scan(aggregate, tall.clone()), 1e-10);
    }
}

#[test]
fn running_and_scattered_sums_are_compensated() {
    let terms = Plain::from_fn(Shape::new(100_001, 1), |row, _| if row == 0 { 1e16 } else { 1.0 }).operand();
    let ones = Operand::Fill { value: 1.0, shape: terms.shape() };
    assert_eq!(result(&Kernel::Scan(Aggregate::Sum), std::slice::from_ref(&terms)).cells[100_000], 1e16 + 1e5);
    for side in [1, 1000] {
        let kernel = Kernel::Scatter { aggregate: Aggregate::Sum, shape: Shape::new(side, side) };
        assert_eq!(result(&kernel, &[ones.clone(), ones.clone(), terms.clone()]).cells[0], 1e16 + 1e5);
    }
}

#[test]
fn the_recurrence_ignores_its_first_weight() {
    let pairs = Plain::rows(&[[2.0, f64::NAN], [1.0, 3.0], [-4.0, 0.5], [6.0, 0.0]]);
    assert_eq!(result(&Kernel::Recurrence, &[pairs.operand()]).cells, [2.0, 7.0, -0.5, 6.0]);
    assert_eq!(result(&Kernel::Recurrence, &[Block::zero(Shape::new(0, 2)).into()]).cells, []);
}

#[test]
fn gather_picks_rows() {
    for_seeds(200, |inputs| {
        let (shape, count) = (Shape::new(inputs.side() + 1, inputs.side()), inputs.side());
        let x = inputs.any(shape);
        let indexes = Plain::from_fn(Shape::new(count, 1), |_, _| 1.0 + inputs.below(shape.rows) as f64);
        let cell = |row: usize, col| x.as_ref().get(indexes.cells[row] as usize - 1, col);
        let expected = Plain::from_fn(Shape::new(count, shape.cols), cell);
        result(&Kernel::GatherRows, &[x, indexes.operand()]).assert_is(&expected);
    });
    for index in [0.0, 4.0] {
        let outcome = blocks(&Kernel::GatherRows, &[Plain::identity(3).operand(), Operand::scalar(index)]);
        assert_eq!(outcome.unwrap_err(), KernelError::RowOutOfRange { index, rows: 3 });
    }
}

fn naive_scatter(aggregate: Aggregate, shape: Shape, triples: &[Operand<Block>; 3]) -> Plain {
    let [rows, cols, values] = triples.each_ref().map(|operand| Plain::of(operand).cells);
    let mut cells = BTreeMap::new();
    for ((row, col), value) in rows.into_iter().zip(cols).zip(values) {
        let join = |cell: &mut f64| *cell = aggregate.combine().apply(*cell, value);
        cells.entry((row as usize, col as usize)).and_modify(join).or_insert(value);
    }
    Plain::from_fn(shape, |row, col| cells.get(&(row + 1, col + 1)).copied().unwrap_or(0.0))
}

fn indexes(inputs: &mut Inputs, shape: Shape, side: usize) -> Operand<Block> {
    let index = |_, _| if inputs.below(20) == 0 { f64::NAN } else { 1.0 + inputs.below(2 * side + 2) as f64 / 2.0 };
    Plain::from_fn(shape, index).operand()
}

#[test]
fn scatter_aggregates_each_cell() {
    for_seeds(300, |inputs| {
        let (aggregate, shape, list) = (inputs.one_of(Aggregate::ALL), inputs.shape(), inputs.shape());
        let triples = [indexes(inputs, list, shape.rows), indexes(inputs, list, shape.cols), inputs.any(list)];
        let expected = naive_scatter(aggregate, shape, &triples);
        result(&Kernel::Scatter { aggregate, shape }, &triples).assert_is(&expected);
    });
    let (inputs, list, aggregate) = (&mut Inputs::new(1), Shape::new(400_000, 1), Aggregate::Sum);
    for shape in [Shape::new(5, 3), Shape::new(700, 600), Shape::new(1, 100_000)] {
        let values = inputs.reals(list.rows, 1).operand();
        let triples = [indexes(inputs, list, shape.rows), indexes(inputs, list, shape.cols), values];
        let expected = naive_scatter(aggregate, shape, &triples);
        repeatable_result(&Kernel::Scatter { aggregate, shape }, &triples).assert_near(&expected, 1e-11);
    }
}

#[test]
fn scatter_reports_the_first_index_below_one() {
    let rows = Plain::rows(&[[1.0], [0.5], [-1.0]]).operand();
    let ones = Operand::Fill { value: 1.0, shape: rows.shape() };
    for shape in [Shape::SCALAR, Shape::new(50, 50)] {
        let kernel = Kernel::Scatter { aggregate: Aggregate::Sum, shape };
        let outcome = blocks(&kernel, &[rows.clone(), ones.clone(), ones.clone()]);
        assert_eq!(outcome.unwrap_err(), KernelError::IndexBelowOne { index: 0.5 });
    }
}

fn nan_last(a: &f64, b: &f64) -> Ordering {
    a.partial_cmp(b).unwrap_or(a.is_nan().cmp(&b.is_nan()))
}

fn check_sorts(x: &Operand<Block>, descending: bool) {
    let mut plain = Plain::of(x);
    let mut order: Vec<usize> = (0..plain.shape.rows).collect();
    order.sort_by(|&a, &b| {
        let (a, b) = if descending { (b, a) } else { (a, b) };
        let mut columns = (0..plain.shape.cols).map(|col| nan_last(&plain.get(a, col), &plain.get(b, col)));
        columns.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    });
    let expected = Plain::from_fn(Shape::new(order.len(), 1), |row, _| order[row] as f64 + 1.0);
    result(&Kernel::Sort { descending }, std::slice::from_ref(x)).assert_is(&expected);

    plain.cells.chunks_mut(plain.shape.cols.max(1)).for_each(|row| row.sort_by(nan_last));
    result(&Kernel::SortWithinRows, std::slice::from_ref(x)).assert_is(&plain);
}

#[test]
fn sorts_are_stable_with_nan_last() {
    for_seeds(200, |inputs| {
        let shape = inputs.shape();
        check_sorts(&inputs.any(shape), inputs.below(2) == 0);
    });
    let (inputs, shape) = (&mut Inputs::new(1), Shape::new(200_000, 2));
    let cell = |_, col| if col == 0 { inputs.below(9).min(2) as f64 } else { (inputs.real() * 9.0).powi(21).round() };
    let tall = Plain::from_fn(shape, cell).operand();
    check_sorts(&tall, true);
    check_sorts(&tall.slice(Window::new(0..shape.rows, 1..2)).transpose(), false);
}
