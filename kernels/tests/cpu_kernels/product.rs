use matloom_kernels::{Block, Kernel, Operand, Shape, Window};

use crate::support::{Inputs, Plain, blocks, for_seeds, repeatable_result};

/// A window of a dense block, transposed or not, in which one cell in `rarity` is not zero.
fn thresholded(inputs: &mut Inputs, shape: Shape, rarity: usize) -> Operand<Block> {
    let transposed = inputs.below(2) == 0;
    let inner = if transposed { shape.transposed() } else { shape };
    let outer = Shape::new(inner.rows + 3, inner.cols + 2);
    let cells = Plain::from_fn(outer, |_, _| if inputs.below(rarity) == 0 { inputs.real() } else { 0.0 });
    let view = cells.operand().slice(Window { row: 2, col: 1, shape: inner });
    if transposed { view.transpose() } else { view }
}

#[test]
fn dense_operands_that_are_nearly_all_zeros_multiply_as_sparse_ones() {
    for (left, right) in [(200, 1), (1, 200), (200, 200)] {
        for_seeds(4, |inputs| {
            let operands =
                [thresholded(inputs, Shape::new(257, 260), left), thresholded(inputs, Shape::new(260, 258), right)];
            let expected = Plain::of(&operands[0]).times(&Plain::of(&operands[1]));
            repeatable_result(&Kernel::Product, &operands).assert_near(&expected, 1e-12);
            assert_eq!(blocks(&Kernel::Product, &operands).unwrap()[0].is_dense(), left != right);
        });
    }
}

#[test]
fn a_large_cross_product_with_a_sparse_operand_is_right_on_either_side() {
    let mut inputs = Inputs::new(1);
    let (dense, sparse) = (inputs.reals(3, 1500), Plain::of(&thresholded(&mut inputs, Shape::new(3, 1450), 10)));
    let stored = Operand::from(Block::sparse(sparse.shape, Block::dense(sparse.shape, sparse.cells.clone()).to_csr()));
    let expected = dense.transposed().times(&sparse);
    repeatable_result(&Kernel::Product, &[dense.operand().transpose(), stored.clone()]).assert_near(&expected, 1e-12);
    repeatable_result(&Kernel::Product, &[stored.transpose(), dense.operand()])
        .assert_near(&expected.transposed(), 1e-12);
}
