//! Line tables. The rest of the debug information is dropped.

use crate::names::quoted;

/// The nodes before this are the module's flags and its compile unit.
const FIRST_NODE: usize = 3;

#[derive(Default)]
pub(crate) struct Lines {
    nodes: Vec<String>,
    /// The first file that has a line.
    unit_file: Option<String>,
    /// The node of the function that is being written, if it has lines.
    subprogram: Option<usize>,
    location: String,
}

impl Lines {
    /// What follows each instruction.
    pub fn location(&self) -> &str {
        &self.location
    }

    /// Returns what follows the function's attributes. `first` is the first file and line in it.
    pub fn start_function(&mut self, name: &str, first: Option<(&str, u64)>) -> String {
        (self.subprogram, self.location) = (None, String::new());
        let Some((file, line)) = first else { return String::new() };
        let (name, file) = (quoted(name), file_node(file));
        let node = self.add(format!(
            "distinct !DISubprogram(name: {name}, linkageName: {name}, file: {file}, line: {line}, \
             type: !DISubroutineType(types: !{{}}), spFlags: DISPFlagDefinition, unit: !2)"
        ));
        self.unit_file.get_or_insert(file);
        self.subprogram = Some(node);
        self.location = format!(", !dbg !{}", self.add(format!("!DILocation(line: 0, scope: !{node})")));
        format!(" !dbg !{node}")
    }

    pub fn set(&mut self, file: &str, line: u64, column: u64) {
        let Some(subprogram) = self.subprogram else { return };
        let scope =
            format!("!DILexicalBlockFile(scope: !{subprogram}, file: {}, discriminator: 0)", file_node(file));
        let column = u16::try_from(column).unwrap_or(0);
        let node = self.add(format!("!DILocation(line: {line}, column: {column}, scope: {scope})"));
        self.location = format!(", !dbg !{node}");
    }

    pub fn finish(self) -> String {
        let Some(file) = self.unit_file else { return String::new() };
        let unit = format!(
            "!llvm.dbg.cu = !{{!2}}\n\
             !2 = distinct !DICompileUnit(language: DW_LANG_C_plus_plus_14, file: {file}, emissionKind: FullDebug)\n"
        );
        let nodes = (FIRST_NODE..).zip(self.nodes).map(|(number, node)| format!("!{number} = {node}\n"));
        unit + &nodes.collect::<String>()
    }

    fn add(&mut self, node: String) -> usize {
        self.nodes.push(node);
        FIRST_NODE + self.nodes.len() - 1
    }
}

fn file_node(path: &str) -> String {
    format!("!DIFile(filename: {}, directory: \"\")", quoted(path))
}
