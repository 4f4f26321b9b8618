//! Compiles and links real sources, and reads the results back.

use std::ffi::OsString;
use std::fs;

use coxa_isa::Target;
use coxa_object::CodeObject;
use coxa_rtc::{Compiled, Header, InputKind, Linker, Program, RtcError};
use coxa_testkit::{Build, llvm_tool, output_of, tempdir};

const KERNEL: &str = r#"extern "C" __global__ void kernel(int* cell) { *cell = VALUE; }"#;

fn device() -> Target {
    Target::from_name("gfx90a").unwrap()
}

fn program(source: &str) -> Program {
    Program { name: "some dir/é \"source\".hip".into(), source: source.into(), ..Program::default() }
}

fn compile(program: &Program, options: &[&str]) -> Result<Compiled, RtcError> {
    program.compile(&options.iter().map(OsString::from).collect::<Vec<_>>(), device)
}

fn kernel_names(code: Vec<u8>) -> Vec<String> {
    CodeObject::parse(code).unwrap().kernels().iter().map(|kernel| kernel.name.clone()).collect()
}

#[test]
fn the_target_is_the_device_unless_an_option_names_one() {
    for (option, wanted) in [
        ("", "gfx90a"),
        ("--gpu-architecture=gfx1100", "gfx1100"),
        ("--offload-arch=gfx942:xnack-", "gfx942"),
    ] {
        let compiled = compile(&program(KERNEL), &[option, "-DVALUE=warpSize"]).unwrap();
        assert_eq!(compiled.log, "");
        assert_eq!(CodeObject::parse(compiled.output).unwrap().target().name(), wanted);
    }
    let error = compile(&program(KERNEL), &["--gpu-architecture=sm_80"]).unwrap_err();
    assert!(matches!(error, RtcError::InvalidOption(text) if text.contains("`sm_80`")));
}

#[test]
fn the_built_in_header_has_the_device_api() {
    let source = r#"
        #include <hip/hip_runtime.h>
        #include <hip/hip_fp16.h>
        #include <hip/hip_cooperative_groups.h>
        extern "C" __global__ void __launch_bounds__(64) all(float4* cells, half* halves, ptrdiff_t at) {
            assert(at >= 0);
            cooperative_groups::this_thread_block().sync();
            atomicAdd(&cells->x, sinf(__shfl_down(cells[at].y, 1)) + float(halves[threadIdx.x]));
            printf("%llu", uint64_t(clock64()));
        }"#;
    assert_eq!(kernel_names(compile(&program(source), &[]).unwrap().output), ["all"]);
}

#[test]
fn the_log_names_the_source_and_its_own_line() {
    let RtcError::Rejected(log) = compile(&program(&format!("\n{KERNEL}")), &[]).unwrap_err() else {
        panic!("the compiler was not reached");
    };
    assert!(
        log.starts_with("some dir/é \"source\".hip:2:56: error: use of undeclared identifier 'VALUE'"),
        "{log}"
    );
}

#[test]
fn options_never_meet_a_shell() {
    let folder = tempdir().unwrap();
    let witness = folder.path().join("witness");
    let option = format!("-DVALUE=sizeof(\"$(touch {0}); `touch {0}`\")", witness.display());
    compile(&program(KERNEL), &[&option]).unwrap();
    assert!(!witness.exists());
}

#[test]
fn headers_are_found_by_any_name_and_written_nowhere_else() {
    let folder = tempdir().unwrap();
    let absolute = folder.path().join("absolute.h").display().to_string();
    let names = ["plain.h", "a dir/ü.h", "../up.h", &format!("../../../..{absolute}"), &absolute];
    let includes: String = names.iter().map(|name| format!("#include \"{name}\"\n")).collect();
    let header = |(index, name): (usize, &&str)| Header {
        name: name.into(),
        text: format!("enum {{ v{index} }};").into(),
    };
    let headers = names.iter().enumerate().map(header).collect();
    compile(&Program { headers, ..program(&(includes + KERNEL)) }, &["-DVALUE=v0+v1+v2+v3+v4"]).unwrap();
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn a_cached_result_is_dropped_when_an_included_file_changes() {
    let folder = tempdir().unwrap();
    let include = folder.path().join("with space #$");
    fs::create_dir(&include).unwrap();
    let program = program("#include <name.h>\nextern \"C\" __global__ void NAME() {}");
    let option = format!("-I{}", include.display());
    for name in ["one", "two"] {
        fs::write(include.join("name.h"), format!("#define NAME {name}")).unwrap();
        let first = compile(&program, &[&option]).unwrap();
        // Two real compilations would differ, in an ID that clang derives from the temporary folder.
        assert!(compile(&program, &[&option]).unwrap() == first);
        assert_eq!(kernel_names(first.output), [name]);
    }
}

#[test]
fn name_expressions_instantiate_templates_and_give_their_symbols() {
    let source =
        "namespace n { template <class T, int N> __global__ void f(T* x) { *x = N; } __device__ int é; }";
    let name_expressions = ["n::f<float, 2>", "&n::f<int, 3>", "(&n::é)"].map(String::from).into();
    let program = Program { name_expressions, ..program(source) };
    let wanted = ["_ZN1n1fIfLi2EEEvPT_", "_ZN1n1fIiLi3EEEvPT_", "_ZN1n2éE"];
    assert_eq!(compile(&program, &["-fgpu-rdc"]).unwrap().lowered_names, wanted);

    let compiled = compile(&program, &[]).unwrap();
    assert_eq!(compiled.lowered_names, wanted);
    let object = CodeObject::parse(compiled.output).unwrap();
    assert!(object.kernel_index(wanted[1]).is_some() && object.variable(wanted[2]).is_some());
}

const CALLER: &str =
    r#"__device__ float helper(float); extern "C" __global__ void caller(float* x) { *x = helper(*x); }"#;
const HELPER: &str = "__device__ float helper(float x) { return __builtin_fabsf(x); }";

fn linker_with_caller() -> Linker {
    let caller = compile(&program(CALLER), &["-fgpu-rdc"]).unwrap();
    assert!(caller.is_bitcode());
    let mut linker = Linker::new(&[], device).unwrap();
    linker.add(InputKind::Bitcode, "caller", &caller.output).unwrap();
    linker
}

#[test]
fn bundled_bitcode_links_alone_and_from_an_archive() {
    let bundle = Build::source(HELPER)
        .flag("-fgpu-rdc")
        .flag("-nogpuinc")
        .flag("-D__device__=__attribute__((device))");
    let bundle = bundle.flag("-c").flag("-emit-llvm").flag("--gpu-bundle-output").bundle_file();
    let folder = tempdir().unwrap();
    let archive = folder.path().join("helper.a");
    output_of(llvm_tool("llvm-ar").arg("rc").arg(&archive).arg(&bundle));
    for (kind, file) in [(InputKind::BundledBitcode, bundle), (InputKind::Archive, archive)] {
        let mut linker = linker_with_caller();
        linker.add(kind, "helper", &fs::read(file).unwrap()).unwrap();
        assert_eq!(kernel_names(linker.link().unwrap()), ["caller"]);
    }
}

#[test]
fn text_links_and_can_call_the_device_libraries() {
    let text = "declare float @__ocml_sin_f32(float)
        define hidden float @_Z6helperf(float %x) { %y = call float @__ocml_sin_f32(float %x)  ret float %y }";
    let mut linker = linker_with_caller();
    assert!(linker.link().unwrap_err().to_string().contains("helper(float)"));
    linker.add(InputKind::Bitcode, "helper.ll", text.as_bytes()).unwrap();
    assert_eq!(kernel_names(linker.link().unwrap()), ["caller"]);
}

#[test]
fn bitcode_from_a_newer_llvm_is_refused_with_both_versions() {
    // The version's two digits are the fifth and sixth characters, of six bits each, after 134 bits of header.
    let mut bitcode = compile(&program(HELPER), &["-fgpu-rdc"]).unwrap().output;
    let nines = (61 << 6 | 61u64) << 6;
    let window = u64::from_le_bytes(bitcode[19..27].try_into().unwrap());
    bitcode[19..27].copy_from_slice(&(window & !(0xfff << 6) | nines).to_le_bytes());
    let mut linker = linker_with_caller();
    linker.add(InputKind::Bitcode, "future.bc", &bitcode).unwrap();
    let error = linker.link().unwrap_err().to_string();
    assert!(
        error.starts_with("future.bc was written by LLVM 99, which the newest linker here, LLVM "),
        "{error}"
    );
}
