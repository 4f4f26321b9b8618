//! Branches, loops and waits inside one instruction. Their conditions are uniform, and registers are written after
//! them.

use coxa_ir::{AccessFlags, Block, Coherence, Expr, Op, Scope, Space, Terminator, Type, register};
use smallvec::SmallVec;

use crate::registers::Register;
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

    /// If `is_wanted`, waits until a counter in global memory has reached a goal, and says whether the wait is over.
    ///
    /// A fragment cannot wait, so it runs the instruction again. `goal` is told whether this is the first time.
    pub fn await_count(
        &self,
        counter: Expr<'b>,
        is_wanted: Expr<'b>,
        goal: impl FnOnce(Expr<'b>) -> Expr<'b>,
    ) -> Expr<'b> {
        let builder = self.builder;
        let all = builder.bool(true);
        let mut is_over = all;
        if self.file.is_none() {
            let goal = goal(all);
            let wait = || {
                builder.emit(Op::Await, Type::Void, &[counter, goal]);
                Values::new()
            };
            self.choose(is_wanted, wait, Values::new);
        } else {
            let [is_awaiting, awaited] = [register::IS_AWAITING, register::AWAITED].map(Register::Fragment);
            let is_new = self.get(is_awaiting).equals(0);
            let goal = is_new.select(goal(is_new), self.get(awaited));
            let volatile = AccessFlags { space: Space::Global, coherence: Coherence::Volatile };
            let count = all.first_lane(builder.load(volatile, Type::I32, is_wanted, counter));
            is_over = !(is_wanted & (count - goal).lt_signed(0));
            self.set(awaited, goal);
            self.set(is_awaiting, (!is_over).low());
        }
        builder.effect(Op::Fence(Scope::Device));
        is_over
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
