//! PTX text to a syntax tree with spans, and back.
//!
//! The grammar knows the shape of an instruction and nothing of what it means, so a new PTX release parses
//! unchanged. [`parse`] reads a whole module. For a large one, [`Index::new`] finds the top-level items without
//! reading their bodies, and [`parse_item`] reads one when it is needed. The tree's `Display` writes PTX.
//!
//! ```
//! let text = ".version 8.0\n.target sm_80\n.visible .entry k() { ret; }";
//! let index = ptx::Index::new(text)?;
//! assert_eq!(index.symbols[0].name.of(text), "k");
//! let item = ptx::parse_item(text, index.symbols[0].item)?;
//! assert_eq!(item, ptx::parse(text)?.items[0]);
//! # Ok::<(), ptx::Error>(())
//! ```

#![forbid(unsafe_code)]

mod actions;
pub mod ast;
mod constant;
mod error;
mod index;
mod lexer;
mod location;
mod print;

lalrpop_util::lalrpop_mod!(
    #[allow(clippy::all)]
    grammar
);

pub use ast::Span;
pub use error::Error;
pub use index::{Index, Symbol, SymbolKind};
use lexer::Token;
pub use location::{LineCounter, Location};

/// The longest text that is accepted: 1 GiB.
pub const MAX_TEXT_BYTES: usize = 1 << 30;

/// How deeply braces may nest. It bounds the depth of the tree, so code that walks one may recurse.
pub const MAX_NESTING: usize = 128;

/// Parses a whole module.
pub fn parse(text: &str) -> Result<ast::Module<'_>, Error> {
    check_text(text)?;
    parse_module(text, text.len())
}

/// Parses the one top-level item at `span`, which the [`Index`] of the same `text` gave.
///
/// The spans in the result, and the position of an error, count from the start of `text`.
pub fn parse_item(text: &str, span: Span) -> Result<ast::Item<'_>, Error> {
    check_span(text, span)?;
    item_of(text, lexer::Tokens::new(text, span.range()))
}

/// Parses the declaration of a variable of the [`Index`] as if it declared no other, however many it does.
pub fn parse_variable<'a>(text: &'a str, symbol: &Symbol) -> Result<ast::Item<'a>, Error> {
    let [specifiers, declarator] =
        [Span { end: symbol.name.start, ..symbol.item }, Span { start: symbol.name.start, ..symbol.item }];
    check_span(text, specifiers).and(check_span(text, declarator))?;
    let tokens = lexer::Tokens::new(text, specifiers.range()).before_bare(Token::Name);
    let end = symbol.item.end as usize;
    let tokens = tokens.chain(lexer::Tokens::new(text, declarator.range()).before_bare(Token::Comma));
    let tokens = tokens.filter(|token| !matches!(token, Ok((_, Token::Semicolon, _))));
    item_of(text, tokens.chain([Ok((end.saturating_sub(1), Token::Semicolon, end))]))
}

/// Parses a function of the [`Index`] as if it had no body, which takes no longer if it has a large one.
pub fn parse_head<'a>(text: &'a str, symbol: &Symbol) -> Result<ast::Item<'a>, Error> {
    check_span(text, symbol.item)?;
    let end = symbol.item.end as usize;
    let tokens = lexer::Tokens::new(text, symbol.item.range());
    let tokens = tokens.take_while(|token| !matches!(token, Ok((_, Token::OpenBrace, _))));
    let closing = symbol.is_definition.then_some(Ok((end.saturating_sub(1), Token::Semicolon, end)));
    item_of(text, tokens.chain(closing))
}

fn item_of(text: &str, tokens: impl Iterator<Item = lexer::Spanned>) -> Result<ast::Item<'_>, Error> {
    grammar::ItemParser::new().parse(text, tokens).map_err(|error| Error::from_parser(text, error))
}

/// Parses the module that ends at byte `end`.
fn parse_module(text: &str, end: usize) -> Result<ast::Module<'_>, Error> {
    let tokens = lexer::Tokens::new(text, 0..end);
    grammar::ModuleParser::new().parse(text, tokens).map_err(|error| Error::from_parser(text, error))
}

/// Refuses a length over [`MAX_TEXT_BYTES`], for a caller that would otherwise copy the text first.
pub fn check_size(bytes: usize) -> Result<(), Error> {
    if bytes > MAX_TEXT_BYTES {
        return Err(Error::new(
            "",
            0,
            format!("the text has {bytes} bytes, and the limit is {MAX_TEXT_BYTES}"),
        ));
    }
    Ok(())
}

fn check_span(text: &str, span: Span) -> Result<(), Error> {
    check_size(text.len())?;
    text.get(span.range())
        .map(drop)
        .ok_or_else(|| Error::new(text, 0, "the item's span is not a part of this text"))
}

fn check_text(text: &str) -> Result<(), Error> {
    check_size(text.len())?;
    // The first comment would silently take all the rest.
    let only_line = Some(text.trim_end()).filter(|lines| !lines.contains('\n'));
    match only_line.and_then(|line| line.find('\r')) {
        Some(at) => Err(Error::new(text, at, "lines end with CR alone; save the file with LF or CRLF")),
        None => Ok(()),
    }
}
