//! Every kernel against the definition, on each instruction set that this machine has. Cells are small integers, so
//! results are exact in any order.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use pulp::Arch;

use crate::large::multiply_large_on;
use crate::panel::multiply_on;
use crate::{Lookahead, SparseRows, Strided, Write};

fn instruction_sets() -> Vec<Arch> {
    let mut sets = vec![Arch::Scalar, Arch::new()];
    #[cfg(target_arch = "x86_64")]
    sets.extend(pulp::x86::V3::try_new().map(Arch::V3));
    sets
}

fn cells(count: usize, salt: usize) -> Vec<f64> {
    (0..count).map(|at| ((at + salt) * 7919 % 23) as f64 - 11.0).collect()
}

/// A view with a gap after each stored row.
fn view<T: Copy>(cells: &[T], rows: usize, cols: usize, transposed: bool) -> Strided<'_, T> {
    if transposed { view(cells, cols, rows, false).transposed() } else { Strided::new(cells, rows, cols, cols + 1) }
}

fn singles(cells: &[f64]) -> Vec<f32> {
    cells.iter().map(|&cell| cell as f32).collect()
}

fn product(a: Strided<'_>, b: Strided<'_>) -> Vec<f64> {
    let cell = |at: usize| (0..a.cols).map(|k| a.get(at / b.cols, k) * b.get(k, at % b.cols)).sum();
    (0..a.rows * b.cols).map(cell).collect()
}

fn side() -> impl Strategy<Value = usize> {
    prop_oneof![0..3usize, 0..70usize]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn dense_products_match_the_definition(m in side(), k in side(), n in side(), flags: (bool, bool)) {
        let (left, right) = (cells((m + 1) * (k + 1), 1), cells((k + 1) * (n + 1), 2));
        let (a, b) = (view(&left, m, k, flags.0), view(&right, k, n, flags.1));
        let expected = product(a, b);
        for arch in instruction_sets() {
            let mut c = vec![f64::NAN; m * n];
            multiply_on(arch, &mut c, a, b, Write::Replace, &mut Lookahead::default());
            prop_assert_eq!(&c, &expected);
            multiply_on(arch, &mut c, a, b, Write::Add, &mut Lookahead::default());
            multiply_large_on(arch, &mut c, a, b);
            prop_assert_eq!(c, expected.iter().map(|cell| 3.0 * cell).collect::<Vec<_>>());
            let (left, right, mut c) = (singles(&left), singles(&right), vec![0.0; m * n]);
            multiply_large_on(arch, &mut c, view(&left, m, k, flags.0), view(&right, k, n, flags.1));
            prop_assert_eq!(c, singles(&expected));
        }
    }

    #[test]
    fn sparse_products_match_the_definition(m in 1..20usize, k in 1..30usize, n in side()) {
        let dense: Vec<f64> = cells(m * k, 3).into_iter().map(|cell| if cell > 4.0 { cell } else { 0.0 }).collect();
        let stored: Vec<usize> = (0..m * k).filter(|&at| dense[at] != 0.0).collect();
        let offsets: Vec<usize> = (0..=m).map(|row| stored.partition_point(|&at| at < row * k)).collect();
        let columns: Vec<u32> = stored.iter().map(|at| (at % k) as u32).collect();
        let values: Vec<f64> = stored.iter().map(|&at| dense[at]).collect();
        let (tall, wide) = (cells((m + 1) * (n + 1), 4), cells((k + 1) * (n + 1), 5));
        let (s, u, v) = (Strided::new(&dense, m, k, k), view(&tall, m, n, false), view(&wide, k, n, false));
        for arch in instruction_sets() {
            let rows = SparseRows::new(&offsets, &columns, 0..m).on(arch);
            let mut c = vec![f64::NAN; m * n];
            rows.multiply(&mut c, &values, v);
            prop_assert_eq!(c, product(s, v));
            let mut c = vec![0.0; k * n];
            rows.add_transposed_product(&mut c, &values, u);
            prop_assert_eq!(c, product(s.transposed(), u));
            let (mut sampled, full) = (values.clone(), product(u, v.transposed()));
            rows.sample_product(&mut sampled, u, v);
            prop_assert_eq!(sampled, stored.iter().map(|&at| full[at]).collect::<Vec<_>>());
        }
    }
}

#[test]
fn large_products_cross_every_block_boundary() {
    for (m, k, n) in [(2100, 9, 30), (50, 800, 410), (27, 7000, 27), (230, 400, 230), (700, 384, 1500)] {
        let (left, right) = (cells((m + 1) * (k + 1), 1), cells((k + 1) * (n + 1), 2));
        let a = view(&left, m, k, k > m);
        let b = if m == n { a.transposed() } else { view(&right, k, n, false) };
        let expected = product(a, b);
        for arch in instruction_sets() {
            let mut c = vec![0.0; m * n];
            multiply_large_on(arch, &mut c, a, b);
            assert!(c == expected, "{m}x{k} by {k}x{n} on {arch:?}");
            let (left, right, mut c) = (singles(&left), singles(&right), vec![0.0; m * n]);
            let a = view(&left, m, k, k > m);
            multiply_large_on(arch, &mut c, a, if m == n { a.transposed() } else { view(&right, k, n, false) });
            assert!(c == singles(&expected), "{m}x{k} by {k}x{n} in single precision on {arch:?}");
        }
    }
}

#[test]
fn threads_that_share_a_part_give_the_same_bits_as_one() {
    let side = 1500;
    let values: Vec<f64> = (0..side * 400).map(|at| (at as f64).sin()).collect();
    let a = Strided::new(&values, side, 400, 400);
    for b in [a.transposed(), Strided::new(&values, 400, side, side)] {
        let [one, two] = [1, 2].map(|threads| {
            let (pool, mut c) = (rayon::ThreadPoolBuilder::new().num_threads(threads).build(), vec![0.0; side * side]);
            pool.unwrap().install(|| multiply_large_on(Arch::new(), &mut c, a, b));
            c
        });
        assert!(one == two);
        for (at, cell) in two.iter().enumerate().step_by(997) {
            let expected: f64 = (0..400).map(|k| a.get(at / side, k) * b.get(k, at % side)).sum();
            assert!((cell - expected).abs() < 1e-10, "cell {at}");
        }
    }
}
