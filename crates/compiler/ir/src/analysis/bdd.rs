//! Reduced, ordered binary decision diagrams (BDDs). Two boolean functions are equal exactly if they are the same node.
//!
//! Every operation has a budget, and returns `None` when that runs out. The caller must then assume that nothing is
//! known.

use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bdd(u32);

impl Bdd {
    pub const FALSE: Self = Self(0);
    pub const TRUE: Self = Self(1);
}

/// Variables are numbered from 1, and a later one is nearer the root.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Node {
    variable: u32,
    when: [Bdd; 2],
}

/// An operation that would take more steps than this, or give a taller diagram, returns `None`.
const MAX_STEPS: u32 = 2000;
const MAX_HEIGHT: u8 = 48;
/// After this many steps in all, each operation gets only [`SHORT_STEPS`], so that the total time stays linear.
const MAX_TOTAL_STEPS: u32 = 1 << 20;
const SHORT_STEPS: u32 = 32;

pub struct BddManager {
    nodes: Vec<(Node, u8)>,
    unique: FxHashMap<Node, Bdd>,
    ite_cache: FxHashMap<[Bdd; 3], Bdd>,
    exists_cache: FxHashMap<(Bdd, u32), Bdd>,
    variables: u32,
    steps: u32,
    total_steps: u32,
}

impl Default for BddManager {
    fn default() -> Self {
        let leaf = |value: Bdd| (Node { variable: 0, when: [value; 2] }, 0);

        Self {
            nodes: vec![leaf(Bdd::FALSE), leaf(Bdd::TRUE)],
            unique: FxHashMap::default(),
            ite_cache: FxHashMap::default(),
            exists_cache: FxHashMap::default(),
            variables: 0,
            steps: 0,
            total_steps: 0,
        }
    }
}

impl BddManager {
    /// The number of the latest variable.
    pub fn variables(&self) -> u32 {
        self.variables
    }

    pub fn new_variable(&mut self) -> Bdd {
        self.variables += 1;
        self.node(self.variables, [Bdd::FALSE, Bdd::TRUE]).expect("one variable is within the height limit")
    }

    fn node(&mut self, variable: u32, when: [Bdd; 2]) -> Option<Bdd> {
        if when[0] == when[1] {
            return Some(when[0]);
        }
        let height = 1 + self.nodes[when[0].0 as usize].1.max(self.nodes[when[1].0 as usize].1);
        (height <= MAX_HEIGHT).then(|| {
            *self.unique.entry(Node { variable, when }).or_insert_with(|| {
                self.nodes.push((Node { variable, when }, height));
                Bdd(self.nodes.len() as u32 - 1)
            })
        })
    }

    fn top(&self, function: Bdd) -> Node {
        self.nodes[function.0 as usize].0
    }

    /// If-then-else, from which the other operations are made.
    pub fn ite(&mut self, condition: Bdd, then: Bdd, otherwise: Bdd) -> Option<Bdd> {
        self.total_steps = self.total_steps.saturating_add(std::mem::take(&mut self.steps));
        self.ite_within_budget([condition, then, otherwise])
    }

    fn ite_within_budget(&mut self, operands: [Bdd; 3]) -> Option<Bdd> {
        match operands {
            [Bdd::TRUE, result, _] | [Bdd::FALSE, _, result] | [result, Bdd::TRUE, Bdd::FALSE] => {
                return Some(result);
            }
            [_, then, otherwise] if then == otherwise => return Some(then),
            _ => {}
        }
        if let Some(&known) = self.ite_cache.get(&operands) {
            return Some(known);
        }
        self.steps += 1;
        if self.steps > if self.total_steps < MAX_TOTAL_STEPS { MAX_STEPS } else { SHORT_STEPS } {
            return None;
        }
        let tops = operands.map(|operand| self.top(operand));
        let variable = tops.iter().map(|top| top.variable).max()?;
        let given = |side: usize| {
            std::array::from_fn(|index| {
                if tops[index].variable == variable { tops[index].when[side] } else { operands[index] }
            })
        };
        let when = [self.ite_within_budget(given(0))?, self.ite_within_budget(given(1))?];
        let result = self.node(variable, when)?;
        self.ite_cache.insert(operands, result);
        Some(result)
    }

    pub fn not(&mut self, a: Bdd) -> Option<Bdd> {
        self.ite(a, Bdd::FALSE, Bdd::TRUE)
    }

    pub fn and(&mut self, a: Bdd, b: Bdd) -> Option<Bdd> {
        self.ite(a, b, Bdd::FALSE)
    }

    /// `a` and not `b`.
    pub fn without(&mut self, a: Bdd, b: Bdd) -> Option<Bdd> {
        self.ite(b, Bdd::FALSE, a)
    }

    pub fn or(&mut self, a: Bdd, b: Bdd) -> Option<Bdd> {
        self.ite(a, Bdd::TRUE, b)
    }

    /// Also false if the budget runs out.
    pub fn implies(&mut self, a: Bdd, b: Bdd) -> bool {
        a == b || self.without(a, b) == Some(Bdd::FALSE)
    }

    /// Also false if the budget runs out.
    pub fn excludes(&mut self, a: Bdd, b: Bdd) -> bool {
        self.and(a, b) == Some(Bdd::FALSE)
    }

    /// Quantifies the variables after `last` existentially. If the budget runs out, the result is true in more cases.
    pub fn exists_after(&mut self, function: Bdd, last: u32) -> Bdd {
        let top = self.top(function);
        if top.variable <= last {
            return function;
        }
        if let Some(&known) = self.exists_cache.get(&(function, last)) {
            return known;
        }
        let [low, high] = top.when.map(|side| self.exists_after(side, last));
        let result = self.or(low, high).unwrap_or(Bdd::TRUE);
        self.exists_cache.insert((function, last), result);
        result
    }

    /// Substitutes `values` for the variables that follow `last`, all at once. There must be a value for each that
    /// `function` has.
    pub fn substitute(&mut self, function: Bdd, last: u32, values: &[Bdd]) -> Option<Bdd> {
        self.substitute_once_each(function, last, values, &mut FxHashMap::default())
    }

    fn substitute_once_each(
        &mut self,
        function: Bdd,
        last: u32,
        values: &[Bdd],
        done: &mut FxHashMap<Bdd, Bdd>,
    ) -> Option<Bdd> {
        let top = self.top(function);
        if top.variable <= last {
            return Some(function);
        }
        if let Some(&known) = done.get(&function) {
            return Some(known);
        }
        let low = self.substitute_once_each(top.when[0], last, values, done)?;
        let high = self.substitute_once_each(top.when[1], last, values, done)?;
        let result = self.ite(*values.get((top.variable - last - 1) as usize)?, high, low)?;
        done.insert(function, result);
        Some(result)
    }
}
