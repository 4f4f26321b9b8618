//! The run-time compiler and linker.

use crate::Entry;

pub const ENTRIES: &[Entry] = refused! {
    "run-time compilation";
    hipLinkAddData "6.4",
    hipLinkAddFile "6.4",
    hipLinkComplete "6.4",
    hipLinkCreate "6.4",
    hipLinkDestroy "6.4",
    hiprtcAddNameExpression "4.2",
    hiprtcCompileProgram "4.2",
    hiprtcCreateProgram "4.2",
    hiprtcDestroyProgram "4.2",
    hiprtcGetBitcode "5.3",
    hiprtcGetBitcodeSize "5.3",
    hiprtcGetCode "4.2",
    hiprtcGetCodeSize "4.2",
    hiprtcGetErrorString "4.2",
    hiprtcGetLoweredName "4.2",
    hiprtcGetProgramLog "4.2",
    hiprtcGetProgramLogSize "4.2",
    hiprtcLinkAddData "4.2",
    hiprtcLinkAddFile "4.2",
    hiprtcLinkComplete "4.2",
    hiprtcLinkCreate "4.2",
    hiprtcLinkDestroy "4.2",
    hiprtcVersion "4.2",
};
