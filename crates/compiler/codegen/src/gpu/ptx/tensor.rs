//! Matrix products on tensor cores, and the shuffles that take a matrix to and from their layout.

use coxa_ir::{BitOrder, Factors, Value};

use super::{Emitter, WARP};
use crate::llvm::{Operand, Ty};

const THREAD_BITS: u32 = WARP.ilog2();

impl Emitter<'_> {
    /// The dwords of the product for one of the thread's lanes.
    pub fn multiply(&self, value: Value, factors: Factors, lane: usize) -> Vec<Operand> {
        let args = self.args(value, lane);
        // A has twice the dwords of B, and the sums have four.
        let b_dwords = (args.len() - 4) / 3;
        let (depth, types) = match factors {
            Factors::Half => (8, "f32.f16.f16.f32"),
            Factors::Bfloat => (8, "f32.bf16.bf16.f32"),
            Factors::ReducedSingle => (4, "f32.tf32.tf32.f32"),
            Factors::Signed => (16, "s32.s8.s8.s32"),
            Factors::Unsigned => (16, "s32.u8.u8.s32"),
            Factors::SignedByUnsigned => (16, "s32.s8.u8.s32"),
            Factors::UnsignedBySigned => (16, "s32.u8.s8.s32"),
            Factors::Double => {
                let doubles: Vec<Operand> =
                    args.chunks(2).map(|pair| self.writer.pack(pair[0], pair[1])).collect();
                let text = "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {$0, $1}, {$2}, {$3}, {$4, $5};";
                let sums = self.writer.assembly_with_results(Ty::I64, 2, text, "l", &doubles);
                return sums
                    .into_iter()
                    .flat_map(|sum| [self.writer.resize(sum, 32), self.writer.high_half(sum)])
                    .collect();
            }
        };
        let mut numbers = 0..;
        let lists = [4, 2 * b_dwords, b_dwords, 4].map(|count| {
            let names: Vec<String> =
                numbers.by_ref().take(count).map(|number: u32| format!("${number}")).collect();
            format!("{{{}}}", names.join(", "))
        });
        let text =
            format!("mma.sync.aligned.m16n8k{}.row.col.{types} {};", depth * b_dwords, lists.join(", "));
        self.writer.assembly_with_results(Ty::I32, 4, &text, "r", &args)
    }

    /// The dwords of the result, for each of the thread's lanes.
    ///
    /// To a thread, which of its lanes holds a dword is one more bit of the register's number. Each register bit that
    /// becomes a thread bit is paired with one that goes the other way. Swapping registers by such a thread bit, before
    /// and after, lets every shuffle move a dword that is wanted.
    pub fn relayout(&self, value: Value, order: BitOrder) -> Vec<Vec<Operand>> {
        let (writer, inst) = (&self.writer, &self.function[value]);
        let lanes = self.threads.lanes as usize;
        let mut registers: Vec<Operand> =
            inst.args.iter().flat_map(|&arg| (0..lanes).map(move |lane| self.get(arg, lane))).collect();
        let places: Vec<u32> = order.places(THREAD_BITS + registers.len().ilog2()).collect();
        let (of_thread, of_register) = places.split_at(THREAD_BITS as usize);
        let leaving = (0..THREAD_BITS).filter(|&bit| of_thread[bit as usize] >= THREAD_BITS);
        let entering = (0..of_register.len()).filter(|&bit| of_register[bit] < THREAD_BITS);
        let pairs: Vec<(u32, usize)> = leaving.zip(entering).collect();

        let thread = self.special_register("tid.x");
        let swap = |registers: &mut Vec<Operand>, thread_bit: u32, register_bit: usize| {
            let is_set = writer.compare(
                "icmp ne",
                writer.with_constant("and", thread, 1 << thread_bit),
                Ty::I32.constant(0),
            );
            let swapped =
                |index: usize| writer.select(is_set, registers[index ^ 1 << register_bit], registers[index]);
            *registers = (0..registers.len()).map(swapped).collect();
        };
        let partner =
            |bit: u32| pairs.iter().find(|&&(own, _)| own == bit).map(|&(_, register_bit)| register_bit);
        let source_bit = |bit: u32| {
            let place =
                partner(bit).map_or(of_thread[bit as usize], |register_bit| of_register[register_bit]);
            writer.with_constant(
                "shl",
                writer.with_constant("and", writer.with_constant("lshr", thread, place.into()), 1),
                bit.into(),
            )
        };
        let source =
            (1..THREAD_BITS).fold(source_bit(0), |source, bit| writer.binary("or", source, source_bit(bit)));
        pairs.iter().for_each(|&(thread_bit, register_bit)| swap(&mut registers, thread_bit, register_bit));
        for (index, register) in registers.iter_mut().enumerate() {
            let flips: u64 = pairs
                .iter()
                .map(|&(thread_bit, register_bit)| (index as u64 >> register_bit & 1) << thread_bit)
                .sum();
            *register = self.shuffle(*register, writer.with_constant("xor", source, flips));
        }
        pairs
            .iter()
            .for_each(|&(_, register_bit)| swap(&mut registers, of_register[register_bit], register_bit));

        let place_of = |register_bit: usize| {
            let pair = pairs.iter().find(|&&(_, own)| own == register_bit);
            pair.map_or(of_register[register_bit], |&(thread_bit, _)| of_thread[thread_bit as usize])
                - THREAD_BITS
        };
        let result = |index: usize| {
            registers[(0..of_register.len()).map(|bit| (index >> place_of(bit) & 1) << bit).sum::<usize>()]
        };
        let dwords = inst.ty.bytes() as usize / 4;
        (0..lanes).map(|lane| (0..dwords).map(|dword| result(dword * lanes + lane)).collect()).collect()
    }
}
