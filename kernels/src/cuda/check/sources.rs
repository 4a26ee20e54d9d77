//! A source of every kind: each template with each accumulator that it takes, over every kind of input and operator.

use crate::cuda::source::{Accumulator, Formula, InputKind, Source, Term};
use crate::{Aggregate, BinaryOp, Precision, UnaryOp};

pub(super) fn every_kind() -> Vec<Source> {
    let kinds = [
        InputKind::Constant,
        InputKind::Dense,
        InputKind::Ramp,
        InputKind::Sparse,
        InputKind::Entries,
        InputKind::Factors,
        InputKind::Single,
    ];
    let mut terms = Vec::from(kinds.map(Term::Input));
    terms.extend([Term::Select { test: 0, yes: 1, no: 2 }, Term::Select { test: 3, yes: 4, no: 5 }]);
    terms.push(Term::Binary(BinaryOp::Add, terms.len() - 2, terms.len() - 1));
    let every_input = Formula(terms.clone());
    UnaryOp::ALL.iter().for_each(|&op| terms.push(Term::Unary(op, terms.len() - 1)));
    BinaryOp::ALL.iter().for_each(|&op| terms.push(Term::Binary(op, terms.len() - 1, 1)));
    let dense = || Formula(vec![Term::Input(InputKind::Dense)]);

    let mut sources = vec![
        Source::Store(Precision::Double, every_input.clone()),
        Source::Store(Precision::Single, every_input.clone()),
        Source::StoreEntries(Formula(terms)),
        Source::Image(every_input),
        Source::Scan(Accumulator::Recurrence, dense()),
        Source::Sort,
        Source::Moves,
        Source::Entries,
        Source::SparseProduct,
        Source::Random,
    ];
    for with in [Accumulator::IndexOfMax, Accumulator::IndexOfMin] {
        sources.extend([Source::ReduceRows(with, dense()), Source::JoinParts(with)]);
    }
    for with in Aggregate::ALL.iter().map(|&aggregate| aggregate.into()) {
        let over_cells = [Source::ReduceRows, Source::ReduceColumns, Source::ReduceAll, Source::Scan];
        sources.extend(over_cells.map(|source| source(with, dense())));
        sources.extend([Source::ReduceEntries(with), Source::Scatter(with), Source::JoinParts(with)]);
    }
    sources
}
