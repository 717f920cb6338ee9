//! The limits on registers and threads that JIT options put on kernels, as PTX directives.

/// What the options ask of every kernel that is compiled from PTX.
#[derive(Clone, Copy, Default)]
pub struct Limits {
    pub registers: Option<u32>,
    pub threads: Option<u32>,
    /// Whether they win over a kernel's own directives.
    pub overrides: bool,
}

impl Limits {
    /// Writes the limits into the kernels' heads, where they survive a link. Line numbers stay as they are.
    pub fn apply(self, text: String) -> String {
        let wanted = [("maxnreg", self.registers), ("maxntid", self.threads)];
        let index = wanted.iter().any(|(_, limit)| limit.is_some()).then(|| ptx::Index::new(&text));
        // Loading reports what is wrong with the text.
        let Some(Ok(index)) = index else { return text };
        let (mut limited, mut copied) = (String::new(), 0);
        for kernel in index.symbols.iter().filter(|s| s.kind == ptx::SymbolKind::Entry && s.is_definition) {
            let Ok(ptx::ast::Item { kind: ptx::ast::ItemKind::Function(function), .. }) =
                ptx::parse_item(&text, kernel.item)
            else {
                continue;
            };
            // Directives follow the parameters, and the first of a name counts.
            let signature = &function.signature;
            let last = signature.params.last().map_or(kernel.name, |parameter| parameter.span).end as usize;
            let head = text[last..].split('{').next().unwrap_or_default();
            let place = last + head.find(')').map_or(0, |bracket| bracket + 1);
            limited += &text[copied..place];
            copied = place;
            for (name, limit) in wanted {
                let is_fixed = name == "maxntid" && signature.directive("reqntid").is_some();
                let applies = !is_fixed && (self.overrides || signature.directive(name).is_none());
                limited.extend(limit.filter(|_| applies).map(|limit| format!(" .{name} {limit} ")));
            }
        }
        limited + &text[copied..]
    }
}
