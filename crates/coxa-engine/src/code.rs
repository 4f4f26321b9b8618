//! A kernel in a form that can run, and all that running it takes.

use std::fmt::Write;

use coxa_codegen::cpu::{Module, SWEEP_SYMBOL};
use coxa_interp::Interpreter;
use coxa_ir::{Function, Trap, TrapKind};
use coxa_llvm::LoadedObject;
use coxa_workgroup::{Layout, Sweep};

use crate::{FailureKind, Launch};

/// A compiled object carries its [`Needs`] under this name, so that using it takes no lifting.
const NEEDS_SYMBOL: &str = "coxa_needs";

pub struct Code {
    pub needs: Needs,
    pub body: Body,
}

pub enum Body {
    Interpreted(Interpreter),
    Compiled { sweep: Sweep, _object: LoadedObject },
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Needs {
    pub layout: Layout,
    pub wave_lanes: u32,
    static_lds_bytes: u32,
    fixed_scratch_bytes: u32,
    /// What [`Signature::stack_factor`](coxa_ir::Signature::stack_factor) gives.
    pub stack_factor: u32,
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
        let (mut text, needs) = (module.text, Needs::new(function, module.layout).encode());
        _ = write!(text, "\n@{NEEDS_SYMBOL} = constant [{} x i8] c\"", needs.len());
        needs.iter().for_each(|byte| _ = write!(text, "\\{byte:02x}"));
        text + "\"\n"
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
        Ok(Self { needs, body: Body::Compiled { sweep, _object: object } })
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
            traps: function.traps.clone(),
        }
    }

    pub fn lds_bytes(&self, launch: &Launch<'_>) -> u32 {
        self.static_lds_bytes.saturating_add(launch.dynamic_lds_bytes).saturating_add(3) & !3
    }

    pub fn scratch_bytes(&self, launch: &Launch<'_>) -> u32 {
        coxa_ir::scratch_bytes(self.fixed_scratch_bytes, self.stack_factor, launch.stack_bytes)
    }

    /// A line of numbers, and a line for each trap.
    fn encode(&self) -> Vec<u8> {
        let Layout { lanes, frame_bytes, exchange_bytes, ref point_origins, meets } = self.layout;
        let Self { wave_lanes, static_lds_bytes, fixed_scratch_bytes, stack_factor, .. } = *self;
        let fixed = [
            lanes,
            frame_bytes,
            exchange_bytes,
            meets.into(),
            wave_lanes,
            static_lds_bytes,
            fixed_scratch_bytes,
            stack_factor,
        ];
        let numbers = fixed.iter().chain(point_origins).map(|number| format!("{number} "));
        let traps = self.traps.iter().map(|trap| {
            format!("\n{}{}", u8::from(trap.kind == TrapKind::Requested), trap.message.replace('\n', " "))
        });
        numbers.chain(traps).collect::<String>().into()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let mut lines = str::from_utf8(bytes).ok()?.lines();
        let numbers: Vec<u32> =
            lines.next()?.split_whitespace().map(|text| text.parse().ok()).collect::<Option<_>>()?;
        let (&[lanes, frame_bytes, exchange_bytes, meets], rest) = numbers.split_first_chunk()?;
        let (&[wave_lanes, static_lds_bytes, fixed_scratch_bytes, stack_factor], origins) =
            rest.split_first_chunk()?;
        let trap = |line: &str| {
            let (kind, message) = line.split_at_checked(1)?;
            Some(Trap {
                kind: if kind == "1" { TrapKind::Requested } else { TrapKind::Illegal },
                message: message.into(),
            })
        };
        Some(Self {
            layout: Layout {
                lanes,
                frame_bytes,
                exchange_bytes,
                point_origins: origins.into(),
                meets: meets != 0,
            },
            wave_lanes,
            static_lds_bytes,
            fixed_scratch_bytes,
            stack_factor,
            traps: lines.map(trap).collect::<Option<_>>()?,
        })
    }
}
