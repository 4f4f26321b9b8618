//! The processor that code is generated for.

/// The levels of x86-64 vector instructions, from the narrowest to the widest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Simd {
    /// x86-64 before AVX2.
    Sse,
    Avx2,
    Avx512,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Host {
    pub simd: Simd,
    /// As LLVM names them.
    features: Vec<&'static str>,
    /// The processor whose timings guide instruction choice.
    tune: &'static str,
}

pub(super) const TRIPLE: &str = "x86_64-unknown-linux-gnu";

const AVX2_FEATURES: &[&str] =
    &["sse4.2", "popcnt", "avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt", "fast-gather"];
const AVX512_FEATURES: &[&str] = &["avx512f", "avx512vl", "avx512bw", "avx512dq", "avx512cd"];

impl Host {
    /// A processor that has these instructions and no more.
    pub fn with(simd: Simd) -> Self {
        let (features, tune) = match simd {
            Simd::Sse => (Vec::new(), "generic"),
            Simd::Avx2 => (AVX2_FEATURES.to_vec(), "skylake"),
            Simd::Avx512 => ([AVX2_FEATURES, AVX512_FEATURES].concat(), "icelake-server"),
        };
        Self { simd, features, tune }
    }

    /// This machine's processor, without the vector instructions above `limit`.
    pub fn detect(limit: Simd) -> Self {
        macro_rules! has {
            ($($feature:tt),*) => { $(std::arch::is_x86_feature_detected!($feature))&&* };
        }

        if limit == Simd::Sse || !has!("avx2", "fma", "f16c", "bmi1", "bmi2", "lzcnt") {
            let features = [("sse4.2", has!("sse4.2")), ("popcnt", has!("popcnt")), ("avx", has!("avx"))];
            let features =
                features.into_iter().filter_map(|(name, present)| present.then_some(name)).collect();
            return Self { features, ..Self::with(Simd::Sse) };
        }
        let wide = limit == Simd::Avx512 && has!("avx512f", "avx512vl", "avx512bw", "avx512dq", "avx512cd");
        let host = Self::with(if wide { Simd::Avx512 } else { Simd::Avx2 });
        // Only AMD's processors have SSE4a.
        if has!("sse4a") { Self { tune: if wide { "znver4" } else { "znver3" }, ..host } } else { host }
    }

    /// The number of 32-bit lanes in one register.
    pub(super) fn register_lanes(&self) -> u32 {
        match self.simd {
            Simd::Sse => 4,
            Simd::Avx2 => 8,
            Simd::Avx512 => 16,
        }
    }

    /// The number of vector registers.
    pub(super) fn registers(&self) -> u32 {
        if self.simd == Simd::Avx512 { 32 } else { 16 }
    }

    /// Whether it has gathers, and masked loads and stores, of elements this wide.
    pub(super) fn has_masked_moves(&self, bits: u32) -> bool {
        matches!(self.simd, Simd::Avx2 | Simd::Avx512) && bits >= 32
    }

    /// AMD's processors write AVX2's masked stores an element at a time.
    pub(super) fn splits_masked_stores(&self) -> bool {
        self.simd == Simd::Avx2
    }

    /// Without mask registers, booleans are kept as 32-bit lanes: LLVM would pack them into bytes between blocks.
    pub(super) fn mask_bits(&self) -> u32 {
        if self.simd == Simd::Avx512 { 1 } else { 32 }
    }

    pub(super) fn function_attributes(&self) -> String {
        let features: Vec<String> = self.features.iter().map(|feature| format!("+{feature}")).collect();

        format!(
            r#"nounwind "target-cpu"="x86-64" "tune-cpu"="{}" "target-features"="{}" "prefer-vector-width"="512" "min-legal-vector-width"="512" "probe-stack"="inline-asm""#,
            self.tune,
            features.join(",")
        )
    }
}
