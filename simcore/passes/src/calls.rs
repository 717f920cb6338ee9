//! The call graph, and its strongly connected components.

use ir::{Function, Kernel, MAX_LOCAL_BYTES};

use crate::order;

pub struct CallGraph {
    /// Sets of functions that call each other, callers first.
    pub cycles: Vec<Vec<usize>>,
    cycle_of: Vec<usize>,
    callees: Vec<Vec<usize>>,
}

impl CallGraph {
    pub fn new(functions: &[Function]) -> Self {
        let callees_of = |function: &Function| {
            let mut callees: Vec<usize> = function.calls().flat_map(|call| &call.callees).copied().collect();
            callees.sort_unstable();
            callees.dedup();
            callees
        };
        let callees: Vec<Vec<usize>> = functions.iter().map(callees_of).collect();
        let edges = callees.iter().enumerate().flat_map(|(from, all)| all.iter().map(move |&to| (from, to)));
        let cycles = order::components(functions.len(), edges);
        let mut cycle_of = vec![0; functions.len()];
        for (number, cycle) in cycles.iter().enumerate() {
            cycle.iter().for_each(|&function| cycle_of[function] = number);
        }
        Self { cycles, cycle_of, callees }
    }

    /// Whether calling one of these from `caller` can lead back to it.
    pub fn may_reenter(&self, caller: usize, callees: &[usize]) -> bool {
        callees.iter().any(|&callee| self.cycle_of[callee] == self.cycle_of[caller])
    }

    pub fn is_recursive(&self, function: usize) -> bool {
        self.may_reenter(function, &self.callees[function])
    }

    /// Stacks each function on the highest of its callers. `end` gives where a function ends if it starts there.
    /// Functions that call each other start at the same place. Returns the starts, and the highest end.
    pub fn stack(&self, end: impl Fn(usize, u64) -> u64) -> (Vec<u64>, u64) {
        let (mut starts, mut top) = (vec![0; self.cycles.len()], 0);
        for (number, cycle) in self.cycles.iter().enumerate() {
            let end = cycle.iter().map(|&function| end(function, starts[number])).max().unwrap_or(0);
            top = top.max(end);
            for callee in cycle
                .iter()
                .flat_map(|&function| &self.callees[function])
                .map(|&callee| self.cycle_of[callee])
            {
                if callee != number {
                    starts[callee] = starts[callee].max(end);
                }
            }
        }
        (self.cycle_of.iter().map(|&cycle| starts[cycle]).collect(), top)
    }
}

/// The bytes of `.local` variables on the deepest chain of calls, without recursion.
pub fn declared_local_bytes(Kernel { functions, .. }: &Kernel) -> u32 {
    let end = |number: usize, start| start + u64::from(functions[number].frame.local_bytes);
    CallGraph::new(functions).stack(end).1.min(MAX_LOCAL_BYTES) as u32
}
