//! Splits PTX text into tokens. Directives that shape the grammar are keywords; opcodes and modifiers are not.

use std::ops::Range;

use logos::{FilterResult, Lexer, Logos};

use crate::MAX_NESTING;
use crate::ast::{Linkage, StateSpace};
use crate::constant::Operator;
use crate::error::{Problem, quoted};

/// A token's text is found from its position.
#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\r\n\x0b\x0c]+")]
// A byte-order mark. Files that were joined have one each.
#[logos(skip r"\u{feff}")]
// A comment, or a line marker that a C preprocessor left.
#[logos(skip(r"//|#[ \t]*(line[ \t]+)?[0-9]", to_end_of_line))]
pub(crate) enum Token {
    #[regex(r"[a-zA-Z][a-zA-Z0-9_$]*|[_$%][a-zA-Z0-9_$]+")]
    Name,
    /// A qualifier may be a ratio, as in `.sp::2:4`.
    #[regex(r"\.[a-zA-Z0-9_$]+(::[a-zA-Z0-9_]+(:[0-9]+)?)*", priority = 1)]
    Word,
    /// Anything that starts like a number, so that a malformed one is reported whole.
    #[regex(r"[0-9][0-9a-zA-Z_]*|[0-9]+[eE][+-][0-9]+")]
    #[regex(r"([0-9]+\.[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?", priority = 3)]
    Number,
    /// A backslash does not hide a quote from ptxas, so it does not here.
    #[regex(r#""[^"\n]*""#)]
    String,
    /// Runs to the end of the line, or to a comment. Braces end it too, because the index counts them.
    #[regex(r#"@@DWARF([^\n"{}/#]|"[^"\n]*")*"#)]
    Dwarf,
    #[token("WARP_SZ")]
    WarpSize,
    /// A block comment. This token is never produced, since its callback skips the comment or fails.
    #[token("/*", block_comment)]
    Comment,

    #[token(".extern", |_| Linkage::Extern)]
    #[token(".visible", |_| Linkage::Visible)]
    #[token(".weak", |_| Linkage::Weak)]
    #[token(".common", |_| Linkage::Common)]
    Linkage(Linkage),
    #[token(".reg", |_| StateSpace::Reg)]
    #[token(".sreg", |_| StateSpace::Sreg)]
    #[token(".const", |_| StateSpace::Const)]
    #[token(".global", |_| StateSpace::Global)]
    #[token(".local", |_| StateSpace::Local)]
    #[token(".param", |_| StateSpace::Param)]
    #[token(".shared", |_| StateSpace::Shared)]
    #[token(".tex", |_| StateSpace::Tex)]
    Space(StateSpace),
    #[token(".address_size")]
    AddressSize,
    #[token(".alias")]
    Alias,
    #[token(".align")]
    Align,
    #[token(".attribute")]
    Attribute,
    #[token(".branchtargets")]
    BranchTargets,
    #[token(".callprototype")]
    CallPrototype,
    #[token(".calltargets")]
    CallTargets,
    #[token(".entry")]
    Entry,
    #[token(".file")]
    File,
    #[token(".func")]
    Func,
    #[token(".loc")]
    Loc,
    #[token(".pragma")]
    Pragma,
    #[token(".section")]
    Section,
    #[token(".target")]
    Target,
    #[token(".version")]
    Version,

    /// A binary operator that has no other use.
    #[token("*", |_| Operator::Multiply)]
    #[token("/", |_| Operator::Divide)]
    #[token("%", |_| Operator::Remainder)]
    #[token("<<", |_| Operator::ShiftLeft)]
    #[token(">>", |_| Operator::ShiftRight)]
    #[token("<=", |_| Operator::LessEqual)]
    #[token(">=", |_| Operator::GreaterEqual)]
    #[token("==", |_| Operator::Equal)]
    #[token("!=", |_| Operator::NotEqual)]
    #[token("&", |_| Operator::And)]
    #[token("^", |_| Operator::Xor)]
    #[token("&&", |_| Operator::LogicalAnd)]
    #[token("||", |_| Operator::LogicalOr)]
    Operator(Operator),
    #[token("+")]
    Plus,
    #[token("-")]
    Minus,
    #[token("|")]
    Bar,
    #[token("<")]
    Less,
    #[token(">")]
    Greater,
    #[token("!")]
    Bang,
    #[token("~")]
    Tilde,
    #[token("?")]
    Question,
    #[token(":")]
    Colon,
    #[token(";")]
    Semicolon,
    #[token(",")]
    Comma,
    #[token("=")]
    Equals,
    #[token("@")]
    At,
    #[token("_")]
    Sink,
    #[token("(")]
    OpenParen,
    #[token(")")]
    CloseParen,
    #[token("[")]
    OpenBracket,
    #[token("]")]
    CloseBracket,
    #[token("{")]
    OpenBrace,
    #[token("}")]
    CloseBrace,
}

fn to_end_of_line(lexer: &mut Lexer<Token>) {
    let rest = lexer.remainder().as_bytes();
    lexer.bump(memchr::memchr(b'\n', rest).unwrap_or(rest.len()));
}

fn block_comment(lexer: &mut Lexer<Token>) -> FilterResult<(), ()> {
    match lexer.remainder().find("*/") {
        Some(length) => {
            lexer.bump(length + 2);
            FilterResult::Skip
        }
        None => FilterResult::Error(()),
    }
}

pub(crate) type Spanned = Result<(usize, Token, usize), Problem>;

/// The tokens of a part of the text, as the parser takes them.
pub(crate) struct Tokens<'a> {
    lexer: Lexer<'a, Token>,
    depth: usize,
}

impl<'a> Tokens<'a> {
    pub(crate) fn new(text: &'a str, range: Range<usize>) -> Self {
        let mut lexer = Token::lexer(&text[..range.end]);
        lexer.bump(range.start);
        Self { lexer, depth: 0 }
    }

    /// The tokens before the first `end` that is in no braces or parentheses.
    pub(crate) fn before_bare(self, end: Token) -> impl Iterator<Item = Spanned> {
        let mut depth = 0_isize;
        self.take_while(move |token| {
            let Ok((_, token, _)) = *token else { return true };
            depth += isize::from(matches!(token, Token::OpenBrace | Token::OpenParen));
            depth -= isize::from(matches!(token, Token::CloseBrace | Token::CloseParen));
            depth > 0 || token != end
        })
    }

    #[cold]
    fn invalid(&self) -> Problem {
        let start = self.lexer.span().start;
        let rest = &self.lexer.source()[start..];
        let message = match rest.chars().next().unwrap_or_default() {
            '/' => "this comment has no closing `*/`".to_owned(),
            '"' => "this string has no closing quote on its line".to_owned(),
            '#' => "preprocessor directives are not PTX; run the text through cpp first".to_owned(),
            char::REPLACEMENT_CHARACTER => {
                "this is not ASCII or UTF-8; if the file is UTF-16, save it as UTF-8".to_owned()
            }
            other => format!("unexpected character {}", quoted(&other.escape_debug().to_string())),
        };
        Problem::new(start, message)
    }
}

impl Iterator for Tokens<'_> {
    type Item = Spanned;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let Ok(token) = self.lexer.next()? else { return Some(Err(self.invalid())) };
        let Range { start, end } = self.lexer.span();
        match token {
            Token::OpenBrace if self.depth == MAX_NESTING => {
                let message = format!("braces are nested more than {MAX_NESTING} deep");
                return Some(Err(Problem::new(start, message)));
            }
            Token::OpenBrace => self.depth += 1,
            Token::CloseBrace => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        Some(Ok((start, token, end)))
    }
}
