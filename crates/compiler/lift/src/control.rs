//! Branches and loops inside one instruction. Their conditions are uniform, and registers are written after them.

use coxa_ir::{Block, Expr, Terminator};
use smallvec::SmallVec;

use crate::wave::Wave;

pub(crate) type Values<'b> = SmallVec<[Expr<'b>; 4]>;

impl<'b> Wave<'b> {
    /// Runs only the arm that the condition picks. Both give values of the same types.
    pub fn choose(
        &self,
        condition: Expr<'b>,
        then: impl FnOnce() -> Values<'b>,
        otherwise: impl FnOnce() -> Values<'b>,
    ) -> Values<'b> {
        match condition.constant() {
            Some(0) => return otherwise(),
            Some(_) => return then(),
            None => {}
        }
        let builder = self.builder;
        let [first, second, join] = [(); 3].map(|()| self.add_successor());
        builder.terminate(Terminator::Branch(condition.value, [first, second]));
        let earlier = self.take_requirements();
        let (if_true, needs_if_true) = (self.arm(first, join, then), self.take_requirements());
        let (if_false, needs_if_false) = (self.arm(second, join, otherwise), self.take_requirements());
        builder.move_to(join);
        let holds = builder.bool(true);
        let needs = (needs_if_true.into_iter().map(|(need, text)| (self.phi(join, &[need, holds]), text)))
            .chain(needs_if_false.into_iter().map(|(need, text)| (self.phi(join, &[holds, need]), text)));
        earlier.into_iter().chain(needs).for_each(|(need, otherwise)| self.require(need, otherwise));
        if_true.into_iter().zip(if_false).map(|(a, b)| self.phi(join, &[a, b])).collect()
    }

    /// Runs `body` at least once, and `count` times in all. It takes the iteration's number and the values so far.
    pub fn repeat(
        &self,
        count: Expr<'b>,
        initial: &[Expr<'b>],
        body: impl FnOnce(Expr<'b>, &[Expr<'b>]) -> Values<'b>,
    ) -> Values<'b> {
        let builder = self.builder;
        let zero = builder.u32(0);
        if count.constant() == Some(1) {
            return body(zero, initial);
        }
        let [header, latch, exit] = [(); 3].map(|()| self.add_successor());
        builder.terminate(Terminator::Jump(header));
        let index = self.phi(header, &[zero]);
        let carried: Values<'b> = initial.iter().map(|&value| self.phi(header, &[value])).collect();
        let results = self.arm(header, latch, || body(index, &carried));
        builder.move_to(latch);
        let next = index + 1;
        builder.terminate(Terminator::Branch(next.lt_unsigned(count).value, [header, exit]));
        for (phi, value) in carried.iter().zip(&results).chain([(&index, &next)]) {
            builder.function_mut()[phi.value].args.push(value.value);
        }
        builder.move_to(exit);
        results
    }

    /// What is built here is not used again afterwards, as it may not have run.
    fn arm(&self, start: Block, end: Block, build: impl FnOnce() -> Values<'b>) -> Values<'b> {
        self.builder.move_to(start);
        let known = self.file.clone();
        let values = self.builder.sharing_values(build);
        self.file.iter().zip(known).for_each(|(file, known)| file.restore(known));
        self.builder.terminate(Terminator::Jump(end));
        values
    }

    fn phi(&self, block: Block, values: &[Expr<'b>]) -> Expr<'b> {
        let ty = values[0].ty();
        let mut function = self.builder.function_mut();
        let phi = function.add_phi(block, ty);
        function[phi].args.extend(values.iter().map(|value| value.value));
        self.builder.expr(phi)
    }
}
