//! The loader, on a real LLVM's objects.

use std::fs;

use coxa_cpu::loader::LoadedObject;
use coxa_testkit::{llvm_tool, output_of, tempdir};

/// For the baseline processor, which needs library calls for all three operations.
const MODULE: &str = r#"
@greeting = constant [2 x i8] c"hi"
define float @compute(float %x) nounwind {
  %half = fptrunc float %x to half
  %wide = fpext half %half to float
  %sum = call float @llvm.fma.f32(float %wide, float 2.5, float 0.25)
  %result = call float @llvm.roundeven.f32(float %sum)
  ret float %result
}"#;

fn compile(text: &str) -> Vec<u8> {
    let folder = tempdir().unwrap();
    let [source, object] = ["module.ll", "module.o"].map(|name| folder.path().join(name));
    fs::write(&source, text).unwrap();
    output_of(llvm_tool("clang").args(["-O2", "-fPIC", "-c"]).arg(source).arg("-o").arg(&object));
    fs::read(object).unwrap()
}

#[test]
fn loaded_code_reaches_its_constants_and_library_calls() {
    let loaded = LoadedObject::load(&compile(MODULE), "").unwrap();
    // SAFETY: the module defines `compute` with this signature.
    let compute: extern "C" fn(f32) -> f32 =
        unsafe { std::mem::transmute(loaded.address_of("compute").unwrap()) };
    // The nearest half to 2049.5 is 2050.
    assert_eq!(compute(2049.5), 5125.0);
    // SAFETY: the module defines two bytes there.
    assert_eq!(unsafe { *(loaded.address_of("greeting").unwrap() as *const [u8; 2]) }, *b"hi");
}

#[test]
fn an_unknown_call_is_refused_by_name() {
    let text = "declare void @elsewhere()\ndefine void @f() {\n call void @elsewhere()\n ret void\n}";
    let object = compile(text);
    assert!(LoadedObject::load(&object, "").err().unwrap().to_string().contains("`elsewhere`"));
}
