//! The tasks of a whole program as one graph, weighted by how often each runs.
//!
//! Invariant: tasks that a run cannot tell apart are one node, whichever iteration or call they belong to. So the
//! graph has a cycle for each variable that a loop carries, and a plan for it can be followed exactly.

use std::ops::RangeInclusive;

use matloom_dml::Span;
use matloom_kernels::{Operand, Shape};
use rustc_hash::FxHashMap;

use super::cost::Home;
use super::profile::{Need, Profile};
use crate::placement::choice::{Choice, TaskKey};
use crate::placement::{Estimate, Setting, cost, estimate};
use crate::{RemoteMatrix, Task};

/// The iterations that a loop is taken to make if their number depends on data.
const UNKNOWN_TRIPS: u64 = 20;
/// What such a loop is taken to make at most.
const MOST_UNKNOWN_TRIPS: u64 = 1000;
/// The share of the runs that are taken to enter a branch whose condition depends on data.
const BRANCH_SHARE: f64 = 0.5;

/// A matrix of the graph.
#[derive(Clone, Copy, Debug)]
pub struct Flow {
    size: Estimate,
    origin: Option<Origin>,
}

#[derive(Clone, Copy, Debug)]
struct Origin {
    result: Port,
    lifetime: usize,
    /// The position of its task among all those that were added, unless it comes before them all.
    visit: Option<usize>,
    runs: f64,
    is_remote_if_greedy: bool,
}

impl Flow {
    /// A matrix that the walk has made up. No choice can move it.
    pub fn unplanned(size: Estimate) -> Self {
        Self { size, origin: None }
    }
}

impl RemoteMatrix for Flow {
    fn shape(&self) -> Shape {
        self.size.shape
    }

    fn sparse_cells(&self) -> Option<usize> {
        self.size.sparse_cells()
    }
}

/// One result of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Port {
    pub node: usize,
    pub output: usize,
}

pub(super) struct Node {
    pub key: TaskKey,
    pub runs: f64,
    /// Over all its runs, in the coordinator.
    pub seconds: f64,
    pub read_bytes: RangeInclusive<f64>,
    /// The profile and the greedy choice are those of the visit that runs most often.
    pub profile: Profile,
    pub greedy: Choice,
    most_runs: f64,
}

/// A result being read.
pub(super) struct Edge {
    pub from: Port,
    /// `None` if the script itself takes the cells.
    pub to: Option<usize>,
    pub need: Need,
    pub whole: Estimate,
    pub viewed: Estimate,
    pub runs: f64,
    /// How many of those runs read a new matrix. It is one for a matrix that no loop changes.
    pub versions: f64,
}

/// The visits from the one that makes a matrix to the last that reads it.
pub(super) struct Lifetime {
    pub result: Port,
    pub size: Estimate,
    pub first: usize,
    pub last: usize,
}

/// A loop or a branch that is open.
struct Scope {
    /// How often the tasks that are added now will run.
    runs: f64,
    later_runs: f64,
    /// Whether it is, or lies in, a loop of unknown length.
    is_guessed: bool,
    first_visit: usize,
    /// The first visit of the iteration that stands for all later ones.
    repeated_from: Option<usize>,
    /// What that iteration has read from the first.
    carried: Vec<Port>,
}

pub struct Dataflow {
    pub(super) setting: Setting,
    pub(super) nodes: Vec<Node>,
    pub(super) edges: Vec<Edge>,
    pub(super) lifetimes: Vec<Lifetime>,
    /// A loop variable as it enters an iteration and as it leaves it, where different nodes make the two.
    pub(super) loop_variables: Vec<(Port, Port)>,
    /// Whether the program has work that the graph lacks.
    pub(super) is_partial: bool,
    most_seconds: f64,
    by_key: FxHashMap<TaskKey, usize>,
    /// The node of each visit.
    pub(super) visits: Vec<usize>,
    scopes: Vec<Scope>,
}

impl Dataflow {
    pub fn new(setting: Setting) -> Self {
        Self {
            setting,
            nodes: Vec::new(),
            edges: Vec::new(),
            lifetimes: Vec::new(),
            loop_variables: Vec::new(),
            is_partial: false,
            most_seconds: 0.0,
            by_key: FxHashMap::default(),
            visits: Vec::new(),
            scopes: Vec::new(),
        }
    }

    /// The next tasks are those of a loop's first iteration.
    pub fn enter_loop(&mut self, trips: Option<u64>) {
        self.enter(1.0, trips.unwrap_or(UNKNOWN_TRIPS).saturating_sub(1) as f64, trips.is_none());
    }

    /// The next tasks stand for each further iteration of the innermost loop.
    pub fn repeat(&mut self) {
        if let Some(scope) = self.scopes.last_mut() {
            (scope.runs, scope.repeated_from) = (scope.later_runs, Some(self.visits.len()));
        }
    }

    pub fn enter_branch(&mut self) {
        self.enter(BRANCH_SHARE, 0.0, false);
    }

    /// Closes the innermost loop or branch.
    pub fn leave(&mut self) {
        let Some(Scope { repeated_from: Some(first), carried, .. }) = self.scopes.pop() else { return };
        let repeated = &self.visits[first..];
        // A first iteration that starts from constants may be fused in another way than the later ones.
        for entering in carried.into_iter().filter(|entering| !repeated.contains(&entering.node)) {
            let Node { key, profile, .. } = &self.nodes[entering.node];
            let shape = profile.results[entering.output].0.shape;
            let mut twins = repeated.iter().filter(|&&node| self.nodes[node].key.site == key.site);
            let leaving = twins.find_map(|&node| {
                let output = self.nodes[node].profile.results.iter().position(|(size, _)| size.shape == shape)?;
                Some(Port { node, output })
            });
            self.loop_variables.extend(leaving.map(|leaving| (entering, leaving)));
        }
    }

    /// Notes that some work has been left out, because its sizes are not known.
    pub fn leave_out(&mut self) {
        self.is_partial = true;
    }

    /// A generous estimate of the kernels' time on one core, if all their sizes are known.
    pub fn most_seconds(&self) -> Option<f64> {
        (!self.is_partial).then_some(self.most_seconds)
    }

    /// A matrix from outside any kernel.
    pub fn input(&mut self, size: Estimate, site: Span) -> Flow {
        let greedy = self.setting.greedy_input(size);
        self.visit(TaskKey::input(site, size.shape), Profile::input(size), greedy, 0.0, size.bytes()).1[0]
    }

    /// A file, which a walk shows only when it is first used. It is taken to be read once, before any loop.
    pub fn file(&mut self, size: Estimate, site: Span) -> Flow {
        let scopes = std::mem::take(&mut self.scopes);
        let Flow { size, origin } = self.input(size, site);
        self.scopes = scopes;
        Flow { size, origin: origin.map(|origin| Origin { visit: None, ..origin }) }
    }

    pub fn task(&mut self, task: &Task, operands: &[Operand<Flow>]) -> Vec<Flow> {
        let kernel = &task.kernel;
        let described: Vec<_> = operands.iter().map(|operand| operand.as_ref().map(|flow| flow.size)).collect();
        let origins = operands.iter().map(|operand| operand.source().and_then(|flow| flow.origin));
        let remote: Vec<_> = origins.map(|origin| origin.is_some_and(|one| one.is_remote_if_greedy)).collect();
        let profile = Profile::new(kernel, &described, &self.setting.machines);
        let needs = described.iter().enumerate().map(|(position, operand)| match operand {
            Operand::View(view) => Some(profile.need(kernel, &described, position, view)),
            _ => None,
        });
        let needs: Vec<_> = needs.collect();
        let (node, results) = self.visit(
            TaskKey::new(task.site(), kernel, &described),
            profile,
            self.setting.greedy(kernel, &described, &remote),
            cost::seconds(kernel, &described),
            described.iter().map(cost::read_bytes).sum(),
        );
        for (operand, need) in operands.iter().zip(needs) {
            need.into_iter().for_each(|need| self.read(operand, Some(node), need));
        }
        results
    }

    /// The script takes the operand's cells, as to print them or to decide a branch.
    pub fn collect(&mut self, operand: &Operand<Flow>) {
        self.read(operand, None, Need::Broadcast);
    }

    fn runs(&self) -> f64 {
        self.scopes.last().map_or(1.0, |scope| scope.runs)
    }

    fn is_guessed(&self) -> bool {
        self.scopes.last().is_some_and(|scope| scope.is_guessed)
    }

    fn enter(&mut self, first: f64, later: f64, is_guessed: bool) {
        // Nested loops of the largest length must not make a cost infinite.
        let [runs, later_runs] = [first, later].map(|times| (times * self.runs()).min(u64::MAX as f64));
        let (first_visit, is_guessed) = (self.visits.len(), is_guessed || self.is_guessed());
        self.scopes.push(Scope { runs, later_runs, is_guessed, first_visit, repeated_from: None, carried: Vec::new() });
    }

    fn visit(
        &mut self,
        key: TaskKey,
        profile: Profile,
        greedy: Choice,
        seconds: f64,
        bytes: f64,
    ) -> (usize, Vec<Flow>) {
        let (runs, visit) = (self.runs(), self.visits.len());
        let index = *self.by_key.entry(key.clone()).or_insert(self.nodes.len());
        let results = profile.results.iter().enumerate().map(|(output, &(size, _))| {
            let is_remote_if_greedy = self.setting.home(&profile, greedy, output) != Home::Coordinator;
            let (result, lifetime) = (Port { node: index, output }, self.lifetimes.len());
            self.lifetimes.push(Lifetime { result, size, first: visit, last: visit });
            Flow { size, origin: Some(Origin { result, lifetime, visit: Some(visit), runs, is_remote_if_greedy }) }
        });
        let results = results.collect();
        let seconds = runs * seconds;
        self.most_seconds +=
            seconds * if self.is_guessed() { (MOST_UNKNOWN_TRIPS / UNKNOWN_TRIPS) as f64 } else { 1.0 };
        if let Some(node) = self.nodes.get_mut(index) {
            node.runs += runs;
            node.seconds += seconds;
            node.read_bytes = node.read_bytes.start().min(bytes)..=node.read_bytes.end().max(bytes);
            if runs >= node.most_runs {
                (node.profile, node.greedy, node.most_runs) = (profile, greedy, runs);
            }
        } else {
            self.nodes.push(Node { key, runs, seconds, read_bytes: bytes..=bytes, profile, greedy, most_runs: runs });
        }
        self.visits.push(index);
        (index, results)
    }

    fn read(&mut self, operand: &Operand<Flow>, to: Option<usize>, need: Need) {
        let Some(&Flow { size: whole, origin: Some(origin) }) = operand.source() else { return };
        self.lifetimes[origin.lifetime].last = self.visits.len() - 1;
        let runs = self.runs();
        let carries = |scope: &&mut Scope| {
            scope.repeated_from.zip(origin.visit).is_some_and(|(end, visit)| (scope.first_visit..end).contains(&visit))
        };
        let versions = self.scopes.iter_mut().find(carries).map_or(origin.runs, |scope| {
            if !scope.carried.contains(&origin.result) {
                scope.carried.push(origin.result);
            }
            scope.runs
        });
        let viewed = estimate::viewed(&operand.as_ref().map(|flow| flow.size));
        self.edges.push(Edge { from: origin.result, to, need, whole, viewed, runs, versions: versions.min(runs) });
    }
}
