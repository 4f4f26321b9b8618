//! The functions that LLVM calls where a processor lacks an instruction.

use half::f16;

macro_rules! address_of {
    (|$($name:ident),*| -> $ty:ty $body:block) => {{
        extern "C" fn function($($name: $ty),*) -> $ty $body
        function as *const () as usize
    }};
}

/// Both widths of a function from libm, whose binary32 name ends in `f`.
macro_rules! both_widths {
    ($single:expr, |$($name:ident),*| $body:block) => {
        if $single { address_of!(|$($name),*| -> f32 $body) } else { address_of!(|$($name),*| -> f64 $body) }
    };
}

pub fn address(name: &str) -> Option<usize> {
    let (stem, single) = name.strip_suffix('f').map_or((name, false), |stem| (stem, true));
    Some(match stem {
        "memcpy" => libc::memcpy as *const () as usize,
        "memmove" => libc::memmove as *const () as usize,
        "memset" => libc::memset as *const () as usize,
        "fma" => both_widths!(single, |a, b, c| { a.mul_add(b, c) }),
        "sqrt" => both_widths!(single, |a| { a.sqrt() }),
        "floor" => both_widths!(single, |a| { a.floor() }),
        "ceil" => both_widths!(single, |a| { a.ceil() }),
        "trunc" => both_widths!(single, |a| { a.trunc() }),
        "roundeven" | "rint" | "nearbyint" => both_widths!(single, |a| { a.round_ties_even() }),
        // A half travels in the low bits of a float register.
        "__extendhfsf2" => address_of!(|a| -> f32 { f16::from_bits(a.to_bits() as u16).to_f32() }),
        "__truncsfhf2" => address_of!(|a| -> f32 { f32::from_bits(f16::from_f32(a).to_bits().into()) }),
        _ => return None,
    })
}
