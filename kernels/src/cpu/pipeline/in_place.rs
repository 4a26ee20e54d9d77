//! Chooses the memory that each output is written to: the cells of an operand that nothing else holds, where
//! that is possible.

use std::sync::Arc;

use smallvec::SmallVec;

use super::input::{Cells, DenseView, Input};
use super::program::{Extent, Op, Program};
use super::shared::SharedCells;
use super::sink::Sink;
use super::store::{Destination, Written};
use super::support::Supports;
use crate::allocator::Float;
use crate::block::single::allocate;
use crate::pipeline::{OperandId, Output, Step};
use crate::{Block, KernelError, Operand, Pipeline, Precision, Shape, Storage, View, Window};

/// A view of the target that is shifted by more rows than this is copied, rather than having writes wait for it.
const MAX_REACH: usize = 16;

/// A type of cells that inputs and destinations can have.
trait Width: Float {
    fn view(input: &Input) -> Option<&DenseView<Self>>;
    fn view_mut(input: &mut Input) -> Option<&mut DenseView<Self>>;
    fn written(cells: Arc<SharedCells<Self>>) -> Written;
}

macro_rules! width {
    ($type:ty, $input:path, $written:path) => {
        impl Width for $type {
            fn view(input: &Input) -> Option<&DenseView<Self>> {
                if let $input(view) = input { Some(view) } else { None }
            }

            fn view_mut(input: &mut Input) -> Option<&mut DenseView<Self>> {
                if let $input(view) = input { Some(view) } else { None }
            }

            fn written(cells: Arc<SharedCells<Self>>) -> Written {
                $written(cells)
            }
        }
    };
}

width!(f64, Input::Dense, Written::Double);
width!(f32, Input::Single, Written::Single);

/// One destination for each output, where it stores dense cells. `targets` are those of the updates, in order.
pub(super) fn choose_destinations(
    pipeline: &Pipeline,
    shapes: &[Shape],
    supports: &Supports,
    precisions: &[Precision],
    mut targets: impl Iterator<Item = Operand<Block>>,
    inputs: &mut [Input],
) -> Result<Vec<Option<Destination>>, KernelError> {
    let choose = |(output, &precision): (&Output, &Precision)| match *output {
        Output::Update { .. } => {
            let Some(Operand::View(View { source, window, .. })) = targets.next() else {
                unreachable!("each update has a view as its target")
            };
            let shape = source.shape();
            match (precision, source.storage()) {
                (Precision::Double, _) => update(pipeline, (source.to_dense()?, source), window, inputs),
                (_, Storage::Single(cells)) => update(pipeline, (Arc::clone(cells), source), window, inputs),
                _ => update(pipeline, (Arc::new(allocate::<f32>(shape)?), source), window, inputs),
            }
            .map(Some)
        }
        Output::Cells(step) if supports.of_step[step].is_none() => match precision {
            Precision::Double => whole::<f64>(pipeline, shapes[step], inputs).map(Some),
            Precision::Single => whole::<f32>(pipeline, shapes[step], inputs).map(Some),
        },
        _ => Ok(None),
    };
    pipeline.outputs.iter().zip(precisions).map(choose).collect()
}

fn whole<T: Width>(pipeline: &Pipeline, shape: Shape, inputs: &mut [Input]) -> Result<Destination, KernelError> {
    let cells = match recycle(pipeline, shape, inputs) {
        Some(cells) => cells,
        None => Arc::new(SharedCells::unwritten(shape)?),
    };
    Ok(Destination { cells: T::written(cells), shape, window: Window::whole(shape), reach: 0 })
}

/// `cells` are all those of `target`.
fn update<T: Width>(
    pipeline: &Pipeline,
    (cells, target): (Arc<Vec<T>>, Block),
    window: Window,
    inputs: &mut [Input],
) -> Result<Destination, KernelError> {
    let shape = target.shape();
    drop(target);

    let mut reach = 0;
    if is_held_only_by(&cells, inputs, 1) {
        for operand in aliases(&cells, inputs) {
            let Some(view) = T::view(&inputs[operand]) else { continue };
            match row_shift(view, shape, window).filter(|_| !is_side_input(pipeline, operand)) {
                Some(shift) => reach = reach.max(shift),
                None => inputs[operand] = Input::Dense(copy_of(&inputs[operand])?),
            }
        }
    }
    let cells = if is_held_only_by(&cells, inputs, 1) {
        take_over(cells, inputs)
    } else {
        let mut copy = allocate(shape)?;
        copy.copy_from_slice(&cells);
        Arc::new(SharedCells::new(copy))
    };
    Ok(Destination { cells: T::written(cells), shape, window, reach })
}

/// How many rows the writes to `window` must stay behind the reads of `view`, if that is few enough.
fn row_shift<T>(view: &DenseView<T>, shape: Shape, window: Window) -> Option<usize> {
    if view.source != shape || view.transposed {
        return None;
    }
    if view.window == window || view.window.rows().end <= window.row || window.rows().end <= view.window.row {
        return Some(0);
    }
    // A shift within the row counts as one row, since a row may be cut into several tiles.
    let shift = view.window.row.abs_diff(window.row).max(1);
    (view.window.shape.rows == window.shape.rows && shift <= MAX_REACH).then_some(shift)
}

fn copy_of(input: &Input) -> Result<DenseView, KernelError> {
    let Input::Dense(view) = input else { return input.to_dense(false) };
    let cells = view.whole();
    let shape = Shape::new(cells.rows(), cells.cols());
    let mut copy = Block::allocate(shape)?;
    cells.copy_to(&mut copy);
    Ok(DenseView {
        cells: Cells::Frozen(Arc::new(copy)),
        source: shape,
        window: Window::whole(shape),
        transposed: false,
    })
}

/// The cells of an operand of `shape` that is read only in step with the output, as in `X = X + 1`.
fn recycle<T: Width>(pipeline: &Pipeline, shape: Shape, inputs: &mut [Input]) -> Option<Arc<SharedCells<T>>> {
    let in_step = |operand: OperandId| {
        T::view(&inputs[operand])
            .is_some_and(|view| view.source == shape && view.window.shape == shape && !view.transposed)
            && !is_side_input(pipeline, operand)
    };
    let cells = (0..inputs.len()).filter(|&operand| in_step(operand)).find_map(|operand| {
        let cells = frozen_cells(&inputs[operand])?;
        (is_held_only_by(cells, inputs, 0) && aliases(cells, inputs).into_iter().all(in_step))
            .then(|| Arc::clone(cells))
    })?;
    Some(take_over(cells, inputs))
}

/// Has each sparse output overwrite the values of an input with the same entries, if only the program holds them.
pub(super) fn recycle_entries(program: &mut Program, sinks: &mut [Sink]) {
    for index in 0..sinks.len() {
        let Sink::StoreEntries(value, _) = sinks[index] else { continue };
        let extent @ Extent::Entries(_) = program.instructions[value].extent else { continue };
        for (id, instruction) in program.instructions.iter_mut().enumerate() {
            let Op::StoredEntries(csr) = &instruction.op else { continue };
            // A sink might read them after they were overwritten.
            let is_kept =
                Arc::strong_count(csr.shared_values()) > 1 || sinks.iter().flat_map(Sink::values).any(|x| x == id);
            if instruction.extent != extent || is_kept {
                continue;
            }
            let (values, source) = (Arc::clone(csr.shared_values()), Shape::new(csr.values().len(), 1));
            instruction.op = Op::Constant(0.0);
            let shared = Arc::new(SharedCells::new(Arc::unwrap_or_clone(values)));
            let (cells, window) = (Cells::InPlace(Arc::clone(&shared)), Window::whole(source));
            instruction.op = Op::View(DenseView { cells, source, window, transposed: false });
            if let Sink::StoreEntries(_, store) = &mut sinks[index] {
                store.values = shared;
            }
            break;
        }
    }
}

/// Turns `cells`, which only `inputs` share, into cells that can be written while those inputs read them.
fn take_over<T: Width>(cells: Arc<Vec<T>>, inputs: &mut [Input]) -> Arc<SharedCells<T>> {
    let readers = aliases(&cells, inputs);
    let repoint = |inputs: &mut [Input], cells: &Cells<T>| {
        for &operand in &readers {
            if let Some(view) = T::view_mut(&mut inputs[operand]) {
                view.cells = cells.clone();
            }
        }
    };
    repoint(inputs, &Cells::Frozen(Arc::default()));
    let shared = Arc::new(SharedCells::new(Arc::unwrap_or_clone(cells)));
    repoint(inputs, &Cells::InPlace(Arc::clone(&shared)));
    shared
}

fn frozen_cells<T: Width>(input: &Input) -> Option<&Arc<Vec<T>>> {
    match &T::view(input)?.cells {
        Cells::Frozen(cells) => Some(cells),
        Cells::InPlace(_) => None,
    }
}

fn aliases<T: Width>(cells: &Arc<Vec<T>>, inputs: &[Input]) -> SmallVec<[OperandId; 8]> {
    let is_alias = |input| frozen_cells(input).is_some_and(|other| Arc::ptr_eq(other, cells));
    (0..inputs.len()).filter(|&operand| is_alias(&inputs[operand])).collect()
}

/// Whether `inputs`, and `others` further handles, are all that hold `cells`.
fn is_held_only_by<T: Width>(cells: &Arc<Vec<T>>, inputs: &[Input], others: usize) -> bool {
    let holders = Arc::strong_count(cells);
    holders <= inputs.len() + others && holders == aliases(cells, inputs).len() + others
}

fn is_side_input(pipeline: &Pipeline, operand: OperandId) -> bool {
    pipeline.steps.iter().any(|step| matches!(*step, Step::Product { right, .. } if right == operand))
}
