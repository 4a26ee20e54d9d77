//! The CPU's kernels other than pipelines, against naive references on seeded inputs.

mod image;
mod linalg;
mod product;
mod random;
mod reorganize;
mod single;
mod support;
