//! The instructions that use each value.

use crate::{Function, Value};

/// Terminators do not count as users.
pub struct Uses {
    starts: Vec<u32>,
    users: Vec<Value>,
}

impl Uses {
    pub fn new(function: &Function) -> Self {
        let edges =
            || function.values().flat_map(|user| function[user].args.iter().map(move |&arg| (arg, user)));
        let mut starts = vec![0; function.insts.len() + 1];
        edges().for_each(|(arg, _)| starts[arg.index()] += 1);
        let mut total = 0;
        for start in &mut starts {
            total += *start;
            *start = total;
        }
        let mut users = vec![Value(0); total as usize];
        for (arg, user) in edges() {
            starts[arg.index()] -= 1;
            users[starts[arg.index()] as usize] = user;
        }
        Self { starts, users }
    }

    /// A value that was created after the analysis has no users.
    pub fn of(&self, value: Value) -> &[Value] {
        match self.starts.get(value.index()..value.index() + 2) {
            Some(&[start, end]) => &self.users[start as usize..end as usize],
            _ => &[],
        }
    }

    /// Propagates marks from values to their users, transitively, but only to users for which `passes` holds.
    pub fn spread(&self, marks: &mut [bool], passes: impl Fn(Value) -> bool) {
        let mut pending: Vec<Value> =
            (0..marks.len() as u32).map(Value).filter(|value| marks[value.index()]).collect();
        while let Some(value) = pending.pop() {
            for &user in self.of(value) {
                if !marks[user.index()] && passes(user) {
                    marks[user.index()] = true;
                    pending.push(user);
                }
            }
        }
    }
}
