//! The CUDA C of every kernel: a template from `cu/`, after the code that is generated for its formula.
//!
//! Invariant: shapes, strides and scalars are parameters, never text, so a loop compiles its kernels once.

use super::gpu::{BLOCK, WARP};
use super::sort::RADIX;
use crate::streams::TILE_SIDE;
use crate::{Aggregate, BinaryOp, CUDA_PRELUDE, Precision, RowAggregate, UnaryOp};

/// All that decides the text of a module, in a form that is quick to look up.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Source {
    Store(Precision, Formula),
    StoreEntries(Formula),
    ReduceRows(Accumulator, Formula),
    ReduceColumns(Accumulator, Formula),
    ReduceAll(Accumulator, Formula),
    ReduceEntries(Accumulator),
    JoinParts(Accumulator),
    Scan(Accumulator, Formula),
    Image(Formula),
    Scatter(Accumulator),
    Sort,
    Moves,
    Entries,
    SparseProduct,
    Random,
}

/// The structs of `accumulators.cu`, by the same names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Accumulator {
    Sum,
    Product,
    Min,
    Max,
    IndexOfMax,
    IndexOfMin,
    Recurrence,
}

/// A function from a place to a cell. Terms refer to earlier terms, and the last is the result.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Formula(pub(super) Vec<Term>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Term {
    Input(InputKind),
    Unary(UnaryOp, usize),
    Binary(BinaryOp, usize, usize),
    Select { test: usize, yes: usize, no: usize },
}

/// The types that `read` takes in `common.cu`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum InputKind {
    Constant,
    Dense,
    Single,
    Ramp,
    Sparse,
    Entries,
    Factors,
}

impl From<Aggregate> for Accumulator {
    fn from(aggregate: Aggregate) -> Self {
        match aggregate {
            Aggregate::Sum => Self::Sum,
            Aggregate::Product => Self::Product,
            Aggregate::Min => Self::Min,
            Aggregate::Max => Self::Max,
        }
    }
}

impl From<RowAggregate> for Accumulator {
    fn from(aggregate: RowAggregate) -> Self {
        match aggregate {
            RowAggregate::Value(aggregate) => aggregate.into(),
            RowAggregate::IndexOfMax => Self::IndexOfMax,
            RowAggregate::IndexOfMin => Self::IndexOfMin,
        }
    }
}

impl InputKind {
    fn c_type(self) -> &'static str {
        match self {
            Self::Constant => "double",
            Self::Dense => "Dense",
            Self::Single => "Single",
            Self::Ramp => "Ramp",
            Self::Sparse => "Sparse",
            Self::Entries => "const double*",
            Self::Factors => "Factors",
        }
    }
}

impl Formula {
    /// The struct `Inputs`, with a field for each input in order, and the function `cell` over it.
    fn text(&self) -> String {
        let (mut fields, mut body) = (String::new(), String::new());
        for (index, term) in self.0.iter().enumerate() {
            let value = match *term {
                Term::Input(kind) => {
                    fields += &format!("    {} t{index};\n", kind.c_type());
                    format!("read(in.t{index}, place)")
                }
                Term::Unary(op, x) => format!("unary_{op:?}(t{x})"),
                Term::Binary(op, x, y) => format!("binary_{op:?}(t{x}, t{y})"),
                Term::Select { test, yes, no } => format!("t{test} != 0.0 ? t{yes} : t{no}"),
            };
            body += &format!("    double t{index} = {value};\n");
        }
        let result = self.0.len() - 1;
        format!(
            "struct Inputs {{\n{fields}}};\n\
             DEVICE double cell(const Inputs& in, Place place) {{\n{body}    return t{result};\n}}\n"
        )
    }
}

/// A function for each row of the operator table.
fn operators() -> String {
    let unary =
        UnaryOp::ALL.iter().map(|op| format!("DEVICE double unary_{op:?}(double x) {{ return {}; }}\n", op.cuda()));
    let binary = BinaryOp::ALL
        .iter()
        .map(|op| format!("DEVICE double binary_{op:?}(double x, double y) {{ return {}; }}\n", op.cuda()));
    unary.chain(binary).collect()
}

impl Source {
    pub(super) fn text(&self) -> String {
        let (template, accumulator, formula) = match self {
            Self::Store(_, formula) => (include_str!("cu/store.cu"), None, Some(formula)),
            Self::StoreEntries(formula) => (include_str!("cu/store_entries.cu"), None, Some(formula)),
            Self::ReduceRows(with, formula) => (include_str!("cu/reduce_rows.cu"), Some(with), Some(formula)),
            Self::ReduceColumns(with, formula) => (include_str!("cu/reduce_columns.cu"), Some(with), Some(formula)),
            Self::ReduceAll(with, formula) => (include_str!("cu/reduce_all.cu"), Some(with), Some(formula)),
            Self::ReduceEntries(with) => (include_str!("cu/reduce_entries.cu"), Some(with), None),
            Self::JoinParts(with) => (include_str!("cu/join_parts.cu"), Some(with), None),
            Self::Scan(with, formula) => (include_str!("cu/scan.cu"), Some(with), Some(formula)),
            Self::Image(formula) => (include_str!("cu/image.cu"), None, Some(formula)),
            Self::Scatter(with) => (include_str!("cu/scatter.cu"), Some(with), None),
            Self::Sort => (include_str!("cu/sort.cu"), None, None),
            Self::Moves => (include_str!("cu/moves.cu"), None, None),
            Self::Entries => (include_str!("cu/entries.cu"), None, None),
            Self::SparseProduct => (include_str!("cu/sparse_product.cu"), None, None),
            Self::Random => (include_str!("cu/random.cu"), None, None),
        };
        let out = if let Self::Store(Precision::Single, _) = self { "Single" } else { "Dense" };
        [
            &format!(
                "#define BLOCK {BLOCK}\n#define WARP {WARP}\n#define RADIX {RADIX}\n#define TILE_SIDE {TILE_SIDE}\n"
            ),
            include_str!("cu/common.cu"),
            CUDA_PRELUDE,
            &operators(),
            include_str!("cu/accumulators.cu"),
            &accumulator.map_or_else(String::new, |with| format!("typedef {with:?} Accumulator;\n")),
            &format!("typedef {out} Out;"),
            &formula.map_or_else(String::new, Formula::text),
            template,
        ]
        .join("\n")
    }
}
