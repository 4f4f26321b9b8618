//! Error codes and their texts.

use coxa_runtime::{ErrorCode, Result, error};

use crate::Support::Full;
use crate::call::hipSuccess;
use crate::caller::{Pointer, Text};
use crate::{Entry, call};

pub const ENTRIES: &[Entry] = &[
    value_api!(hipGetLastError, "4.2", Full, i32, ErrorCode::Unknown as i32, || Ok(call::take_last_error())),
    value_api!(hipPeekAtLastError, "4.2", Full, i32, ErrorCode::Unknown as i32, || Ok(call::last_error())),
    value_api!(hipExtGetLastError, "6.0", Full, i32, ErrorCode::Unknown as i32, || Ok(
        call::take_latest_status()
    )),
    value_api!(hipGetErrorName, "4.2", Full, Text, Text(0), |code: i32| name(code)
        .or(name(ErrorCode::Unknown as i32))),
    value_api!(hipGetErrorString, "4.2", Full, Text, Text(0), |code: i32| text(code)
        .or(text(ErrorCode::Unknown as i32))),
    value_api!(hipDrvGetErrorName, "5.3", Full, i32, ErrorCode::InvalidValue as i32, |code: i32,
                                                                                      result: Pointer<
        Text,
    >| {
        result.write(name(code)?).map(|()| hipSuccess)
    }),
    value_api!(hipDrvGetErrorString, "5.3", Full, i32, ErrorCode::InvalidValue as i32, |code: i32,
                                                                                        result: Pointer<
        Text,
    >| {
        result.write(text(code)?).map(|()| hipSuccess)
    }),
];

// One past the last code. The headers give it a name, but no call returns it.
c_numbers! {
    i32 {
        hipErrorTbd = 1054,
    }
}

fn name(number: i32) -> Result<Text> {
    match number {
        hipErrorTbd => Ok(Text(c"hipErrorTbd".as_ptr() as u64)),
        _ => look_up(number, "hipSuccess\0", ErrorCode::terminated_name),
    }
}

fn text(number: i32) -> Result<Text> {
    look_up(number, "no error\0", ErrorCode::terminated_text)
}

fn look_up(number: i32, success: &'static str, failure: fn(ErrorCode) -> &'static str) -> Result<Text> {
    let found =
        if number == hipSuccess { Some(success) } else { ErrorCode::from_number(number).map(failure) };
    found
        .map(|text| Text(text.as_ptr() as u64))
        .ok_or_else(|| error!(InvalidValue, "{number} is not a hipError_t"))
}
