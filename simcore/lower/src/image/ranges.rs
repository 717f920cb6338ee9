//! Writes out the names that `name<N>` declares at the top level of a module (manual, 5.4.6), so that each is a
//! symbol of its own.

use std::fmt::Write;

use ptx::{Index, SymbolKind};

use crate::{LoadError, LoadErrorKind};

/// How much the names may add to a text.
const MAX_BYTES: usize = 16 << 20;

/// Returns the text, with `v0, v1, v2` in place of `v<3>`, and its index. Lines keep their numbers.
pub fn index_expanded(text: String) -> Result<(String, Index), LoadError> {
    let index = Index::new(&text)?;
    let (mut expanded, mut done) = (String::new(), 0);
    for symbol in &index.symbols {
        let SymbolKind::VariableRange(_, count @ 1..) = symbol.kind else { continue };
        // A syntax error is reported as it was written.
        let ptx::ast::ItemKind::Variables(variables) = ptx::parse_variable(&text, symbol)?.kind else {
            continue;
        };
        let Some(span) = variables.first().map(|variable| variable.span) else { continue };
        expanded += &text[done..span.start as usize];
        done = span.end as usize;
        for number in 0..count {
            _ = write!(expanded, "{}{}{number}", if number > 0 { ", " } else { "" }, symbol.name.of(&text));
            if expanded.len() > done + MAX_BYTES {
                let message = format!("the names that `name<N>` declares come to over {MAX_BYTES} bytes");
                return Err(LoadError::at(LoadErrorKind::Unsupported, &text, span.start, message));
            }
        }
        expanded.extend(span.of(&text).matches('\n'));
    }
    if done == 0 {
        return Ok((text, index));
    }
    expanded += &text[done..];
    let index = Index::new(&expanded)?;
    Ok((expanded, index))
}
