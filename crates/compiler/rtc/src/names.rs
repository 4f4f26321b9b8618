//! Name expressions: from `scale<float>` in the source to its mangled name.
//!
//! A variable that points at each expression is added to the source. That instantiates a template, and the
//! variable's initial value in the LLVM IR is the name.

const VARIABLE: &str = "__coxa_name_expression_";

/// Source text that declares the variables.
pub(crate) fn declarations(expressions: &[String]) -> String {
    let declare = |(index, expression): (usize, &String)| {
        let entity = entity(expression);
        format!(
            "\n#line 1 \"name expression\"\n__attribute__((device, used)) const void* {VARIABLE}{index} = (const void*)&{entity};\n"
        )
    };
    expressions.iter().enumerate().map(declare).collect()
}

/// The function or variable in `f<int>`, `&f<int>` or `(&f<int>)`.
fn entity(expression: &str) -> &str {
    let expression = expression.trim();
    let bare = expression.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or(expression);
    bare.trim_start().trim_start_matches('&')
}

/// The mangled name of the expression with this index, from the text of the module.
pub(crate) fn lowered(llvm_ir: &str, index: usize) -> Option<String> {
    let (_, definition) = llvm_ir.split_once(&format!("\n@{VARIABLE}{index} = "))?;
    let (_, name) = definition.lines().next()?.split_once('@')?;
    let Some(quoted) = name.strip_prefix('"') else {
        return name.split([' ', ',', ')']).next().map(str::to_owned);
    };
    // A name with other than ASCII letters is quoted, with `\C3` for each such byte.
    let mut parts = quoted.split('"').next()?.split('\\');
    let mut bytes = parts.next()?.as_bytes().to_vec();
    for part in parts {
        let (escaped, rest) = part.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(escaped, 16).ok()?);
        bytes.extend(rest.bytes());
    }
    String::from_utf8(bytes).ok()
}
