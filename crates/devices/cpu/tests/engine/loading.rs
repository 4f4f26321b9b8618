//! The compiler process, the loader and the cache, with a real LLVM.

use std::fs;

use coxa_compile::{Cache, Compiler, Key, Output};
use coxa_cpu::loader::LoadedObject;
use coxa_testkit::tempdir;

/// For the baseline processor, so that x86-64 needs library calls for all three operations.
fn module() -> String {
    format!(
        r#"target triple = "{}-unknown-linux-gnu"
@greeting = constant [2 x i8] c"hi"
define float @compute(float %x) nounwind {{
  %half = fptrunc float %x to half
  %wide = fpext half %half to float
  %sum = call float @llvm.fma.f32(float %wide, float 2.5, float 0.25)
  %result = call float @llvm.roundeven.f32(float %sum)
  ret float %result
}}"#,
        std::env::consts::ARCH
    )
}

fn compiler() -> &'static Compiler {
    Compiler::find().unwrap()
}

#[test]
fn loaded_code_reaches_its_constants_and_library_calls() {
    let loaded =
        LoadedObject::load(&compiler().compile(&module(), Output::Object, &[]).unwrap(), "").unwrap();
    // SAFETY: the module defines `compute` with this signature.
    let compute: extern "C" fn(f32) -> f32 =
        unsafe { std::mem::transmute(loaded.address_of("compute").unwrap()) };
    // The nearest half to 2049.5 is 2050.
    assert_eq!(compute(2049.5), 5125.0);
    assert_eq!(loaded.bytes_of("greeting"), Some(&b"hi"[..]));
}

#[test]
fn an_unknown_call_is_refused_by_name() {
    let text = "declare void @elsewhere()\ndefine void @f() {\n call void @elsewhere()\n ret void\n}";
    let object = compiler().compile(text, Output::Object, &[]).unwrap();
    assert!(LoadedObject::load(&object, "").err().unwrap().to_string().contains("`elsewhere`"));
}

#[test]
fn the_compilers_complaint_is_passed_on() {
    let error = compiler().compile("nonsense", Output::Object, &[]).unwrap_err().to_string();
    assert!(error.contains("exit status: 1") && error.contains("expected top-level entity"), "{error}");
}

#[test]
fn other_devices_get_text() {
    let text = "target triple = \"nvptx64-nvidia-cuda\"\ndefine ptx_kernel void @k() {\n ret void\n}";
    let ptx = compiler().compile(text, Output::Assembly, &["-mcpu=sm_80"]).unwrap();
    assert!(String::from_utf8(ptx).unwrap().contains(".target sm_80"));
}

#[test]
fn a_damaged_entry_is_a_miss() {
    let folder = tempdir().unwrap();
    let (cache, key) = (Cache::at(Some(folder.path().into())), Key::of(1));
    cache.put(key, "label", b"code");
    assert_eq!((cache.get(key, ""), cache.get(Key::of(2), "")), (Some(b"code".into()), None));
    assert_eq!(cache.entries()[0].label, "label");

    let path = fs::read_dir(folder.path()).unwrap().next().unwrap().unwrap().path();
    let sound = fs::read(&path).unwrap();
    for index in 0..sound.len() {
        let mut flipped = sound.clone();
        flipped[index] ^= 1;
        for damaged in [&flipped[..], &sound[..index]] {
            fs::write(&path, damaged).unwrap();
            assert_eq!(cache.get(key, ""), None);
        }
    }
}

#[test]
fn trimming_and_clearing_leave_other_files_alone() {
    let folder = tempdir().unwrap();
    let (cache, notes) = (Cache::at(Some(folder.path().into())), folder.path().join("notes.code"));
    fs::write(&notes, "mine").unwrap();
    (0..5).for_each(|index| cache.put(Key::of(index), "", &[0; 1000]));
    cache.trim(3 * cache.entries()[0].bytes);
    assert_eq!(cache.entries().len(), 3);
    assert_eq!(cache.clear().unwrap(), 3);
    assert!(cache.entries().is_empty() && notes.exists());
}

#[test]
fn an_entry_under_another_keys_name_is_a_miss() {
    let folder = tempdir().unwrap();
    let cache = Cache::at(Some(folder.path().into()));
    (0..2).for_each(|index| cache.put(Key::of(index), "", &[index as u8]));
    let paths: Vec<_> = fs::read_dir(folder.path()).unwrap().map(|file| file.unwrap().path()).collect();
    fs::copy(&paths[0], &paths[1]).unwrap();
    assert_eq!((0..2).filter_map(|index| cache.get(Key::of(index), "")).count(), 1);
}

#[test]
fn a_cache_that_cannot_be_written_still_compiles() {
    let cache = Cache::at(Some("/dev/null/cache".into()));
    assert!(cache.compile_object((Key::of(1), ""), compiler(), &module()).is_ok());
}
