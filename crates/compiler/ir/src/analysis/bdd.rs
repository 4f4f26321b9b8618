//! Binary decision diagrams: boolean functions in a form where equal functions are the same node.

use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bdd(u32);

impl Bdd {
    pub const FALSE: Self = Self(0);
    pub const TRUE: Self = Self(1);
}

/// Atoms count from 1, and a later one is nearer the root.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Node {
    atom: u32,
    when: [Bdd; 2],
}

/// An operation that would take more steps, or give a taller diagram, gives `None`.
const MAX_STEPS: u32 = 2000;
const MAX_HEIGHT: u8 = 48;
/// Once all operations together have taken this many, only short ones are tried, so that time stays linear.
const MAX_TOTAL_STEPS: u32 = 1 << 20;
const SHORT_STEPS: u32 = 32;

pub struct Diagrams {
    nodes: Vec<(Node, u8)>,
    unique: FxHashMap<Node, Bdd>,
    choices: FxHashMap<[Bdd; 3], Bdd>,
    forgotten: FxHashMap<(Bdd, u32), Bdd>,
    atoms: u32,
    steps: u32,
    total_steps: u32,
}

impl Default for Diagrams {
    fn default() -> Self {
        let leaf = |value: Bdd| (Node { atom: 0, when: [value; 2] }, 0);
        let (unique, choices, forgotten) = Default::default();
        Self {
            nodes: vec![leaf(Bdd::FALSE), leaf(Bdd::TRUE)],
            unique,
            choices,
            forgotten,
            atoms: 0,
            steps: 0,
            total_steps: 0,
        }
    }
}

impl Diagrams {
    /// The number of the latest atom.
    pub fn atoms(&self) -> u32 {
        self.atoms
    }

    pub fn new_atom(&mut self) -> Bdd {
        self.atoms += 1;
        self.node(self.atoms, [Bdd::FALSE, Bdd::TRUE]).expect("an atom is short")
    }

    fn node(&mut self, atom: u32, when: [Bdd; 2]) -> Option<Bdd> {
        if when[0] == when[1] {
            return Some(when[0]);
        }
        let height = 1 + self.nodes[when[0].0 as usize].1.max(self.nodes[when[1].0 as usize].1);
        (height <= MAX_HEIGHT).then(|| {
            *self.unique.entry(Node { atom, when }).or_insert_with(|| {
                self.nodes.push((Node { atom, when }, height));
                Bdd(self.nodes.len() as u32 - 1)
            })
        })
    }

    fn top(&self, function: Bdd) -> Node {
        self.nodes[function.0 as usize].0
    }

    pub fn choose(&mut self, condition: Bdd, then: Bdd, otherwise: Bdd) -> Option<Bdd> {
        self.total_steps = self.total_steps.saturating_add(std::mem::take(&mut self.steps));
        self.choose_within_budget([condition, then, otherwise])
    }

    fn choose_within_budget(&mut self, operands: [Bdd; 3]) -> Option<Bdd> {
        match operands {
            [Bdd::TRUE, result, _] | [Bdd::FALSE, _, result] | [result, Bdd::TRUE, Bdd::FALSE] => {
                return Some(result);
            }
            [_, then, otherwise] if then == otherwise => return Some(then),
            _ => {}
        }
        if let Some(&known) = self.choices.get(&operands) {
            return Some(known);
        }
        self.steps += 1;
        if self.steps > if self.total_steps < MAX_TOTAL_STEPS { MAX_STEPS } else { SHORT_STEPS } {
            return None;
        }
        let tops = operands.map(|operand| self.top(operand));
        let atom = tops.iter().map(|top| top.atom).max()?;
        let given = |side: usize| {
            std::array::from_fn(|index| {
                if tops[index].atom == atom { tops[index].when[side] } else { operands[index] }
            })
        };
        let when = [self.choose_within_budget(given(0))?, self.choose_within_budget(given(1))?];
        let result = self.node(atom, when)?;
        self.choices.insert(operands, result);
        Some(result)
    }

    pub fn not(&mut self, a: Bdd) -> Option<Bdd> {
        self.choose(a, Bdd::FALSE, Bdd::TRUE)
    }

    pub fn and(&mut self, a: Bdd, b: Bdd) -> Option<Bdd> {
        self.choose(a, b, Bdd::FALSE)
    }

    /// `a` and not `b`.
    pub fn without(&mut self, a: Bdd, b: Bdd) -> Option<Bdd> {
        self.choose(b, Bdd::FALSE, a)
    }

    pub fn or(&mut self, a: Bdd, b: Bdd) -> Option<Bdd> {
        self.choose(a, Bdd::TRUE, b)
    }

    /// False also when it cannot tell.
    pub fn implies(&mut self, a: Bdd, b: Bdd) -> bool {
        a == b || self.without(a, b) == Some(Bdd::FALSE)
    }

    /// False also when it cannot tell.
    pub fn excludes(&mut self, a: Bdd, b: Bdd) -> bool {
        self.and(a, b) == Some(Bdd::FALSE)
    }

    /// A function of the atoms up to `last` that holds wherever `function` can, whatever the later ones are.
    pub fn forget_after(&mut self, function: Bdd, last: u32) -> Bdd {
        let top = self.top(function);
        if top.atom <= last {
            return function;
        }
        if let Some(&known) = self.forgotten.get(&(function, last)) {
            return known;
        }
        let [low, high] = top.when.map(|side| self.forget_after(side, last));
        let result = self.or(low, high).unwrap_or(Bdd::TRUE);
        self.forgotten.insert((function, last), result);
        result
    }

    /// Puts `values` in place of the atoms that follow `last`, all at once. `function` has none later.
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
        if top.atom <= last {
            return Some(function);
        }
        if let Some(&known) = done.get(&function) {
            return Some(known);
        }
        let low = self.substitute_once_each(top.when[0], last, values, done)?;
        let high = self.substitute_once_each(top.when[1], last, values, done)?;
        let result = self.choose(*values.get((top.atom - last - 1) as usize)?, high, low)?;
        done.insert(function, result);
        Some(result)
    }
}
