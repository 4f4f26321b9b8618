//! Functions: their parameters, attributes and control flow.

use rustc_hash::{FxHashMap, FxHashSet};
use spirv::{
    Decoration, ExecutionMode, FunctionControl, FunctionParameterAttribute, LinkageType, Op, StorageClass,
};

use crate::Translator;
use crate::error::{Result, damaged, unsupported};
use crate::module::{Function, Id, Instruction};
use crate::names::quoted;
use crate::types::{CONSTANT, PRIVATE};

/// HIP's limit for a kernel with no `__launch_bounds__`.
const MAX_BLOCK_SIZE: u32 = 1024;
/// These end in `__builtin_trap()`, which translators drop.
const NEVER_RETURN: [&str; 4] = ["__assert_fail", "__assertfail", "abort", "_Z5abortv"];

/// For each block, the blocks that lead to it, once for each edge.
type Predecessors = FxHashMap<Id, Vec<Id>>;

/// A parameter that points to a value which is the function's own.
struct Indirect {
    parameter: Id,
    ty: String,
    alignment: Option<u32>,
}

impl Translator<'_> {
    pub fn write_function(&mut self, function: &Function<'_>) -> Result<()> {
        let (module, id) = (self.module, function.head.id);
        let (name, is_kernel) = (module.name(id).unwrap_or_default(), module.entry_points.contains_key(&id));
        let (result, symbol) = (self.ty(function.head.ty)?, self.value(id));
        if function.body.is_empty() {
            // The others are declared where they are called.
            if !name.starts_with("llvm.") && !name.starts_with("__oc") {
                let types =
                    function.parameters.iter().map(|it| self.ty(it.ty)).collect::<Result<Vec<_>>>()?;
                self.declarations
                    .insert(format!("declare hidden {result} {symbol}({}) convergent\n", types.join(", ")));
            }
            return Ok(());
        }
        let (mut parameters, mut copied) = (Vec::new(), Vec::new());
        for parameter in &function.parameters {
            parameters.push(self.parameter(function, parameter, is_kernel, &mut copied)?);
        }
        let linkage = match module.linkage(id) {
            _ if is_kernel => "protected amdgpu_kernel",
            Some(LinkageType::LinkOnceODR) => "linkonce_odr hidden",
            // HIP's weak functions are exported by every module.
            Some(_) => "weak_odr hidden",
            None => "internal",
        };
        let first_line = function.body.iter().find_map(|it| self.line_of(it).transpose()).transpose()?;
        let lines =
            self.lines.start_function(&name, first_line.as_ref().map(|(file, line, _)| (&**file, *line)));
        let (parameters, attributes) = (parameters.join(", "), self.attributes(function, is_kernel)?);
        self.output += &format!("define {linkage} {result} {symbol}({parameters}) {attributes}{lines} {{\n");

        let predecessors = self.predecessors(function)?;
        let mut block = 0;
        for it in &function.body {
            if it.op == Op::Label {
                block = it.id;
                self.output += &format!("b{block}:\n");
                std::mem::take(&mut copied).iter().for_each(|it| self.copy_parameter(it, is_kernel));
            } else if it.op == Op::Return && NEVER_RETURN.contains(&name.as_str()) {
                self.write_instruction(&Instruction { op: Op::Unreachable, ..it.clone() }, &[])?;
            } else {
                self.write_instruction(it, predecessors.get(&block).map_or(&[], Vec::as_slice))?;
            }
        }
        self.output += "}\n";
        Ok(())
    }

    fn parameter(
        &self,
        function: &Function<'_>,
        parameter: &Instruction<'_>,
        is_kernel: bool,
        copied: &mut Vec<Indirect>,
    ) -> Result<String> {
        let (module, id) = (self.module, parameter.id);
        let attributes = module.decoration(id, Decoration::FuncParamAttr).unwrap_or_default();
        let has = |attribute: FunctionParameterAttribute| attributes.contains(&(attribute as u32));
        let alignment = module.decoration_word(id, Decoration::Alignment);
        let is_constant = module.storage_class(parameter.ty) == Some(StorageClass::UniformConstant);
        let (ty, alignment) = if has(FunctionParameterAttribute::ByVal) {
            (self.ty(module.pointee(parameter.ty)?)?, alignment)
        } else if is_kernel && is_constant {
            let Some((bytes, found_alignment)) = self.copy_of(function, id, true)? else {
                return unsupported("a kernel's argument whose size it does not give");
            };
            (format!("[{bytes} x i8]"), alignment.or(found_alignment))
        } else {
            let restrict = if has(FunctionParameterAttribute::NoAlias) { " noalias" } else { "" };
            return Ok(format!("{}{restrict} %v{id}", self.ty(parameter.ty)?));
        };
        let aligned = alignment.map(|bytes| format!(" align {bytes}")).unwrap_or_default();
        let written =
            if is_kernel { format!("{CONSTANT} byref({ty}){aligned}") } else { self.ty(parameter.ty)? };
        if is_constant {
            return Ok(format!("{written} %v{id}"));
        }
        copied.push(Indirect { parameter: id, ty, alignment });
        Ok(format!("{written} %given{id}"))
    }

    /// SPIR-V can lose the type of a structure that a kernel takes. But clang always starts by copying it, which
    /// gives its size and alignment. The copy is in a callee if the kernel is only a wrapper.
    fn copy_of(
        &self,
        function: &Function<'_>,
        parameter: Id,
        may_be_wrapper: bool,
    ) -> Result<Option<(u64, Option<u32>)>> {
        let module = self.module;
        let mut aliases = FxHashSet::from_iter([parameter]);
        for it in &function.body {
            match (it.op, &*it.operands) {
                (Op::Bitcast, [source]) if aliases.contains(source) => _ = aliases.insert(it.id),
                (Op::CopyMemorySized, &[_, source, bytes, ..]) if aliases.contains(&source) => {
                    return Ok(Some((
                        module.integer(bytes)?,
                        module.decoration_word(parameter, Decoration::Alignment),
                    )));
                }
                (Op::FunctionCall, [callee, arguments @ ..]) if may_be_wrapper => {
                    let position = arguments.iter().position(|argument| aliases.contains(argument));
                    if let Some((callee, position)) = module.function(*callee).zip(position)
                        && let Some(inner) = callee.parameters.get(position)
                    {
                        return self.copy_of(callee, inner.id, false);
                    }
                }
                _ => {}
            }
        }
        Ok(None)
    }

    fn copy_parameter(&mut self, Indirect { parameter, ty, alignment }: &Indirect, is_kernel: bool) {
        let place = self.allocate(ty, *alignment);
        let given = [if is_kernel { CONSTANT } else { "ptr" }.into(), format!("%given{parameter}")];
        let copy = self.memcpy([[PRIVATE.into(), place.clone()], given], &self.size_of(ty), false);
        self.emit(copy);
        self.emit(format!("%v{parameter} = addrspacecast {PRIVATE} {place} to ptr"));
    }

    fn attributes(&self, function: &Function<'_>, is_kernel: bool) -> Result<String> {
        let (module, id) = (self.module, function.head.id);
        let mut text = "convergent nounwind".to_owned();
        if FunctionControl::from_bits_retain(function.head.first::<1>()?[0])
            .contains(FunctionControl::DONT_INLINE)
        {
            text += " noinline";
        } else if module
            .attributes(id)
            .iter()
            .flatten()
            .any(|&it| module.string(it).is_ok_and(|it| it == "alwaysinline"))
        {
            text += " alwaysinline";
        }
        if is_kernel {
            let bound =
                module.execution_mode(id, ExecutionMode::MaxWorkgroupSizeINTEL).and_then(<[_]>::first);
            let bound = bound.unwrap_or(&MAX_BLOCK_SIZE);
            text += &format!(
                " \"uniform-work-group-size\"=\"true\" \"amdgpu-flat-work-group-size\"=\"1,{bound}\""
            );
        }
        for attribute in module.attributes(id) {
            if let [name, value] = attribute[..] {
                let name = module.string(name)?;
                if name.starts_with("amdgpu-") || name.starts_with("denormal-fp-math") {
                    text += &format!(" {}={}", quoted(&name), quoted(&module.string(value)?));
                }
            }
        }
        Ok(text)
    }

    /// The file, line and column, if the instruction gives those of the ones after it.
    fn line_of(&self, it: &Instruction<'_>) -> Result<Option<(String, u64, u64)>> {
        const DEBUG_LINE: u32 = 103;
        let module = self.module;
        Ok(match (it.op, &*it.operands) {
            (Op::Line, &[file, line, column]) => Some((module.string(file)?, line.into(), column.into())),
            (Op::ExtInst, &[set, DEBUG_LINE, source, line, _, column, _])
                if module.string(set)?.starts_with("NonSemantic.Shader.DebugInfo") =>
            {
                // Khronos's translator names the file's string, where the standard has its `DebugSource`.
                let source = module.definition(source)?;
                let file = module.string(if source.op == Op::String {
                    source.id
                } else {
                    source.first::<3>()?[2]
                })?;
                Some((file, module.integer(line)?, module.integer(column)?))
            }
            _ => None,
        })
    }

    fn predecessors(&self, function: &Function<'_>) -> Result<Predecessors> {
        let (mut all, mut block) = (Predecessors::default(), 0);
        for it in &function.body {
            let targets = match it.op {
                Op::Label => {
                    block = it.id;
                    continue;
                }
                Op::Branch => it.first::<1>()?.into(),
                Op::BranchConditional => it.first::<3>()?[1..].into(),
                Op::Switch => self
                    .cases(it)?
                    .into_iter()
                    .map(|(_, target)| target)
                    .chain([it.first::<2>()?[1]])
                    .collect(),
                _ => Vec::new(),
            };
            targets.into_iter().for_each(|target| all.entry(target).or_default().push(block));
        }
        Ok(all)
    }

    /// The value and the target of each.
    fn cases(&self, switch: &Instruction<'_>) -> Result<Vec<(u64, Id)>> {
        let ([selector, _], cases) = switch.split()?;
        let words = if self.module.bits(self.module.type_of(selector)?)? > 32 { 3 } else { 2 };
        let case = |case: &[u32]| match *case {
            [value, target] if words == 2 => Ok((value.into(), target)),
            [low, high, target] => Ok((u64::from(high) << 32 | u64::from(low), target)),
            _ => damaged("a switch has half a case"),
        };
        cases.chunks(words).map(case).collect()
    }

    fn write_instruction(&mut self, it: &Instruction<'_>, predecessors: &[Id]) -> Result<()> {
        if let Some((file, line, column)) = self.line_of(it)? {
            self.lines.set(&file, line, column);
            return Ok(());
        }
        let text = match it.op {
            // These are only hints.
            Op::Nop | Op::NoLine | Op::LoopMerge | Op::SelectionMerge | Op::LoopControlINTEL => return Ok(()),
            Op::LifetimeStart | Op::LifetimeStop | Op::AssumeTrueKHR => return Ok(()),
            Op::Return => "ret void".into(),
            Op::ReturnValue => format!("ret {}", self.typed(it.first::<1>()?[0])?),
            // A trap before it was dropped, and without one LLVM would remove the way here.
            Op::Unreachable => {
                let trap = self.external_call("void", "@\"llvm.trap\"", &[], "");
                self.emit(trap);
                "unreachable".into()
            }
            Op::Branch => format!("br label %b{}", it.first::<1>()?[0]),
            Op::BranchConditional => {
                let [condition, taken, otherwise] = it.first()?;
                format!("br {}, label %b{taken}, label %b{otherwise}", self.typed(condition)?)
            }
            Op::Switch => {
                let [selector, default] = it.first()?;
                let ty = self.ty(self.module.type_of(selector)?)?;
                let cases = self
                    .cases(it)?
                    .into_iter()
                    .map(|(value, target)| format!("{ty} {value}, label %b{target} "));
                format!(
                    "switch {}, label %b{default} [ {}]",
                    self.typed(selector)?,
                    cases.collect::<String>()
                )
            }
            Op::Phi => {
                let values: FxHashMap<Id, Id> =
                    it.operands.as_chunks().0.iter().map(|&[value, from]| (from, value)).collect();
                let edge = |from: &Id| match values.get(from) {
                    Some(&value) => Ok(format!("[ {}, %b{from} ]", self.value(value))),
                    None => damaged(format!("%{} has no value from %{from}", it.id)),
                };
                let edges = predecessors.iter().map(edge).collect::<Result<Vec<_>>>()?;
                format!("phi {} {}", self.ty(it.ty)?, edges.join(", "))
            }
            Op::FunctionCall | Op::FunctionPointerCallINTEL | Op::AsmCallINTEL => self.call(it)?,
            Op::ExtInst | Op::ExtInstWithForwardRefsKHR => {
                match self.module.string(it.first::<1>()?[0])?.as_str() {
                    "OpenCL.std" => self.library_call(it)?,
                    set if set.starts_with("NonSemantic.") || set.to_lowercase().contains("debug") => {
                        return Ok(());
                    }
                    set => return unsupported(format!("the instruction set {}", quoted(set))),
                }
            }
            _ => match self.memory_instruction(it)? {
                Some(text) => text,
                None if it.ty == 0 => return it.refuse(),
                None => self.expression(it)?,
            },
        };
        let has_result = it.ty != 0 && self.module.definition(it.ty)?.op != Op::TypeVoid;
        self.emit(if has_result { format!("%v{} = {text}", it.id) } else { text });
        Ok(())
    }
}
