//! Left-indexing on blocks: `X[a:b, c:d] = Y`, where Y may be the end of a pipeline.
//!
//! Invariant: blocks that the window does not touch are neither copied nor moved, and a touched block that nothing
//! else holds is updated in place.

use std::sync::Arc;

use matloom_kernels::pipeline::{Output, Step};
use matloom_kernels::{Block, Kernel, Operand, Pipeline, View, Window};

use super::described;
use super::pipeline::{Splitter, without_updates};
use crate::RunError;
use crate::placement::estimate::{self, Estimate, area};
use crate::placement::exchange::{Call, Dispatch};
use crate::placement::layout::{Grid, Place};
use crate::placement::matrix::{Blocked, Input, Located, Piece};
use crate::placement::{LeftIndexStrategy, Strategy};

/// A write of up to this many cells is also made to the coordinator's copy of the block, which then stays true.
const WRITTEN_THROUGH_CELLS: usize = 1024;
/// Updates may let a block grow to this many times the size that it was cut to.
const MOST_GROWN_BLOCKS: f64 = 1.5;

/// The matrix to update, and the window of it.
struct Target {
    matrix: Arc<Blocked>,
    window: Window,
}

/// One touched block, where it is updated, and the window's part of it.
struct Touched {
    block: usize,
    place: Place,
    part: Window,
}

impl Target {
    fn touched(&self) -> Vec<Touched> {
        let touched = self.matrix.grid.touching(self.window);
        touched.map(|(block, part)| Touched { block, place: self.matrix.pieces[block].place(), part }).collect()
    }

    fn whole_block(&self, block: usize) -> Input {
        let window = self.matrix.grid.window(block);
        Operand::View(View { source: Arc::clone(&self.matrix), window, transposed: false })
    }

    /// Whether the window has all the rows of a matrix one block wide, or all the columns of one that is one block high.
    fn is_aligned(&self) -> bool {
        let (grid, window) = (&self.matrix.grid, self.window.shape);
        (window.rows == grid.rows.length() && grid.cols.count() == 1)
            || (window.cols == grid.cols.length() && grid.rows.count() == 1)
    }

    /// The matrix without the touched blocks, so that whoever has taken those may hold their only handles.
    fn vacate(self, touched: &[Touched]) -> Blocked {
        let mut matrix = Arc::try_unwrap(self.matrix).unwrap_or_else(|shared| Blocked {
            grid: shared.grid.clone(),
            pieces: shared.pieces.clone(),
            density: shared.density,
            copies: Arc::default(),
        });
        matrix.copies.forget(self.window);
        for Touched { block, .. } in touched {
            let size = matrix.pieces[*block].size;
            matrix.pieces[*block] = Piece { size, ..Piece::here(Block::zero(size.shape)) };
        }
        matrix
    }
}

fn replace_block(matrix: &mut Blocked, block: usize, piece: Piece) {
    let stored = matrix.size().stored_cells() - matrix.pieces[block].size.stored_cells() + piece.size.stored_cells();
    matrix.density = Estimate::holding(matrix.grid.shape(), stored.max(0.0)).density;
    matrix.pieces[block] = piece;
}

impl Dispatch<'_> {
    pub(super) fn updating_pipeline(
        &mut self,
        pipeline: &Arc<Pipeline>,
        mut inputs: Vec<Input>,
    ) -> Result<Vec<Blocked>, RunError> {
        let mut targets = Vec::new();
        for output in &pipeline.outputs {
            targets.push(if let Output::Update { target, value } = *output {
                Some(self.target(pipeline, &inputs, target, value)?)
            } else {
                None
            });
        }
        for output in &pipeline.outputs {
            if let Output::Update { target, .. } = *output {
                inputs[target] = Operand::scalar(0.0);
            }
        }
        if let [Output::Update { value, target: position }] = pipeline.outputs[..]
            && let Some(target) = targets[0].take()
        {
            if let Step::Load(operand) = pipeline.steps[value] {
                let value = inputs.swap_remove(operand);
                drop(inputs);
                return Ok(vec![self.assign(target, value)?]);
            }
            let is_one_block_wide = target.matrix.grid.cols.touching(target.window.cols()).len() == 1;
            if !target.window.shape.is_empty() && (is_one_block_wide || !pipeline.needs_whole_rows()) {
                let size = estimate::results(&without_updates(pipeline).into(), &described(&inputs))[0];
                let splitter = Splitter::new(pipeline, inputs);
                let shuffles = splitter.reads_workers() && !self.fits_broadcast(size);
                let strategy = if shuffles { LeftIndexStrategy::Shuffle } else { LeftIndexStrategy::BroadcastRight };
                self.decision.strategies.push(Strategy::LeftIndex(strategy));
                return Ok(vec![self.fused_update(pipeline, splitter, position, target)?]);
            }
            targets[0] = Some(target);
        }
        let values = self.plain_pipeline(&Arc::new(without_updates(pipeline)), inputs)?;
        let results = values.into_iter().zip(targets).map(|(value, target)| match target {
            Some(target) => self.assign(target, value.into_input()),
            None => Ok(value),
        });
        results.collect()
    }

    /// A sparse target is cut as a dense one would be, once the update would make one of its blocks too large.
    fn target(
        &mut self,
        pipeline: &Pipeline,
        inputs: &[Input],
        target: usize,
        value: usize,
    ) -> Result<Target, RunError> {
        let Operand::View(View { source, window, .. }) = &inputs[target] else {
            unreachable!("an update's target is a view")
        };
        let (matrix, window) = (Arc::clone(source), *window);
        let dense = Estimate { density: 1.0, ..matrix.size() };
        let outgrows = !self.fits_block(dense) && self.choice.side.is_none() && {
            let operands = described(inputs);
            let density = estimate::steps(pipeline, &operands)[value].density;
            matrix.grid.touching(window).any(|(block, part)| {
                let new = estimate::updated(matrix.pieces[block].size, density * area(part.shape), &operands);
                new.bytes() > MOST_GROWN_BLOCKS * self.placer.block_bytes()
            })
        };
        if !outgrows && !matrix.is_here() {
            return Ok(Target { matrix, window });
        }
        let layout = self.spread(if outgrows { dense } else { matrix.size() });
        if layout.grid == matrix.grid && !matrix.is_here() {
            return Ok(Target { matrix, window });
        }
        Ok(Target { matrix: Arc::new(self.arrange(Operand::whole(matrix, dense.shape), &layout)?), window })
    }

    fn left_index_strategy(&self, target: &Target, value: &Input) -> LeftIndexStrategy {
        if value.source().is_none() || value.shape().cells() == 1 {
            return LeftIndexStrategy::BroadcastRight;
        }
        let x_can_move = target.is_aligned() && value.remote().is_some();
        match self.placer.options.forced_left_index() {
            Some(forced) if forced != LeftIndexStrategy::BroadcastLeft || x_can_move => forced,
            _ if !self.fits_broadcast(value.size()) => LeftIndexStrategy::Shuffle,
            _ if x_can_move && target.matrix.size().bytes() < value.size().bytes() => LeftIndexStrategy::BroadcastLeft,
            _ => LeftIndexStrategy::BroadcastRight,
        }
    }

    fn assign(&mut self, target: Target, value: Input) -> Result<Blocked, RunError> {
        let strategy = self.left_index_strategy(&target, &value);
        self.decision.strategies.push(Strategy::LeftIndex(strategy));
        let mut touched = target.touched();
        let part_of_value = |part: Window| value.part(part.relative_to(target.window));
        if strategy == LeftIndexStrategy::BroadcastLeft {
            for Touched { place, part, .. } in &mut touched {
                *place = self.heaviest(part_of_value(*part).holdings(), *place);
            }
        }
        // Each write is a touched block's position in the list, a window of the target, and the cells for it.
        let mut writes: Vec<(usize, Window, Input)> = Vec::new();
        if strategy == LeftIndexStrategy::BroadcastRight {
            let cells = self.broadcast_value(&touched, &part_of_value)?.into_iter();
            writes.extend(touched.iter().zip(cells).enumerate().map(|(index, (one, cells))| (index, one.part, cells)));
        } else {
            for (index, Touched { part, .. }) in touched.iter().enumerate() {
                let cells = part_of_value(*part);
                writes.extend(cells.grid().windows().map(|window| (index, part.part(window), cells.part(window))));
            }
        }
        let mirrored = self.mirrors(&target, &value, &touched);
        drop(value);

        let positions: Vec<_> = writes.iter().map(|&(index, window, _)| (index, window)).collect();
        let values = writes.into_iter().map(|(index, _, cells)| (touched[index].place, cells));
        let blocks = touched.iter().map(|one| (one.place, target.whole_block(one.block)));
        let mut blocks = self.gather(values.chain(blocks).collect())?.into_iter();
        let mut writes = positions.into_iter().zip(blocks.by_ref()).collect::<Vec<_>>().into_iter().peekable();
        let mut matrix = target.vacate(&touched);
        for (index, (Touched { block, place, .. }, old)) in touched.iter().zip(blocks).enumerate() {
            let mut piece = self.own(*place, old)?;
            while let Some(((_, window), cells)) = writes.next_if(|((owner, _), _)| *owner == index) {
                piece = self.write(piece, window.relative_to(matrix.grid.window(*block)), cells)?;
            }
            replace_block(&mut matrix, *block, piece);
        }
        for (bounds, mirror, part, cells) in mirrored {
            let cells = self.gather(vec![(Place::Here, cells)])?.remove(0);
            let mirror = self.write(mirror, part.relative_to(bounds), cells)?;
            matrix.copies.keep(bounds, &mirror, &self.placer.allowance);
        }
        Ok(matrix)
    }

    /// Sends each worker one piece of the value that covers all its touched blocks. Gives each block's part of it.
    fn broadcast_value(
        &mut self,
        touched: &[Touched],
        part_of_value: &impl Fn(Window) -> Input,
    ) -> Result<Vec<Input>, RunError> {
        let mut covers: Vec<(Place, Window)> = Vec::new();
        let mut cover_of = Vec::with_capacity(touched.len());
        for &Touched { place, part, .. } in touched {
            let index = covers.iter().position(|cover| cover.0 == place).unwrap_or_else(|| {
                covers.push((place, part));
                covers.len() - 1
            });
            let cover = &mut covers[index].1;
            let rows = cover.row.min(part.row)..cover.rows().end.max(part.rows().end);
            *cover = Window::new(rows, cover.col.min(part.col)..cover.cols().end.max(part.cols().end));
            cover_of.push(index);
        }
        let sent = self.gather(covers.iter().map(|&(place, cover)| (place, part_of_value(cover))).collect())?;
        let sent: Vec<Input> =
            sent.into_iter().map(|cells| cells.map(|piece| Arc::new(Blocked::single(piece)))).collect();
        let parts =
            touched.iter().zip(cover_of).map(|(one, cover)| sent[cover].part(one.part.relative_to(covers[cover].1)));
        Ok(parts.collect())
    }

    /// For each touched block that the coordinator can keep a true copy of: its window, the copy, and what to write.
    fn mirrors(&self, target: &Target, value: &Input, touched: &[Touched]) -> Vec<(Window, Piece, Window, Input)> {
        if value.remote().is_some() || value.shape().cells() > WRITTEN_THROUGH_CELLS {
            return Vec::new();
        }
        let mirror = |&Touched { block, part, .. }| {
            let bounds = target.matrix.grid.window(block);
            let copy = target.matrix.copies.get(bounds, Place::Here)?;
            Some((bounds, copy, part, value.part(part.relative_to(target.window))))
        };
        touched.iter().filter_map(mirror).collect()
    }

    fn write(&mut self, block: Piece, window: Window, cells: Operand<Piece>) -> Result<Piece, RunError> {
        let place = block.place();
        if window.shape == block.size.shape {
            return self.own(place, cells);
        }
        let operands = vec![cells, block.whole().slice(window)];
        Ok(self.start(Call { place, kernel: Pipeline::assign().into(), operands })?.remove(0))
    }

    /// Computes the value where the target lies. In each block the largest part writes its cells as it goes; the other
    /// parts, which may read that block too, are computed before it and written after it.
    fn fused_update(
        &mut self,
        pipeline: &Arc<Pipeline>,
        splitter: Splitter,
        target_operand: usize,
        target: Target,
    ) -> Result<Blocked, RunError> {
        let touched = target.touched();
        let grid = splitter.grid(std::iter::empty());
        let (updating, plain) = (Kernel::Pipeline(Arc::clone(pipeline)), Kernel::from(without_updates(pipeline)));
        let (mut edge_calls, mut main_calls, mut windows) = (Vec::new(), Vec::new(), Vec::new());
        for &Touched { block, place, part } in &touched {
            let area = part.relative_to(target.window);
            let cuts = if splitter.cuts_columns { grid.within(area) } else { bands_of(&grid, area) };
            let mut parts: Vec<_> = cuts.windows().collect();
            parts.sort_by_key(|window| std::cmp::Reverse(window.shape.cells()));
            let mut operands = splitter.operands(area.part(parts[0]));
            operands[target_operand] = target.whole_block(block);
            main_calls.push(Call { place, kernel: updating.clone(), operands });
            let edge = |&window| Call { place, kernel: plain.clone(), operands: splitter.operands(area.part(window)) };
            edge_calls.extend(parts[1..].iter().map(edge));
            let in_block = part.relative_to(target.matrix.grid.window(block));
            windows.push(parts.into_iter().map(|window| in_block.part(window)).collect::<Vec<_>>());
        }
        drop(splitter);

        let edge_count = edge_calls.len();
        edge_calls.append(&mut main_calls);
        let mut calls = self.prepare(edge_calls)?.into_iter();
        let mut matrix = target.vacate(&touched);
        let edges = calls.by_ref().take(edge_count).map(|call| Ok(self.start(call)?.remove(0).whole()));
        let mut edges = edges.collect::<Result<Vec<_>, RunError>>()?.into_iter();
        for ((Touched { block, .. }, windows), mut call) in touched.iter().zip(windows).zip(calls) {
            call.operands[target_operand] = call.operands[target_operand].clone().slice(windows[0]);
            let mut piece = self.start(call)?.remove(0);
            for (&window, cells) in windows[1..].iter().zip(edges.by_ref()) {
                piece = self.write(piece, window, cells)?;
            }
            replace_block(&mut matrix, *block, piece);
        }
        Ok(matrix)
    }
}

fn bands_of(grid: &Grid, area: Window) -> Grid {
    Grid::bands(grid.rows.within(area.rows()), area.shape.cols)
}
