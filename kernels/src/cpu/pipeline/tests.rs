//! Random pipelines over every kind of operand, against a cell-by-cell reading of their definition.

use proptest::prelude::{Rng, RngExt};
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::pipeline::{Output, Step};
use crate::{
    Aggregate, BinaryOp, Block, Kernel, Operand, Pipeline, Precision, Ramp, RowAggregate, Shape, UnaryOp, View, Window,
    cpu,
};

/// Operators that keep small integers exact, so that results can be compared for equality.
const UNARY: [UnaryOp; 5] = [UnaryOp::Negate, UnaryOp::Not, UnaryOp::Abs, UnaryOp::Sign, UnaryOp::Single];
const BINARY: [BinaryOp; 8] = {
    use BinaryOp::*;
    [Add, Subtract, Multiply, Multiply, Max, Less, NotEqual, And]
};
const AGGREGATES: [Aggregate; 3] = [Aggregate::Sum, Aggregate::Min, Aggregate::Max];

fn table(shape: Shape, cell: impl Fn(usize, usize) -> f64) -> Block {
    Block::dense(shape, (0..shape.cells()).map(|at| cell(at / shape.cols, at % shape.cols)).collect::<Vec<_>>())
}

fn repeated(block: &Block, row: usize, col: usize) -> f64 {
    block.get(row % block.shape().rows, col % block.shape().cols)
}

fn fold(aggregate: Aggregate, cells: impl Iterator<Item = f64>) -> f64 {
    cells.fold(aggregate.identity(), |a, b| aggregate.combine().apply(a, b))
}

fn reference(pipeline: &Pipeline, operands: &[Operand<Block>]) -> Vec<Block> {
    let shapes: Vec<Shape> = operands.iter().map(Operand::shape).collect();
    let mut steps: Vec<Block> = Vec::new();
    for (&step, shape) in pipeline.steps.iter().zip(pipeline.step_shapes(&shapes)) {
        let at = |x: usize, i, j| repeated(&steps[x], i, j);
        let cols = |x: usize| 0..steps[x].shape().cols;
        let last = |x, i, extreme| cols(x).rposition(|j| at(x, i, j) == fold(extreme, cols(x).map(|j| at(x, i, j))));
        steps.push(table(shape, |i, j| match step {
            Step::Load(operand) => operands[operand].as_ref().get(i, j),
            Step::Unary(op, x) => op.apply(at(x, i, j)),
            Step::Binary(op, x, y) => op.apply(at(x, i, j), at(y, i, j)),
            Step::Select { test, yes, no } => at(if at(test, i, j) != 0.0 { yes } else { no }, i, j),
            Step::RowAggregate(RowAggregate::Value(aggregate), x) => fold(aggregate, cols(x).map(|j| at(x, i, j))),
            Step::RowAggregate(RowAggregate::IndexOfMax, x) => last(x, i, Aggregate::Max).unwrap_or(0) as f64 + 1.0,
            Step::RowAggregate(RowAggregate::IndexOfMin, x) => last(x, i, Aggregate::Min).unwrap_or(0) as f64 + 1.0,
            Step::Product { left, right } => {
                cols(left).map(|k| at(left, i, k) * operands[right].as_ref().get(k, j)).sum()
            }
        }));
    }
    let rows = 0..pipeline.rows(&shapes);
    let result = |(&output, shape): (&Output, Shape)| match output {
        Output::Cells(x) => steps[x].clone(),
        Output::Total(aggregate, x) => Block::scalar(fold(aggregate, steps[x].to_dense().unwrap().iter().copied())),
        Output::Columns(aggregate, x) => table(shape, |_, j| fold(aggregate, rows.clone().map(|i| steps[x].get(i, j)))),
        Output::CrossProduct { left, right } => {
            table(shape, |i, j| rows.clone().map(|k| steps[left].get(k, i) * steps[right].get(k, j)).sum())
        }
        Output::Update { value, target } => {
            let Operand::View(View { source, window, .. }) = &operands[target] else { unreachable!() };
            table(source.shape(), |i, j| match window.rows().contains(&i) && window.cols().contains(&j) {
                true => steps[value].get(i - window.row, j - window.col),
                false => source.get(i, j),
            })
        }
    };
    pipeline.outputs.iter().zip(pipeline.output_shapes(&shapes)).map(result).collect()
}

struct Generator {
    rng: TestRng,
    pipeline: Pipeline,
    operands: Vec<Operand<Block>>,
    /// The target of the update, which loads may view too.
    target: Block,
    /// How dense blocks may be stored.
    precisions: &'static [Precision],
}

impl Generator {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.random_range(0..choices.len())]
    }

    fn block(&mut self, shape: Shape) -> Block {
        let (salt, one_in) = (self.rng.next_u32() as usize % 3, self.pick(&[1, 1, 3, 20]));
        let dense = table(shape, |i, j| {
            let hash = ((i * 31 + j + salt) * 2_654_435_761) >> 7;
            if hash % one_in == 0 { (hash / 20 % 5) as f64 - 2.0 } else { 0.0 }
        });
        if one_in > 1 {
            Block::sparse(shape, dense.to_csr())
        } else {
            dense.rounded(self.pick(self.precisions)).unwrap()
        }
    }

    fn window(&mut self, source: Shape, shape: Shape) -> Window {
        let (row, col) = (source.rows - shape.rows, source.cols - shape.cols);
        Window { row: self.rng.random_range(0..=row), col: self.rng.random_range(0..=col), shape }
    }

    fn operand(&mut self, shape: Shape) -> usize {
        let margin = self.pick(&[0, 0, 2]);
        let padded = Shape::new(shape.rows + margin, shape.cols + margin);
        let operand = match self.rng.random_range(0..10) {
            0 => Operand::Fill { value: self.pick(&[0.0, 2.0]), shape },
            1 => Operand::Ramp(Ramp { start: -3.0, step: 1.0, first: 1, row_stride: 0, col_stride: 1, shape }),
            2 => Operand::from(self.block(padded.transposed())).transpose().slice(self.window(padded, shape)),
            3..6 if Window::whole(shape).fits(self.target.shape()) => {
                Operand::from(self.target.clone()).slice(self.window(self.target.shape(), shape))
            }
            _ => Operand::from(self.block(padded)).slice(self.window(padded, shape)),
        };
        self.operands.push(operand);
        self.operands.len() - 1
    }

    fn step(&mut self, shape: Shape, depth: usize) -> usize {
        let repeated = self.pick(&[shape, shape, Shape::new(1, shape.cols), Shape::new(shape.rows, 1), Shape::SCALAR]);
        let inner = Shape::new(shape.rows, self.pick(&[0, 1, 5, 50]));
        let step = match self.rng.random_range(0..if depth == 0 { 1 } else { 9 }) {
            0 => Step::Load(self.operand(shape)),
            1 => Step::Unary(self.pick(&UNARY), self.step(shape, depth - 1)),
            2 => Step::Select {
                test: self.step(shape, depth - 1),
                yes: self.step(repeated, depth - 1),
                no: self.step(shape, depth - 1),
            },
            3 if shape.cols < 200 => {
                Step::Product { left: self.step(inner, 0), right: self.operand(Shape::new(inner.cols, shape.cols)) }
            }
            4 | 5 if shape.cols == 1 && inner.cols > 0 => {
                let value = RowAggregate::Value(self.pick(&AGGREGATES));
                let aggregate = self.pick(&[value, value, RowAggregate::IndexOfMax, RowAggregate::IndexOfMin]);
                Step::RowAggregate(aggregate, self.step(inner, depth - 1))
            }
            6 => Step::Binary(self.pick(&BINARY), self.step(repeated, depth - 1), self.step(shape, depth - 1)),
            _ => Step::Binary(self.pick(&BINARY), self.step(shape, depth - 1), self.step(repeated, depth - 1)),
        };
        self.pipeline.push(step)
    }

    fn generate(seed: u16) -> (Pipeline, Vec<Operand<Block>>) {
        let rng = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(16));
        let precisions: &[_] =
            if seed < 1500 { &[Precision::Double] } else { &[Precision::Double, Precision::Single, Precision::Single] };
        let mut this =
            Self { rng, pipeline: Pipeline::default(), operands: Vec::new(), target: Block::scalar(0.0), precisions };
        let large = [(700, 66), (3, 5000), (4000, 3), (260, 260)][usize::from(seed / 16) % 4];
        let small = (this.pick(&[0, 1, 2, 9, 40]), this.pick(&[0, 1, 1, 7, 70]));
        let (rows, cols) = if seed.is_multiple_of(16) { large } else { small };
        let shape = Shape::new(rows, cols);
        this.target = this.block(Shape::new(rows + 2, cols + 2));
        for index in 0..this.pick(&[1, 1, 2]) {
            let (value, aggregate) = (this.step(shape, 2), this.pick(&AGGREGATES));
            let value = if this.pick(precisions) == Precision::Single {
                this.pipeline.push(Step::Unary(UnaryOp::Single, value))
            } else {
                value
            };
            let output = match this.rng.random_range(0..7) {
                0 => Output::Total(aggregate, value),
                1 => Output::Columns(aggregate, value),
                2 => Output::CrossProduct { left: value, right: this.step(Shape::new(rows, 3), 1) },
                3 | 4 if index == 0 => {
                    let window = this.window(this.target.shape(), shape);
                    this.operands.push(Operand::from(this.target.clone()).slice(window));
                    Output::Update { value, target: this.operands.len() - 1 }
                }
                _ => Output::Cells(value),
            };
            this.pipeline.outputs.push(output);
        }
        (this.pipeline, this.operands)
    }
}

#[test]
fn pipelines_match_their_definition() {
    for seed in 0..2500 {
        let (pipeline, operands) = Generator::generate(seed);
        let cells = |blocks: Vec<Block>| blocks.iter().map(|b| (b.shape(), b.to_dense().unwrap())).collect::<Vec<_>>();
        let expected: Vec<_> = cells(reference(&pipeline, &operands));
        let actual = cells(cpu::run(&pipeline.clone().into(), operands).unwrap());
        assert!(actual == expected, "seed {seed}: {pipeline:?}");
    }
}

#[test]
fn an_unshared_target_is_updated_in_place_though_it_is_read_with_a_shift() {
    let shape = Shape::new(20_000, 70);
    let grid = table(shape, |i, j| (i * 70 + j) as f64);
    let address = grid.to_dense().unwrap().as_ptr();
    let rows = |rows| Operand::from(grid.clone()).slice(Window::new(rows, 0..70));
    let operands = vec![rows(0..19_999), rows(1..20_000)];
    drop(grid);
    let result = cpu::run(&Kernel::from(Pipeline::assign()), operands).unwrap()[0].to_dense().unwrap();
    assert_eq!(result.as_ptr(), address);
    assert!(result.iter().enumerate().skip(70).all(|(at, &cell)| cell == (at - 70) as f64));
}

#[test]
fn sparse_values_are_overwritten_only_if_nothing_else_holds_them() {
    let sparse =
        || table(Shape::new(3000, 500), |i, j| if (i + j) % 50 == 0 { i as f64 + 1.0 } else { 0.0 }).compacted();
    let square = |x: Block| {
        let steps = [Step::Load(0), Step::Binary(BinaryOp::Multiply, 0, 0)].into_iter().collect();
        let pipeline = Pipeline { steps, outputs: [Output::Cells(1)].into_iter().collect() };
        cpu::run(&pipeline.into(), vec![x.into()]).unwrap().remove(0)
    };
    let (kept, given) = (sparse().unwrap(), sparse().unwrap());
    let address = given.to_csr().values().as_ptr();
    let (copied, overwritten) = (square(kept.clone()), square(given));
    assert_eq!(overwritten.to_csr().values().as_ptr(), address);
    assert_eq!(overwritten.to_csr().values(), copied.to_csr().values());
    assert_eq!((kept.get(2999, 1), copied.get(2999, 1)), (3000.0, 9e6));
}

#[test]
fn chunks_join_to_the_same_bits_on_any_number_of_threads() {
    let x = table(Shape::new(30_000, 20), |i, j| 1.0 / (1 + i + j) as f64);
    let outputs = vec![
        Output::Total(Aggregate::Sum, 0),
        Output::Columns(Aggregate::Max, 0),
        Output::CrossProduct { left: 0, right: 0 },
    ];
    let (pipeline, operands) = (Pipeline { steps: vec![Step::Load(0)], outputs }, vec![Operand::from(x)]);
    let cells =
        |blocks: Vec<Block>| blocks.iter().flat_map(|block| block.to_dense().unwrap().to_vec()).collect::<Vec<_>>();
    let [one, three] = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        cells(pool.install(|| cpu::run(&pipeline.clone().into(), operands.clone())).unwrap())
    });
    assert_eq!(one, three);
    assert!(
        one.iter().zip(cells(reference(&pipeline, &operands))).all(|(got, expected)| (got - expected).abs() < 1e-9)
    );
}

#[test]
fn each_row_may_have_an_exponent_of_its_own() {
    let (x, exponents) = (table(Shape::new(4, 20), |_, j| (j * j) as f64), vec![2.0, 0.5, 3.0, 1.0]);
    let expected = table(x.shape(), |i, j| x.get(i, j).powf(exponents[i]));
    let steps = [Step::Load(0), Step::Load(1), Step::Binary(BinaryOp::Power, 0, 1)].into_iter().collect();
    let pipeline = Pipeline { steps, outputs: [Output::Cells(2)].into_iter().collect() };
    let result = cpu::run(&pipeline.into(), vec![x.into(), Block::column(exponents).into()]).unwrap().remove(0);
    assert_eq!(result.to_dense().unwrap(), expected.to_dense().unwrap());
}

#[test]
fn sums_are_compensated() {
    let cells = Block::dense(Shape::new(3, 1), vec![1e16, 1.0, -1e16]);
    let steps = vec![Step::Load(0)];
    let sums = Pipeline { steps, outputs: vec![Output::Total(Aggregate::Sum, 0), Output::Columns(Aggregate::Sum, 0)] };
    let results = cpu::run(&sums.into(), vec![cells.into()]).unwrap();
    assert_eq!([results[0].get(0, 0), results[1].get(0, 0)], [1.0, 1.0]);
}

#[test]
fn a_large_sparse_target_stays_sparse() {
    let (shape, window) = (Shape::new(100_000, 100_000), Window::new(5..7, 9..10));
    let operands = vec![Block::column(vec![3.0, 4.0]).into(), Operand::from(Block::zero(shape)).slice(window)];
    let result = cpu::run(&Pipeline::assign().into(), operands).unwrap().remove(0);
    assert_eq!((result.stored_cells(), result.get(5, 9), result.get(6, 9)), (2, 3.0, 4.0));
}

#[test]
fn a_target_of_moderate_size_becomes_dense_for_further_writes() {
    let row = table(Shape::new(1, 2000), |_, col| f64::from(col == 7)).compacted().unwrap();
    let target = Operand::from(Block::zero(Shape::new(2000, 2000))).slice(Window::new(5..6, 0..2000));
    let result = cpu::run(&Pipeline::assign().into(), vec![row.into(), target]).unwrap().remove(0);
    assert_eq!((result.is_dense(), result.get(5, 7), result.get(5, 8)), (true, 1.0, 0.0));
}
