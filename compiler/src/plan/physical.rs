//! A plan: tasks in order, over numbered slots. The arguments fill the first slots, and each task's results the next.

use matloom_kernels::{Operand, Shape, Window};
use smallvec::SmallVec;

use super::dag::Corner;
use crate::{Executor, RunError, Stored, Task};

pub(super) type Slot = usize;

/// What differs between the runs of one plan.
#[derive(Default)]
pub(crate) struct Arguments {
    pub(crate) operands: Vec<Operand<Stored>>,
    /// The rows and columns that windows start at.
    pub(crate) offsets: SmallVec<[usize; 4]>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum ViewOp {
    Transpose,
    Slice(Corner, Shape),
    /// Of a fill or a ramp.
    Reshape(Shape),
}

#[derive(Debug)]
pub(super) struct PlannedOperand {
    slot: Slot,
    views: SmallVec<[ViewOp; 1]>,
}

#[derive(Debug)]
pub(super) struct PlannedTask {
    task: Task,
    operands: Vec<PlannedOperand>,
    /// The slots that nothing reads later. They are emptied before the task runs, so that it may reuse their memory.
    releases: Vec<Slot>,
}

#[derive(Debug)]
pub(crate) struct Plan {
    tasks: Vec<PlannedTask>,
    outputs: Vec<PlannedOperand>,
}

impl PlannedOperand {
    pub(super) fn whole(slot: Slot) -> Self {
        Self { slot, views: SmallVec::new() }
    }

    pub(super) fn viewed(mut self, view: ViewOp) -> Self {
        self.views.push(view);
        self
    }

    fn bind(&self, slots: &[Operand<Stored>], offsets: &[usize]) -> Operand<Stored> {
        let offset = |position: Option<u32>| position.map_or(0, |position| offsets[position as usize]);
        self.views.iter().fold(slots[self.slot].clone(), |operand, view| match (*view, operand) {
            (ViewOp::Transpose, operand) => operand.transpose(),
            (ViewOp::Slice(Corner { row, col }, shape), operand) => {
                operand.slice(Window { row: offset(row), col: offset(col), shape })
            }
            (ViewOp::Reshape(shape), operand) => {
                operand.reshaped(shape).expect("only generators are reshaped as views")
            }
        })
    }
}

impl PlannedTask {
    pub(super) fn new(task: Task, operands: Vec<PlannedOperand>) -> Self {
        Self { task, operands, releases: Vec::new() }
    }
}

impl Plan {
    pub(super) fn new(mut tasks: Vec<PlannedTask>, outputs: Vec<PlannedOperand>, slots: usize) -> Self {
        let mut is_read_later = vec![false; slots];
        outputs.iter().for_each(|output| is_read_later[output.slot] = true);
        for task in tasks.iter_mut().rev() {
            let slots = task.operands.iter().map(|operand| operand.slot);
            task.releases = slots.filter(|&slot| !std::mem::replace(&mut is_read_later[slot], true)).collect();
        }
        Self { tasks, outputs }
    }

    /// Gives the DAG's outputs.
    pub(crate) fn run(&self, executor: &dyn Executor, arguments: Arguments) -> Result<Vec<Operand<Stored>>, RunError> {
        let Arguments { operands: mut slots, offsets } = arguments;
        for PlannedTask { task, operands, releases } in &self.tasks {
            let operands = operands.iter().map(|operand| operand.bind(&slots, &offsets)).collect();
            releases.iter().for_each(|&slot| slots[slot] = Operand::scalar(0.0));
            slots.extend(executor.run(task, operands)?.into_iter().map(Stored::into_operand));
        }
        Ok(self.outputs.iter().map(|output| output.bind(&slots, &offsets)).collect())
    }
}
