//! The table of targets agrees with LLVM 22, wherever its assembler or its code generator shows a fact.

use std::io::Write;
use std::process::{Output, Stdio};

use coxa_isa::{Feature, Target};
use coxa_testkit::llvm_tool;

/// Lines that assemble only where the target has the feature.
const INSTRUCTIONS: &[(Feature, &str)] = &[
    (Feature::Vop3Literal, "v_fma_f32 v0, v1, v2, 0x12345"),
    (Feature::SdwaScalar, "v_mov_b32_sdwa v0, s0"),
    (Feature::SdwaSdst, "v_cmp_eq_f32_sdwa s[2:3], v0, v1 src0_sel:WORD_1"),
    (Feature::SdwaOmod, "v_add_f32_sdwa v0, v1, v2 mul:2"),
    (Feature::Dpp8, "v_mov_b32 v0, v1 dpp8:[0,1,2,3,4,5,6,7]"),
    (Feature::DppRowShare, "v_mov_b32 v0, v1 row_xmask:1"),
    (Feature::DppWavefrontShifts, "v_mov_b32 v0, v1 wave_shl:1"),
    (Feature::Dpp64Bit, "v_ceil_f64 v[0:1], v[2:3] row_newbcast:1"),
    (Feature::DepCtrHoldCnt, "s_waitcnt_depctr depctr_hold_cnt(0)"),
    (Feature::ApertureRegs, "s_mov_b64 s[0:1], src_shared_base"),
    (Feature::Permlane64, "v_permlane64_b32 v0, v1"),
    (Feature::MfmaF64Neg, "v_mfma_f64_4x4x4f64 v[0:1], v[2:3], v[4:5], v[6:7] neg:[1,0,0]"),
    (Feature::WmmaReplicatedFactors, "v_wmma_f32_16x16x16_f16 v[0:3], v[8:15], v[16:23], v[0:3]"),
    (Feature::UnpackedD16Vmem, "buffer_load_format_d16_xy v[0:1], off, s[0:3], s4"),
    (Feature::CacheScopeBits, "buffer_inv sc0 sc1"),
    (Feature::DsSwizzleRotate, "ds_swizzle_b32 v0, v1 offset:swizzle(ROTATE,0,1)"),
];

/// Whether compiled [`KERNELS`] have some text exactly where the target has the feature, or exactly where it does not.
const OUTPUT: &[(Feature, bool, &str)] = &[
    (Feature::WavefrontSize32, true, ".amdhsa_wavefront_size32 1"),
    (Feature::ArchitectedFlatScratch, true, ".amdhsa_enable_private_segment"),
    (Feature::IeeeMode, true, ".amdhsa_ieee_mode"),
    (Feature::Dx10ClampMode, true, ".amdhsa_dx10_clamp"),
    (Feature::PackedTid, true, "v_bfe_u32"),
    (Feature::ArchitectedSgprs, true, "ttmp9"),
    (Feature::GetDoorbellId, false, "s_load_dwordx2 s[0:1]"),
    (Feature::SrameccSupport, true, ":sramecc+"),
    (Feature::XnackSupport, true, ":xnack+"),
];

const KERNELS: &str = r#"
define amdgpu_kernel void @ids() {
  %y = call i32 @llvm.amdgcn.workitem.id.y()
  %group = call i32 @llvm.amdgcn.workgroup.id.x()
  %angle = bitcast i32 %y to float
  %sine = call afn float @llvm.sin.f32(float %angle)
  call void asm sideeffect "; $0 $1", "v,v"(float %sine, i32 %group)
  ret void
}
define amdgpu_kernel void @stop() {
  call void @llvm.trap()
  unreachable
}
define amdgpu_kernel void @publish() {
  store volatile i32 1, ptr addrspace(1) null
  fence syncscope("agent") release
  ret void
}
"#;

pub fn run(tool: &str, target: Target, flags: &[&str], input: &str) -> Output {
    let mut command = llvm_tool(tool);
    command.arg(if tool == "llc" { "-mtriple=amdgcn-amd-amdhsa" } else { "-triple=amdgcn-amd-amdhsa" });
    command.arg(format!("-mcpu={target}")).args(flags);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input.as_bytes()).unwrap());
        child.wait_with_output().unwrap()
    })
}

#[test]
fn features_and_numbers_agree_with_the_assembler() {
    let source: String = INSTRUCTIONS.iter().map(|(_, line)| format!("{line}\n")).collect();
    let mut wrong = Vec::new();
    for &target in Target::ALL {
        let errors =
            String::from_utf8(run("llvm-mc", target, &["-mattr=+wavefrontsize64"], &source).stderr).unwrap();
        for (number, &(feature, _)) in (1..).zip(INSTRUCTIONS) {
            if target.has(feature) == errors.contains(&format!("<stdin>:{number}:")) {
                wrong.push((target, feature));
            }
        }
        const E_FLAGS: usize = 48;
        let object = run("llvm-mc", target, &["-filetype=obj"], "").stdout;
        assert_eq!(Target::from_elf_machine(object[E_FLAGS]), Some(target));
    }
    assert_eq!(wrong, []);
}

#[test]
fn features_and_lds_sizes_agree_with_the_code_generator() {
    let mut wrong = Vec::new();
    for &target in Target::ALL {
        let limit = target.max_lds_bytes();
        let over_the_limit = format!(
            "@lds = addrspace(3) global [{} x i8] poison
            define amdgpu_kernel void @large() {{
              store volatile i8 0, ptr addrspace(3) @lds
              ret void
            }}",
            limit + 1
        );
        let output = run("llc", target, &["-mattr=+sramecc,+xnack"], &format!("{KERNELS}{over_the_limit}"));
        let [code, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(errors.contains(&format!("exceeds limit ({limit})")), "{target}: {errors}");
        for &(feature, shows_presence, text) in OUTPUT {
            if target.has(feature) != (code.contains(text) == shows_presence) {
                wrong.push((target, feature));
            }
        }
        if code.contains("v_fract_f32") && !target.has(Feature::TrigLimitedRange) {
            wrong.push((target, Feature::TrigLimitedRange));
        }
        if target.has(Feature::Vscnt)
            != (code.contains("s_waitcnt_vscnt") || code.contains("s_wait_storecnt"))
        {
            wrong.push((target, Feature::Vscnt));
        }
    }
    assert_eq!(wrong, []);
}

#[test]
fn each_row_agrees_with_its_name_and_with_the_rows_that_it_names() {
    for &target in Target::ALL {
        let version = target.isa_version();
        let name = format!("gfx{}{}{:x}", version.major, version.minor, version.stepping);
        assert_eq!(target.processor().name(), name);
        assert_eq!(target.is_generic(), target.name().ends_with("-generic"));
        assert_eq!(target.representative().representative(), target.representative());
        assert_eq!(target.representative().family(), target.family());
        assert!(
            target
                .generic()
                .is_none_or(|generic| generic.is_generic() && generic.family() == target.family())
        );
    }
}
