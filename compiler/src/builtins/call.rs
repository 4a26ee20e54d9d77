//! A builtin's view of its arguments: typed accessors whose errors name the builtin and the parameter.

use std::borrow::Cow;
use std::sync::Arc;

use matloom_kernels::Shape;
use matloom_kernels::frame::Frame;

use super::{Binding, Context, Host, Param, Presence};
use crate::error::LONGEST_QUOTED;
use crate::operators::cast::unwrapping_help;
use crate::{Error, ErrorKind, FrameValue, Graph, List, Matrix, Result, Scalar, Value};

pub(crate) struct Call<'a> {
    pub graph: &'a Graph,
    pub host: &'a dyn Host,
    binding: &'a Binding,
    arguments: &'a mut [Value],
}

/// One parameter of a call, with its argument if it was given one.
#[derive(Clone, Copy)]
pub(crate) struct Arg<'a> {
    call: &'a Call<'a>,
    param: &'static Param,
    position: Option<usize>,
}

impl<'a> Call<'a> {
    #[inline]
    pub(super) fn new(context: Context<'a>, binding: &'a Binding, arguments: &'a mut [Value]) -> Self {
        Self { graph: context.graph, host: context.host, binding, arguments }
    }

    pub fn name(&self) -> &'static str {
        self.binding.builtin.name()
    }

    /// The first parameters, in the order of their declaration.
    #[inline]
    pub fn args<const N: usize>(&self) -> [Arg<'_>; N] {
        let Binding { builtin, given, .. } = self.binding;
        std::array::from_fn(|param| Arg { call: self, param: &builtin.params[param], position: given[param] })
    }

    /// Every parameter but [`Param::REST`].
    pub fn all_args(&self) -> impl Iterator<Item = Arg<'_>> {
        let Binding { builtin, given, .. } = self.binding;
        builtin.params.iter().zip(given).map(|(param, &position)| Arg { call: self, param, position })
    }

    /// The arguments of [`Param::REST`].
    pub fn rest(&self) -> impl ExactSizeIterator<Item = Arg<'_>> + Clone {
        self.binding.rest.iter().map(|&(position, _)| Arg { call: self, param: &Param::REST, position: Some(position) })
    }

    /// The name of each argument of [`Param::REST`].
    pub fn rest_names(&self) -> impl Iterator<Item = Option<&Arc<str>>> {
        self.binding.rest.iter().map(|(_, name)| name.as_ref())
    }

    /// Moves the argument of a required parameter out, so that it can be changed in place.
    pub fn take(&mut self, param: usize) -> Value {
        let position = self.binding.given[param].expect("binding checks required parameters");
        std::mem::replace(&mut self.arguments[position], Value::Unknown)
    }

    /// Lets go of all arguments, so that a kernel may reuse the memory of those that nothing else holds.
    pub fn release(&mut self) {
        self.arguments.fill(Value::Unknown);
    }
}

impl<'a> Arg<'a> {
    pub fn graph(self) -> &'a Graph {
        self.call.graph
    }

    pub fn name(self) -> &'static str {
        self.param.name
    }

    /// This argument, for the parameter of `other`.
    pub fn standing_for(self, other: Self) -> Self {
        Self { param: other.param, ..self }
    }

    /// The argument as written; `None` if it was left out.
    #[inline]
    pub fn given(self) -> Option<&'a Value> {
        self.position.map(|position| &self.call.arguments[position])
    }

    /// This parameter, if the call gave it an argument.
    pub fn if_given(self) -> Option<Self> {
        self.position.map(|_| self)
    }

    #[inline]
    pub fn value(self) -> Result<&'a Value> {
        self.given()
            .ok_or_else(|| ErrorKind::MissingArgument { builtin: self.call.name(), param: self.param.name }.into())
    }

    /// The argument, computed if it was pending, or else the default.
    fn read<T>(self, expected: &'static str, convert: impl FnOnce(Scalar<'a>) -> Option<T>) -> Result<T> {
        let scalar = match self.param.presence {
            Presence::Default(default) if self.position.is_none() => Some(default),
            _ => self.value()?.scalar(self.call.graph)?,
        };
        scalar.and_then(convert).ok_or_else(|| self.invalid(expected).with_help(self.given().and_then(unwrapping_help)))
    }

    pub fn scalar(self) -> Result<Scalar<'a>> {
        self.read("a scalar", Some)
    }

    pub fn number(self) -> Result<f64> {
        self.read("a number", Scalar::number)
    }

    /// A number that `fits`, as `expected` says: "positive".
    pub fn number_that(self, expected: &'static str, fits: impl FnOnce(f64) -> bool) -> Result<f64> {
        let number = self.number()?;
        if fits(number) { Ok(number) } else { Err(self.invalid(expected)) }
    }

    /// A number with its fraction dropped.
    pub fn integer(self) -> Result<i64> {
        self.read("a number", Scalar::integer)
    }

    /// A count of rows or columns.
    pub fn size(self) -> Result<usize> {
        let size = usize::try_from(self.integer()?).ok().filter(|&size| size <= Shape::MAX_SIDE);
        size.ok_or_else(|| self.invalid(format!("between 0 and {}", Shape::MAX_SIDE)))
    }

    pub fn boolean(self) -> Result<bool> {
        self.read("a boolean", |scalar| scalar.number().map(|x| x != 0.0))
    }

    pub fn text(self) -> Result<&'a str> {
        self.read("a string", |scalar| if let Scalar::String(text) = scalar { Some(text) } else { None })
    }

    /// What the string stands for among `choices`, in any letter case.
    pub fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Result<T> {
        let text = self.text()?;
        choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)).map(|&(_, meaning)| meaning).ok_or_else(|| {
            let words: Vec<String> = choices.iter().map(|(word, _)| format!("{word:?}")).collect();
            self.invalid(format!("one of {}", words.join(", ")))
        })
    }

    #[inline]
    pub fn matrix(self) -> Result<&'a Matrix> {
        self.value()?.matrix().ok_or_else(|| self.invalid("a matrix"))
    }

    /// A matrix, or a number as a 1x1 matrix, computing neither.
    pub fn cells(self) -> Result<Matrix> {
        match self.given() {
            Some(value) => value.cells().ok_or_else(|| self.invalid("a matrix or a number")),
            None => self.number().map(Matrix::scalar),
        }
    }

    /// All the cells of a frame, collected if they lie on the workers.
    pub fn frame(self) -> Result<&'a Frame> {
        self.frame_value()?.whole(self.graph().site())
    }

    pub fn frame_value(self) -> Result<&'a FrameValue> {
        match self.value()? {
            Value::Frame(frame) => Ok(frame),
            _ => Err(self.invalid("a frame")),
        }
    }

    pub fn list(self) -> Result<&'a List> {
        match self.value()? {
            Value::List(list) => Ok(list),
            _ => Err(self.invalid("a list")),
        }
    }

    /// The error for an argument that is not as `expected`: "a square matrix", "positive".
    #[cold]
    pub fn invalid(self, expected: impl Into<Cow<'static, str>>) -> Error {
        let found = match (self.given(), &self.param.presence) {
            (Some(Value::String(text)), _) if text.len() <= LONGEST_QUOTED => format!("{text:?}"),
            (Some(Value::Integer(x)), _) => x.to_string(),
            (Some(Value::Boolean(x)), _) => Scalar::Boolean(*x).to_string(),
            (Some(value), _) => {
                value.known_number().map_or_else(|| value.describe(), |x| Scalar::Double(x).to_string())
            }
            (None, Presence::Default(default)) => default.to_string(),
            (None, _) => "left out".into(),
        };
        self.invalid_because(expected, found)
    }

    /// As [`Arg::invalid`], where it is a property of the argument that is at fault.
    #[cold]
    pub fn invalid_because(self, expected: impl Into<Cow<'static, str>>, found: String) -> Error {
        let (builtin, param) = (self.call.name(), self.param.name);
        self.note(ErrorKind::Argument { builtin, param, expected: expected.into(), found }.into())
    }

    /// Points `error` at this argument.
    pub fn note(self, error: Error) -> Error {
        match self.position.zip(self.given()) {
            Some((position, value)) => error.with_operand(position, value.describe()),
            None => error,
        }
    }
}
