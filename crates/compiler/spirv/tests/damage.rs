//! A module with changed words gives text or an error, and never a panic.

use coxa_spirv::{Processor, translate};
use coxa_testkit::{Build, Random};

const SOURCE: &str = "
struct Pair { float factor; int offset[2]; };
__attribute__((device)) Pair table[2] = {{1, {2, 3}}};
extern \"C\" __attribute__((global)) void scale(float* values, Pair by) {
  int me = __builtin_amdgcn_workitem_id_x();
  switch (me) { case 1: me += by.offset[1]; case 5: me = __atomic_fetch_add(table->offset, 1, __ATOMIC_RELAXED); }
  values[me] = me > 2 && me < 9 ? __builtin_fabsf(values[me]) * by.factor : table[me].factor;
}";

#[test]
fn damage_never_panics() {
    let build = Build::source(SOURCE).target("amdgcnspirv").flag("-use-spirv-backend").flag("-nogpuinc");
    let bundle = std::fs::read(build.bundle_file()).unwrap();
    let start = bundle.windows(4).position(|it| it == b"\x03\x02\x23\x07").unwrap();
    let module = &bundle[start..start + (bundle.len() - start) / 4 * 4];
    let processor = Processor { names: &["gfx90a"], features: &[] };
    assert!(translate(module, &processor).unwrap().contains("amdgpu_kernel void @\"scale\""));
    let mut random = Random(1);
    let mut refused = 0;
    for _ in 0..2000 {
        let mut changed = module.to_vec();
        for _ in 0..3 {
            let at = 4 * random.below(module.len() / 4);
            changed[at + 2 * random.below(2)] = random.below(256) as u8;
        }
        refused += usize::from(translate(&changed, &processor).is_err());
    }
    assert!((100..1990).contains(&refused), "{refused}");
}
