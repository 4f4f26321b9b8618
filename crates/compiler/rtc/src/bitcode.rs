//! Reads which LLVM wrote a bitcode file, since no older one can read it.

pub(crate) const BITCODE_MAGIC: &[u8] = b"BC\xc0\xde";

const ENTER_SUBBLOCK: u64 = 1;
const DEFINE_ABBREVIATION: u64 = 2;
const UNABBREVIATED_RECORD: u64 = 3;
const IDENTIFICATION_BLOCK: u64 = 13;
const CHAR6: &[u8; 64] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";

/// The major version in the file's first record, which reads like `LLVM15.0.6`.
pub(crate) fn producer_version(bitcode: &[u8]) -> Option<u32> {
    let mut bits = Bits { bytes: bitcode.strip_prefix(BITCODE_MAGIC)?, position: 0 };
    if (bits.fixed(2)?, bits.variable(8)?) != (ENTER_SUBBLOCK, IDENTIFICATION_BLOCK) {
        return None;
    }
    let code_width = bits.variable(4).filter(|&width| width <= 32)? as usize;
    bits.position = bits.position.next_multiple_of(32) + 32;
    if bits.fixed(code_width)? != DEFINE_ABBREVIATION {
        return None;
    }
    // LLVM always defines the same abbreviation here: a literal code, then an array of six-bit characters.
    bits.position += 5 + 9 + 4 + 4;
    let is_unabbreviated = bits.fixed(code_width)? == UNABBREVIATED_RECORD;
    if is_unabbreviated {
        bits.variable(6)?;
    }
    let length = bits.variable(6)?;
    let mut character = || {
        if is_unabbreviated { Some(bits.variable(6)? as u8) } else { Some(CHAR6[bits.fixed(6)? as usize]) }
    };
    let producer: String = (0..length.min(64)).map(|_| character().map(char::from)).collect::<Option<_>>()?;
    producer.strip_prefix("LLVM")?.split('.').next()?.parse().ok()
}

struct Bits<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl Bits<'_> {
    fn fixed(&mut self, width: usize) -> Option<u64> {
        (0..width).try_fold(0, |value, index| {
            let bit = self.bytes.get(self.position / 8)? >> (self.position % 8) & 1;
            self.position += 1;
            Some(value | u64::from(bit) << index)
        })
    }

    /// A number in chunks of `width` bits, whose top bit says that another follows.
    fn variable(&mut self, width: usize) -> Option<u64> {
        let mut value = 0;
        for shift in (0..32).step_by(width - 1) {
            value |= self.fixed(width - 1)? << shift;
            if self.fixed(1)? == 0 {
                return Some(value);
            }
        }
        None
    }
}
