//! A kernel in a form that can run, and all that running it takes.

use std::fmt::Write;

use crate::interpreter::Interpreter;
use crate::loader::LoadedObject;
use coxa_codegen::cpu::{Module, SWEEP_SYMBOL};
use coxa_ir::analysis::Pointers;
use coxa_ir::{Function, Trap};
use coxa_workgroup::{Layout, Sweep};
use serde::{Deserialize, Serialize};

use super::{FailureKind, Launch};

/// A compiled object carries its [`Needs`] under this name, so that using it takes no lifting.
const NEEDS_SYMBOL: &str = "coxa_needs";

/// For what compiled code calls, and for signal handlers.
const SPARE_STACK_BYTES: usize = 256 << 10;

pub struct Code {
    pub needs: Needs,
    pub body: Body,
}

pub enum Body {
    Interpreted(Interpreter),
    Compiled { sweep: Sweep, object: LoadedObject },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Needs {
    pub layout: Layout,
    pub wave_lanes: u32,
    static_lds_bytes: u32,
    fixed_scratch_bytes: u32,
    /// What [`Signature::stack_factor`](coxa_ir::Signature::stack_factor) gives.
    pub stack_factor: u32,
    /// The kernel's, whether or not this code takes them to be apart. Only compiled code has them.
    pub pointers: Pointers,
    pub traps: Vec<Trap>,
}

impl Code {
    /// `function` has been expanded.
    pub fn interpreted(function: &Function) -> Self {
        let interpreter = Interpreter::new(function);
        Self {
            needs: Needs::new(function, interpreter.layout().clone()),
            body: Body::Interpreted(interpreter),
        }
    }

    /// The module's text, with what [`Self::load`] will look for.
    pub fn self_describing(function: &Function, module: Module) -> String {
        let needs =
            Needs { pointers: Pointers::of(function), ..Needs::new(function, module.layout) }.encode();
        let mut text = module.text;
        _ = write!(text, "\n@{NEEDS_SYMBOL} = constant [{} x i8] c\"", needs.len());
        needs.iter().for_each(|byte| _ = write!(text, "\\{byte:02x}"));
        text + "\"\n"
    }

    /// Runs `work`, which calls this code, on a stack with room for it. LLVM gives each value of a very large kernel a
    /// place of its own, so a frame can be many megabytes.
    pub fn with_stack<T>(&self, work: impl FnOnce() -> T) -> T {
        let Body::Compiled { object, .. } = &self.body else { return work() };
        let needed = object.stack_bytes() + SPARE_STACK_BYTES;
        stacker::maybe_grow(needed, needed + SPARE_STACK_BYTES, work)
    }

    pub fn load(bytes: &[u8], label: &str) -> Result<Self, FailureKind> {
        let object =
            LoadedObject::load(bytes, label).map_err(|error| FailureKind::Compile(error.to_string()))?;
        let found =
            object.address_of(SWEEP_SYMBOL).zip(object.bytes_of(NEEDS_SYMBOL).and_then(Needs::decode));
        let (address, needs) =
            found.ok_or(FailureKind::Compile("the compiler's output lacks the kernel".into()))?;
        // SAFETY: the code generator defines this symbol as a `Sweep`.
        let sweep = unsafe { std::mem::transmute::<usize, Sweep>(address) };
        Ok(Self { needs, body: Body::Compiled { sweep, object } })
    }
}

impl Needs {
    fn new(function: &Function, layout: Layout) -> Self {
        let signature = &function.signature;
        Self {
            layout,
            wave_lanes: signature.wave_lanes,
            static_lds_bytes: signature.static_lds_bytes,
            fixed_scratch_bytes: signature.scratch_bytes,
            stack_factor: signature.stack_factor(),
            pointers: Pointers::default(),
            traps: function.traps.clone(),
        }
    }

    pub fn lds_bytes(&self, launch: &Launch<'_>) -> u32 {
        self.static_lds_bytes.saturating_add(launch.dynamic_lds_bytes).saturating_add(3) & !3
    }

    pub fn scratch_bytes(&self, launch: &Launch<'_>) -> u32 {
        coxa_ir::scratch_bytes(self.fixed_scratch_bytes, self.stack_factor, launch.stack_bytes)
    }

    fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("it has no map")
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes).ok()
    }
}
